// Output for --json, which stays valid whatever names and numbers a model holds.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace tiercel::cli {

using Json = nlohmann::ordered_json;

/// JSON has no numbers for NaN and infinity, so they become strings that Python's float() and
/// JavaScript's Number() read.
inline Json json_number(double number) {
  if (std::isnan(number)) {
    return "NaN";
  }
  if (std::isinf(number)) {
    return number > 0 ? "Infinity" : "-Infinity";
  }
  return number;
}

/// Prints ASCII only. Bytes that are not UTF-8 become U+FFFD.
inline void print_json(const Json& document) {
  fmt::print("{}\n", document.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

}  // namespace tiercel::cli
