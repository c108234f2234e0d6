// Declares the functions behind the table's slots. They have ONNX Runtime's names, parameters and
// rules of ownership, and throw where it returns a status.
#pragma once

#include "abi.h"

namespace tiercel::ort {

#define CALL(name, ...) void name(__VA_ARGS__);
#define PLAIN(name, result, ...) result name(__VA_ARGS__) noexcept;
#define ACCEPT(name)
#define REFUSE(name)
#define ZERO(name)
#include "slots.inc"

}  // namespace tiercel::ort
