// Where a model's external data may lie. A model names the files, and must not reach any others.
#pragma once

#include <filesystem>

namespace tiercel {

class DataFolder {
 public:
  /// Refuses all external data.
  DataFolder() = default;
  explicit DataFolder(const std::filesystem::path& folder);

  /// The folder of `file`, and if that is a link, also the folder of what it leads to. In Hugging
  /// Face's cache, a model and its data are both links into one other folder.
  static DataFolder beside(const std::filesystem::path& file);

  /// The file at a relative `location`. Throws unless it lies within one of the two folders once
  /// all links are followed.
  std::filesystem::path locate(const std::filesystem::path& location) const;

 private:
  std::filesystem::path given_;
  std::filesystem::path resolved_;
};

}  // namespace tiercel
