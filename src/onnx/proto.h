// The messages of an ONNX file, as views of its bytes. Parsing does not touch the weights.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/function_ref.h"
#include "ir/attributes.h"
#include "ir/type.h"
#include "tiercel/model.h"

namespace tiercel {

/// Of one node or function. They are found by searching a list.
inline constexpr size_t kMaxAttributes = 256;

struct TensorProto {
  std::string_view name;
  DType dtype = DType::kUndefined;
  Shape shape;
  std::optional<std::string_view> raw_data;
  /// The whole message, in which elements that are not raw are still to be decoded.
  std::string_view message;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external_data;
  /// Set for a sparse tensor, of which only the name, type and shape are above.
  std::shared_ptr<const TensorProto> sparse_values;
  std::shared_ptr<const TensorProto> sparse_indices;
};

struct GraphProto;

/// At most one of the last five is set. None is for the kinds that no supported operator has.
struct AttributeProto {
  std::string_view name;
  std::optional<Attribute> plain;
  std::optional<TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
  std::optional<TypeInfo> type;
  /// Within a function, the name of the calling node's attribute that this one stands for.
  std::string_view reference;
};

struct NodeProto {
  std::string_view name;
  std::string_view op;
  std::string_view domain;  ///< Empty for ONNX's own.
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct GraphProto {
  std::string_view name;
  std::string_view description;
  /// Each after those that it reads, whatever their order in the file.
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  /// What it reads from the graphs round it.
  std::vector<std::string_view> outer_names;
};

struct FunctionProto {
  GraphProto body;
  /// For attributes that a call leaves out.
  std::vector<AttributeProto> defaults;
  std::map<std::string, int64_t> opsets;
};

struct ModelProto {
  ModelMetadata metadata;
  GraphProto graph;
  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, FunctionProto>
      functions;
};

inline constexpr std::string_view kOnnxDomain = "ai.onnx";

/// These throw kInvalidFile, saying what the bytes look like instead.
ModelProto parse_model(std::string_view bytes);
TensorProto parse_tensor(std::string_view bytes);

/// The operator, with its domain in front unless that is ONNX's own.
std::string qualified_name(const NodeProto& node);

NodeInfo node_info(const NodeProto& node);

/// How messages speak of the node.
std::string origin_of(const NodeProto& node);

/// The local function that the node calls. Null if there is none.
const FunctionProto* find_function(const ModelProto& model, const NodeProto& node);

/// Visits `graph` and all graphs within it.
void for_each_graph(const GraphProto& graph, FunctionRef<void(const GraphProto&)> visit);

}  // namespace tiercel
