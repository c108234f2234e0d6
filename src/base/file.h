// Reading files by mapping them, and writing them whole or not at all.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>

namespace tiercel {

class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

  /// Gives back the resident pages. They are read again if touched.
  void release_pages() const;

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

/// Writes the parts, one after another, to a temporary file that then replaces `path`.
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

}  // namespace tiercel
