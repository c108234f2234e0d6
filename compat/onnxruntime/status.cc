#include "status.h"

#include <array>

#include "functions.h"
#include "tiercel/error.h"

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

namespace tiercel::ort {
namespace {

// Making it must not need the memory that has run out, so its text is short.
OrtStatus* out_of_memory() noexcept {
  static OrtStatus status{OrtErrorCode::kFail, "out of memory"};
  return &status;
}

OrtErrorCode code_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
      return OrtErrorCode::kInvalidArgument;
    case ErrorCode::kNoSuchFile:
      return OrtErrorCode::kNoSuchFile;
    case ErrorCode::kInvalidFile:
      return OrtErrorCode::kInvalidProtobuf;
    case ErrorCode::kInvalidModel:
      return OrtErrorCode::kInvalidGraph;
    case ErrorCode::kUnsupported:
      return OrtErrorCode::kNotImplemented;
    default:
      return OrtErrorCode::kFail;
  }
}

OrtStatus* status_about(OrtErrorCode code, const char* function, const char* text) noexcept {
  try {
    return new OrtStatus{code, fmt::format("{}{}", function, text)};
  } catch (const std::exception&) {
    return out_of_memory();
  }
}

}  // namespace

void throw_failure(OrtErrorCode code, fmt::string_view format, fmt::format_args arguments) {
  throw Failure(code, fmt::vformat(format, arguments));
}

OrtStatus* current_status(const char* function) noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return CreateStatus(failure.code, failure.what());
  } catch (const Error& error) {
    return CreateStatus(code_of(error.code()), error.what());
  } catch (const NullArgument&) {
    return status_about(OrtErrorCode::kInvalidArgument, function,
                        ": expected an argument, found a null pointer");
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::exception& error) {
    return CreateStatus(OrtErrorCode::kRuntimeException, error.what());
  } catch (...) {
    return status_about(OrtErrorCode::kFail, function, ": a callback threw an unknown exception");
  }
}

OrtStatus* not_implemented(const char* function) noexcept {
  return status_about(OrtErrorCode::kNotImplemented, function, " is not implemented by Tiercel");
}

OrtStatus* unknown_slot() noexcept {
  static std::array<Slot, kTableLength> table = [] {
    std::array<Slot, kTableLength> slots;
    slots.fill(reinterpret_cast<Slot>(&unknown_slot));
    return slots;
  }();
  return reinterpret_cast<OrtStatus*>(table.data());
}

OrtStatus* CreateStatus(OrtErrorCode code, const char* message) noexcept {
  return status_about(code, "", message != nullptr ? message : "");
}

OrtErrorCode GetErrorCode(const OrtStatus* status) noexcept {
  if (status == unknown_slot()) {
    return OrtErrorCode::kNotImplemented;
  }
  return status != nullptr ? status->code : OrtErrorCode::kOk;
}

const char* GetErrorMessage(const OrtStatus* status) noexcept {
  if (status == unknown_slot()) {
    return "ONNX Runtime's tables for compiling, editing models, providers and interop, and its "
           "functions after release 1.26, are not implemented by Tiercel";
  }
  return status != nullptr ? status->message.c_str() : "";
}

void ReleaseStatus(OrtStatus* status) noexcept {
  if (status != unknown_slot() && status != out_of_memory()) {
    delete status;
  }
}

}  // namespace tiercel::ort
