#include "folder/source_files.h"

#include <set>

#include "folder/manifest.h"
#include "onnx/support.h"

namespace tiercel {
namespace {

void for_each_graph_of(const ModelProto& model, FunctionRef<void(const GraphProto&)> visit) {
  for_each_graph(model.graph, visit);
  for (const auto& [name, function] : model.functions) {
    for_each_graph(function.body, visit);
    for (const AttributeProto& attribute : function.defaults) {
      if (attribute.graph) {
        for_each_graph(*attribute.graph, visit);
      }
    }
  }
}

void map_data(const TensorProto& tensor, TensorReader& tensors) {
  if (tensor.sparse_values) {
    map_data(*tensor.sparse_values, tensors);
  }
  if (tensor.sparse_indices) {
    map_data(*tensor.sparse_indices, tensors);
  }
  if (tensor.is_external) {
    tensors.read(tensor);
  }
}

void map_data(const std::vector<AttributeProto>& attributes, TensorReader& tensors) {
  for (const AttributeProto& attribute : attributes) {
    if (attribute.tensor) {
      map_data(*attribute.tensor, tensors);
    }
  }
}

}  // namespace

std::vector<SourceFile> find_source_files(std::string_view model_bytes, const ModelProto& model,
                                          TensorReader& tensors) {
  for_each_graph_of(model, [&](const GraphProto& graph) {
    for (const TensorProto& initializer : graph.initializers) {
      map_data(initializer, tensors);
    }
    for (const NodeProto& node : graph.nodes) {
      map_data(node.attributes, tensors);
    }
  });
  for (const auto& [name, function] : model.functions) {
    map_data(function.defaults, tensors);
  }
  std::vector<SourceFile> files{{std::string(kModelFile), model_bytes}};
  for (const auto& [location, file] : tensors.files()) {
    if (is_reserved_name(location)) {
      fail(ErrorCode::kUnsupported,
           "its external data lies in '{}', but a compiled folder needs that name for itself",
           location.native());
    }
    files.push_back({location, file->bytes()});
  }
  return files;
}

std::vector<std::string> called_custom_operators(const ModelProto& model,
                                                 std::span<const CustomOperator> given) {
  std::set<std::string> names;
  for_each_graph_of(model, [&](const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) {
      if (find_custom_operator(given, node) != nullptr) {
        names.insert(qualified_name(node));
      }
    }
  });
  return {names.begin(), names.end()};
}

}  // namespace tiercel
