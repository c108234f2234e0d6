// The messages of an ONNX file, as views of its bytes. Parsing does not touch the weights.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "ir/attributes.h"
#include "tiercel/model.h"

namespace tiercel {

/// How deep graphs, and types, may lie within each other.
inline constexpr int kMaxNesting = 32;

struct TensorProto {
  std::string_view name;
  DType dtype = DType::kUndefined;
  Shape shape;
  std::optional<std::string_view> raw_data;
  /// The whole message, in which elements that are not raw are still to be decoded.
  std::string_view message;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external_data;
};

struct GraphProto;

/// At most one of the last three is set. None is for the kinds that no supported operator has.
struct AttributeProto {
  std::string_view name;
  std::optional<Attribute> plain;
  std::optional<TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
};

struct NodeProto {
  std::string_view name;
  std::string_view op;
  std::string_view domain;  ///< Empty for ONNX's own.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct GraphProto {
  std::string_view name;
  std::string_view description;
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  bool has_sparse_initializers = false;
};

struct ModelProto {
  ModelMetadata metadata;
  GraphProto graph;
};

inline constexpr std::string_view kOnnxDomain = "ai.onnx";

/// These throw kInvalidFile, saying what the bytes look like instead.
ModelProto parse_model(std::string_view bytes);
TensorProto parse_tensor(std::string_view bytes);
/// The tensors of a SequenceProto.
std::vector<TensorProto> parse_sequence(std::string_view bytes);

/// Visits `graph` and all graphs within it.
void for_each_graph(const GraphProto& graph, FunctionRef<void(const GraphProto&)> visit);

}  // namespace tiercel
