// Reading files by mapping them, and writing them whole or not at all.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <string_view>

namespace tiercel {

class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }
  /// When the file was last written, in nanoseconds since 1970.
  int64_t modified() const { return modified_; }

  /// Gives back the resident pages. They are read again if touched.
  void release_pages() const;

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
  int64_t modified_ = 0;
};

/// Writes the parts, one after another, to a temporary file that then replaces `path`.
void write_file(const std::filesystem::path& path, std::span<const std::string_view> parts);

inline void write_file(const std::filesystem::path& path,
                       std::initializer_list<std::string_view> parts) {
  write_file(path, std::span(parts));
}

}  // namespace tiercel
