// Settings by name: the config entries of sessions and runs, and OrtKeyValuePairs.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "abi.h"

namespace tiercel::ort {

using Entries = std::map<std::string, std::string, std::less<>>;

/// Null if there is no such key.
const char* find_entry(const Entries& entries, std::string_view key);

}  // namespace tiercel::ort

struct OrtKeyValuePairs {
  tiercel::ort::Entries entries = {};
  // What GetKeyValuePairs lends.
  std::vector<const char*> keys = {};
  std::vector<const char*> values = {};

  void list_entries();
};
