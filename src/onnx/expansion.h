// Turns an ONNX node of any opset into nodes of the one form that the IR has. Differences between
// versions end here, and so do operators that others can express.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/builder.h"

namespace tiercel {

using Outputs = std::vector<ValueId>;

/// The attributes of a node that are graphs.
class GraphAttributes {
 public:
  virtual bool has(std::string_view name) const = 0;
  virtual Outputs inline_call(std::string_view name, const std::vector<ValueId>& inputs) const = 0;

 protected:
  ~GraphAttributes() = default;
};

/// A node whose inputs and attributes have been read. Outside ONNX's own domain, `op` has the
/// domain in front: "ai.onnx.ml.ZipMap".
struct OnnxNode : Node {
  /// The version of the node's own domain.
  int64_t opset;
  size_t output_count;
  const GraphAttributes* graphs = nullptr;

  bool has_graph(std::string_view name) const { return graphs != nullptr && graphs->has(name); }

  /// Adds the nodes of a graph attribute, with `arguments` as its inputs.
  Outputs inline_graph(std::string_view name, const std::vector<ValueId>& arguments) const {
    return graphs->inline_call(name, arguments);
  }
};

/// An operator that has no row of this kind is added as it is.
struct Expansion {
  std::string_view name;
  Outputs (*expand)(Builder&, OnnxNode&);
};

/// Whether the operator of this name can be imported.
bool is_importable(std::string_view op);

/// All such names, in any order.
std::vector<std::string_view> importable_operators();

/// Expands or adds the node, and returns the values of its outputs.
Outputs add_onnx_node(Builder& builder, const OnnxNode& node);

// For expansions.

/// Adds the IR's operator of the same name.
Outputs add_as_is(Builder& builder, OnnxNode& node);

/// Throws if the input was left out.
ValueId input(const OnnxNode& node, size_t index);

/// The element type of the first input.
DType dtype_of_input(const Builder& builder, const OnnxNode& node);

std::optional<int64_t> rank_of(const Builder& builder, ValueId value);

/// Many parameters began as attributes and later became inputs. A real gets the first input's type.
void move_list_to_input(Builder& builder, OnnxNode& node, std::string_view name, size_t index);
void move_real_to_input(Builder& builder, OnnxNode& node, std::string_view name, size_t index);

}  // namespace tiercel
