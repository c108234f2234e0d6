// Builds the IR of a parsed model.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "onnx/proto.h"
#include "onnx/tensor_proto.h"
#include "tiercel/custom_operator.h"

namespace tiercel {

/// The graph's inputs are `inputs`, in that order. Initializers that they do not name are
/// constants. Local functions are inlined.
Graph import_model(const ModelProto& model, const std::vector<ValueInfo>& inputs,
                   TensorReader& tensors, std::span<const CustomOperator> custom_operators);

}  // namespace tiercel
