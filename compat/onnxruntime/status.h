// Failures on their way from an exception to an OrtStatus.
#pragma once

#include <fmt/core.h>

#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "abi.h"

namespace tiercel::ort {

/// A failure whose code is not the one that its tiercel::Error would get.
struct Failure : std::runtime_error {
  Failure(OrtErrorCode code, const std::string& message) : runtime_error(message), code(code) {}
  OrtErrorCode code;
};

[[noreturn]] void throw_failure(OrtErrorCode code, fmt::string_view format,
                                fmt::format_args arguments);

template <class... Args>
[[noreturn]] void fail(OrtErrorCode code, fmt::format_string<const Args&...> format,
                       const Args&... arguments) {
  throw_failure(code, format, fmt::make_format_args(arguments...));
}

/// Fails with kInvalidArgument unless `condition` holds.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... arguments) {
  if (!condition) [[unlikely]] {
    throw_failure(OrtErrorCode::kInvalidArgument, format, fmt::make_format_args(arguments...));
  }
}

/// Its status names the function that was called.
struct NullArgument : std::exception {};

/// What an argument points to.
template <class T>
T& given(T* pointer) {
  if (pointer == nullptr) [[unlikely]] {
    throw NullArgument();
  }
  return *pointer;
}

template <class T>
std::span<T> given(T* first, size_t count) {
  return {count == 0 ? first : &given(first), count};
}

inline const char* given_text(const char* text) { return &given(text); }

/// Gives the caller a new object, which is theirs to release.
template <class T, class... Members>
void hand_out(T** out, Members&&... members) {
  T*& place = given(out);
  place = new T{std::forward<Members>(members)...};
}

/// For the exception that is being handled.
OrtStatus* current_status(const char* function) noexcept;

OrtStatus* not_implemented(const char* function) noexcept;

/// What the slots that we cannot name return. Some of those give a status, and others a further
/// table that clients copy at once, so this is both: a status of "not implemented" that needs no
/// release, and a table of such slots.
OrtStatus* unknown_slot() noexcept;

using Slot = void (*)();
/// Tables are padded to this length, since clients copy as many slots as their own release has.
inline constexpr size_t kTableLength = 1024;

}  // namespace tiercel::ort
