// What DLR's C++ programs use beside the model's class. It needs C++17.
#pragma once

#include <dlpack/dlpack.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include "dlr.h"

namespace dmlc {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace dmlc

namespace dlr {

/// The paths, with each folder replaced by the files that lie directly in it.
inline std::vector<std::string> FindFiles(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    std::error_code not_a_folder;
    const auto first = static_cast<std::ptrdiff_t>(files.size());
    for (const auto& entry : std::filesystem::directory_iterator(path, not_a_folder)) {
      if (std::error_code ignored; !entry.is_directory(ignored)) {
        files.push_back(entry.path().string());
      }
    }
    std::sort(files.begin() + first, files.end());
    if (not_a_folder) {
      files.push_back(path);
    }
  }
  return files;
}

}  // namespace dlr
