// Turns an ONNX node of any opset into nodes of the one form that the IR has. Differences between
// versions end here, and so do operators that others can express.
#pragma once

#include <string_view>
#include <vector>

#include "ops/builder.h"

namespace tiercel {

/// A node without subgraphs, whose inputs and attributes have been read.
struct OnnxNode : Node {
  int64_t opset;
  size_t output_count;
};

/// Whether ONNX's operator of this name can be imported.
bool is_importable(std::string_view op);

/// Returns the values of the node's outputs.
std::vector<ValueId> add_onnx_node(Builder& builder, const OnnxNode& node);

}  // namespace tiercel
