// Text going in and out. Names come from files, so none may reach the terminal unescaped.
#pragma once

#include <fmt/core.h>

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "tiercel/error.h"

namespace tiercel::cli {

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Args&...> format,
                       const Args&... arguments) {
  throw Error(code, fmt::vformat(format, fmt::make_format_args(arguments...)));
}

/// `text` with control characters, and bytes that are not UTF-8, written as escapes such as \x1b.
std::string printable(std::string_view text);

/// Prints one line on standard output, made printable.
template <class... Args>
void print_line(fmt::format_string<const Args&...> format, const Args&... arguments) {
  fmt::print("{}\n", printable(fmt::vformat(format, fmt::make_format_args(arguments...))));
}

/// "12.3 MiB".
std::string format_bytes(int64_t bytes);

bool has_utf16_mark(std::string_view bytes);

/// A whole text file, without its byte order mark. UTF-16 that has one becomes UTF-8.
std::string read_text(const std::filesystem::path& path);

std::string_view trim(std::string_view text, std::string_view characters = " \t\r\n");

/// Changes ASCII letters only.
std::string to_lower(std::string_view text);

/// The number, if that is all that `text` holds.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    return std::nullopt;
  }
  return number;
}

}  // namespace tiercel::cli
