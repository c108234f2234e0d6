// Builds the IR of a parsed model.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "onnx/proto.h"
#include "onnx/tensor_proto.h"

namespace tiercel {

/// The newest opset whose operators we know. A newer model is judged by the operators it uses.
inline constexpr int64_t kNewestOpset = 27;

/// Every operator and type in the model that cannot be imported, each with where it occurs.
std::vector<std::string> find_unsupported(const ModelProto& model);

/// The graph's inputs are `inputs`, in that order. Initializers that they do not name are
/// constants.
Graph import_model(const ModelProto& model, const std::vector<ValueInfo>& inputs,
                   TensorReader& tensors);

}  // namespace tiercel
