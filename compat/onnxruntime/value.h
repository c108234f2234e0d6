// The handle of a value. Handles that share a tensor are released in any order.
#pragma once

#include <memory>

#include "allocators.h"
#include "tiercel/model.h"
#include "tiercel/value.h"

struct OrtValue {
  tiercel::Value value = {};
  OrtMemoryInfo memory = {};
  /// Of a container that a run gave: an empty one does not show what it would hold.
  std::shared_ptr<const tiercel::TypeInfo> declared = {};
};

namespace tiercel::ort {

/// Throws unless it is one.
const Tensor& tensor_of(const OrtValue* value);

}  // namespace tiercel::ort
