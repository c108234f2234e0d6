// Builds a compiled folder beside its place, and puts it there in one step.
#pragma once

#include <filesystem>

namespace tiercel {

/// Unless it is committed, it leaves no trace. What a killed process left is removed by the next.
class StagedFolder {
 public:
  /// Throws if `target` is anything but absent, empty or a compiled folder.
  explicit StagedFolder(const std::filesystem::path& target);
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  ~StagedFolder();

  const std::filesystem::path& path() const { return path_; }

  /// Takes over the files that the user added to the target, and replaces it.
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path path_;
  /// An open descriptor of the folder, whose lock shows that its writer lives.
  int lock_ = -1;
};

}  // namespace tiercel
