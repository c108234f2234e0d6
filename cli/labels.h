// Reading the names of a classifier's classes from a text file.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tiercel::cli {

/// The labels, by class. The file has one label a line, or lines such as "281,tabby, tabby cat",
/// which may come in any order and below a title. In a plain list a title cannot be told from a
/// label, so the caller must check the count.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace tiercel::cli
