// Throwing formatted errors, and adding context to them as they rise.
#pragma once

#include <fmt/core.h>

#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tiercel/error.h"

namespace tiercel {

[[noreturn]] void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Args&...> format,
                       const Args&... arguments) {
  throw_error(code, format, fmt::make_format_args(arguments...));
}

/// Throws kInvalidArgument unless `condition` holds. Arguments are formatted only on failure, so
/// pass objects rather than their text on paths that must not allocate.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... arguments) {
  if (!condition) [[unlikely]] {
    throw_error(ErrorCode::kInvalidArgument, format, fmt::make_format_args(arguments...));
  }
}

/// Calls `work`, and turns the standard library's failures to allocate into an Error.
template <class Work>
decltype(auto) reporting_lack_of_memory(Work&& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::kOutOfMemory, "out of memory");
  } catch (const std::length_error&) {
    fail(ErrorCode::kOutOfMemory, "out of memory: a list or a text is longer than any can be");
  }
}

/// Throws `error` again, with `context` in front of its message.
[[noreturn]] void rethrow_in(std::string_view context, const Error& error);

/// The base of fmt formatters for types that have a `to_string`.
struct ToStringFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }

  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    // Not `format_to`, whose symbol clang 18 and later spell otherwise than GCC's build of fmt.
    auto out = context.out();
    for (const char letter : to_string(value)) {
      *out++ = letter;
    }
    return out;
  }
};

/// The items, formatted and separated.
template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += fmt::format("{}{}", before, item);
    before = separator;
  }
  return text;
}

}  // namespace tiercel
