// The messages in which ONNX's test folders keep values that are not tensors.
#pragma once

#include <string_view>

#include "base/function_ref.h"
#include "tiercel/model.h"
#include "tiercel/value.h"

namespace tiercel {

/// Reads a TensorProto, SequenceProto, MapProto or OptionalProto, as `type.kind` says, and all
/// within it. The kinds inside must be those that `type` declares, as far as it goes. An optional
/// tensor may also be a bare TensorProto. `read_tensor` is given each TensorProto.
Value parse_value(std::string_view message, const TypeInfo& type,
                  FunctionRef<Tensor(std::string_view)> read_tensor);

}  // namespace tiercel
