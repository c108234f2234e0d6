#include "base/error.h"

namespace tiercel {

Error::Error(ErrorCode code, const std::string& message)
    : std::runtime_error(message), code_(code) {}

void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args arguments) {
  throw Error(code, fmt::vformat(format, arguments));
}

void rethrow_in(std::string_view context, const Error& error) {
  fail(error.code(), "{}: {}", context, error.what());
}

}  // namespace tiercel
