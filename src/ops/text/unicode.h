// Reading UTF-8, and changing its case without a locale.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tiercel {

struct Character {
  /// Negative for a byte that starts no valid character.
  int32_t code_point;
  /// At least 1.
  size_t bytes;
};

/// `text` must not be empty.
Character first_character(std::string_view text);

/// Throws unless `text` is valid UTF-8.
int64_t character_count(std::string_view text);

/// What Unicode calls white space, and the four separators among ASCII's control characters.
bool is_space(int32_t code_point);

enum class Case { kUnchanged, kLower, kUpper };

/// Maps each character to one character. Bytes that are not UTF-8 stay as they are.
std::string change_case(std::string_view text, Case to);

}  // namespace tiercel
