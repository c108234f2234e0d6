#include "target.h"

#include <unistd.h>

#include <fstream>

namespace tiercel::fuzz {
namespace {

namespace fs = std::filesystem;

struct ScratchFolder {
  fs::path path = fs::temp_directory_path() / ("tiercel-fuzz-" + std::to_string(getpid()));

  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
};

}  // namespace

std::vector<std::string_view> split_files(std::string_view input, size_t count) {
  std::vector<std::string_view> files;
  while (files.size() < count) {
    files.push_back(input.substr(0, input.find(kFileSeparator)));
    input.remove_prefix(std::min(input.size(), files.back().size() + kFileSeparator.size()));
  }
  return files;
}

fs::path write_scratch(const fs::path& name, std::string_view bytes) {
  static const ScratchFolder folder;
  const fs::path path = folder.path / name;
  fs::create_directories(path.parent_path());
  // A file that is truncated and written again would be flushed to the disk.
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace tiercel::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tiercel::fuzz::try_input({reinterpret_cast<const char*>(data), size});
  return 0;
}
