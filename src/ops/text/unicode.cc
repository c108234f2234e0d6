#include "ops/text/unicode.h"

#include <utf8proc.h>

#include <array>

#include "base/error.h"

namespace tiercel {
namespace {

constexpr int32_t kAsciiEnd = 0x80;
constexpr int32_t kNextLine = 0x85;
/// Unicode gives it no single capital, although utf8proc does.
constexpr int32_t kSharpS = 0xDF;

char change_ascii_case(char letter, Case to) {
  const char first = to == Case::kLower ? 'A' : 'a';
  return letter >= first && letter < first + 26 ? static_cast<char>(letter ^ ('a' - 'A')) : letter;
}

}  // namespace

Character first_character(std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  if (bytes[0] < kAsciiEnd) {
    return {bytes[0], 1};
  }
  int32_t code_point = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(bytes, std::ssize(text), &code_point);
  return length > 0 ? Character{code_point, static_cast<size_t>(length)} : Character{-1, 1};
}

int64_t character_count(std::string_view text) {
  int64_t count = 0;
  for (size_t at = 0; at < text.size(); ++count) {
    const Character character = first_character(text.substr(at));
    require(character.code_point >= 0, "expected UTF-8, found the byte {:#x} at offset {}",
            static_cast<int>(static_cast<uint8_t>(text[at])), at);
    at += character.bytes;
  }
  return count;
}

bool is_space(int32_t code_point) {
  if (code_point < kAsciiEnd) {
    return (code_point >= '\t' && code_point <= '\r') || (code_point >= 0x1C && code_point <= ' ');
  }
  const utf8proc_category_t category = utf8proc_category(code_point);
  return code_point == kNextLine || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

std::string change_case(std::string_view text, Case to) {
  if (to == Case::kUnchanged) {
    return std::string(text);
  }
  std::string changed;
  changed.reserve(text.size());
  while (!text.empty()) {
    const auto [code_point, bytes] = first_character(text);
    if (code_point < kAsciiEnd) {
      changed.push_back(change_ascii_case(text.front(), to));
    } else if (code_point == kSharpS) {
      changed.append(text.substr(0, bytes));
    } else {
      std::array<utf8proc_uint8_t, 4> encoded{};
      const utf8proc_ssize_t length = utf8proc_encode_char(
          to == Case::kLower ? utf8proc_tolower(code_point) : utf8proc_toupper(code_point),
          encoded.data());
      changed.append(reinterpret_cast<const char*>(encoded.data()), length);
    }
    text.remove_prefix(bytes);
  }
  return changed;
}

}  // namespace tiercel
