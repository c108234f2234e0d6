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
/// constants. Its outputs are the model's, followed by the values that `intermediates` names.
Graph import_model(const ModelProto& model, const std::vector<ValueInfo>& inputs,
                   TensorReader& tensors, std::span<const CustomOperator> custom_operators,
                   std::span<const std::string> intermediates);

}  // namespace tiercel
