// The one exception type that Tiercel throws.
#pragma once

#include <stdexcept>
#include <string>

#include "tiercel/export.h"

namespace tiercel {

enum class ErrorCode {
  kInvalidArgument = 1,  ///< An input, a name or an option is wrong.
  kNoSuchFile = 2,       ///< A file does not exist.
  kIo = 3,               ///< A file could not be read or written.
  kInvalidFile = 4,      ///< A file is damaged or is of another format.
  kInvalidModel = 5,     ///< The file is ONNX, but its graph makes no sense.
  kUnsupported = 6,      ///< The request is valid, but Tiercel cannot serve it.
  kOutOfMemory = 7,      ///< The host or a GPU has too little, or a limit forbids it.
  kInternal = 8,         ///< A fault in Tiercel itself.
  kCancelled = 9,        ///< The caller stopped the run.
  kDevice = 10,  ///< A GPU, its driver or a library for it is missing, does not match or failed.
};

/// A failure. `what()` names the file, node or input at fault, what was expected and what was
/// found. The object that threw stays usable.
class TIERCEL_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message);
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace tiercel
