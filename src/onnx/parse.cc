// From the bytes of a file to the messages of "onnx/proto.h".
#include <unordered_map>

#include "onnx/node_order.h"
#include "onnx/proto.h"
#include "onnx/type_proto.h"
#include "onnx/wire.h"

// Field numbers are those of onnx.proto.
namespace tiercel {
namespace {

using namespace wire;

std::pair<std::string_view, std::string_view> read_entry(std::string_view message) {
  std::pair<std::string_view, std::string_view> entry;
  for_each_field(message, [&](Reader& reader, uint32_t) {
    return take(reader, 1, entry.first) || take(reader, 2, entry.second);
  });
  return entry;
}

TensorProto read_tensor(std::string_view message) {
  TensorProto tensor;
  tensor.message = message;
  std::vector<std::string_view> entries;
  for_each_field(message, [&](Reader& reader, uint32_t) {
    return take_integers(reader, 1, tensor.shape) || take_number(reader, 2, tensor.dtype) ||
           take(reader, 8, tensor.name) || take(reader, 9, tensor.raw_data) ||
           take_each(reader, 13, entries) || take_number(reader, 14, tensor.is_external);
  });
  for (const std::string_view entry : entries) {
    tensor.external_data.insert(read_entry(entry));
  }
  return tensor;
}

TensorProto read_sparse_tensor(std::string_view message) {
  TensorProto tensor;
  std::string_view values;
  std::string_view indices;
  for_each_field(message, [&](Reader& reader, uint32_t) {
    return take(reader, 1, values) || take(reader, 2, indices) ||
           take_integers(reader, 3, tensor.shape);
  });
  tensor.sparse_values = std::make_shared<TensorProto>(read_tensor(values));
  tensor.sparse_indices = std::make_shared<TensorProto>(read_tensor(indices));
  tensor.name = tensor.sparse_values->name;
  tensor.dtype = tensor.sparse_values->dtype;
  return tensor;
}

GraphProto read_graph(std::string_view message, int depth);

/// A writer may leave out a value that is zero or empty, but gives its type.
std::optional<Attribute> default_of(int64_t attribute_type) {
  switch (attribute_type) {
    case 1:
      return 0.0F;
    case 2:
      return int64_t{0};
    case 3:
      return std::string();
    case 6:
      return std::vector<float>();
    case 7:
      return Integers();
    case 8:
      return Strings();
    default:
      return std::nullopt;
  }
}

AttributeProto read_attribute(std::string_view message, int depth) {
  AttributeProto attribute;
  Integers integers;
  std::vector<float> floats;
  std::vector<std::string_view> strings;
  int64_t type = 0;
  std::optional<Attribute> single;
  for_each_field(message, [&](Reader& reader, uint32_t field) {
    if (field == fixed32(2)) {
      single = reader.get_float();
    } else if (field == varint(3)) {
      single = reader.get_int64();
    } else if (field == bytes(4)) {
      single = reader.get_string();
    } else if (field == bytes(5)) {
      attribute.tensor = read_tensor(read_bytes(reader));
    } else if (field == bytes(22)) {
      attribute.tensor = read_sparse_tensor(read_bytes(reader));
    } else if (field == bytes(14)) {
      attribute.type = read_type(read_bytes(reader));
    } else if (field == bytes(6)) {
      attribute.graph = std::make_shared<GraphProto>(read_graph(read_bytes(reader), depth + 1));
    } else if (field == fixed32(7)) {
      floats.push_back(reader.get_float());
    } else if (field == bytes(7)) {
      const auto packed = reader.get_packed_float();
      floats.insert(floats.end(), packed.begin(), packed.end());
    } else {
      return take(reader, 1, attribute.name) || take_integers(reader, 8, integers) ||
             take_each(reader, 9, strings) || take_number(reader, 20, type) ||
             take(reader, 21, attribute.reference);
    }
    return true;
  });
  attribute.plain = default_of(type);
  if (!integers.empty()) {
    attribute.plain = std::move(integers);
  } else if (!floats.empty()) {
    attribute.plain = std::move(floats);
  } else if (!strings.empty()) {
    attribute.plain = Strings(strings.begin(), strings.end());
  } else if (single &&
             (type == 0 || (attribute.plain && attribute.plain->index() == single->index()))) {
    attribute.plain = std::move(single);
  }
  return attribute;
}

std::vector<AttributeProto> read_attributes(const std::vector<std::string_view>& messages,
                                            std::string_view op, int depth) {
  if (messages.size() > kMaxAttributes) {
    fail(ErrorCode::kUnsupported, "expected at most {} attributes for {}, found {}", kMaxAttributes,
         op, messages.size());
  }
  std::vector<AttributeProto> attributes;
  attributes.reserve(messages.size());
  for (const std::string_view message : messages) {
    attributes.push_back(read_attribute(message, depth));
  }
  return attributes;
}

NodeProto read_node(std::string_view message, int depth) {
  NodeProto node;
  std::vector<std::string_view> attributes;
  for_each_field(message, [&](Reader& reader, uint32_t) {
    return take_each(reader, 1, node.inputs) || take_each(reader, 2, node.outputs) ||
           take(reader, 3, node.name) || take(reader, 4, node.op) ||
           take_each(reader, 5, attributes) || take(reader, 7, node.domain) ||
           take(reader, 8, node.overload);
  });
  node.attributes = read_attributes(attributes, node.op, depth);
  node.domain = node.domain == kOnnxDomain ? "" : node.domain;
  return node;
}

GraphProto read_graph(std::string_view message, int depth) {
  check_nesting(depth);
  GraphProto graph;
  for_each_field(message, [&](Reader& reader, uint32_t field) {
    if (field == bytes(1)) {
      graph.nodes.push_back(read_node(read_bytes(reader), depth));
    } else if (field == bytes(5)) {
      graph.initializers.push_back(read_tensor(read_bytes(reader)));
    } else if (field == bytes(11)) {
      graph.inputs.push_back(read_value_info(read_bytes(reader)));
    } else if (field == bytes(12)) {
      graph.outputs.push_back(read_value_info(read_bytes(reader)));
    } else if (field == bytes(15)) {
      graph.initializers.push_back(read_sparse_tensor(read_bytes(reader)));
    } else {
      return take(reader, 2, graph.name) || take(reader, 10, graph.description);
    }
    return true;
  });
  sort_nodes(graph);
  return graph;
}

std::map<std::string, int64_t> read_opsets(const std::vector<std::string_view>& messages) {
  std::map<std::string, int64_t> opsets;
  for (const std::string_view opset : messages) {
    std::string_view domain;
    int64_t version = 0;
    for_each_field(opset, [&](Reader& reader, uint32_t) {
      return take(reader, 1, domain) || take_number(reader, 2, version);
    });
    opsets[std::string(domain.empty() ? kOnnxDomain : domain)] = version;
  }
  return opsets;
}

void read_function(std::string_view message, ModelProto& model) {
  FunctionProto function;
  GraphProto& body = function.body;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> defaults;
  std::vector<std::string_view> opsets;
  for_each_field(message, [&](Reader& reader, uint32_t field) {
    if (field == bytes(4) || field == bytes(5)) {
      (field == bytes(4) ? body.inputs : body.outputs).push_back({reader.get_string()});
    } else if (field == bytes(7)) {
      body.nodes.push_back(read_node(read_bytes(reader), 0));
    } else {
      return take(reader, 1, body.name) || take_each(reader, 9, opsets) ||
             take(reader, 10, domain) || take_each(reader, 11, defaults) ||
             take(reader, 13, overload);
    }
    return true;
  });
  sort_nodes(body);
  function.defaults = read_attributes(defaults, body.name, 0);
  function.opsets = read_opsets(opsets);
  const std::tuple key{domain == kOnnxDomain ? "" : domain, body.name, overload};
  model.functions.emplace(key, std::move(function));
}

/// An input that declares no type takes the element type of its initializer, if it has one.
void type_inputs_by_initializers(GraphProto& graph) {
  std::unordered_map<std::string_view, DType> dtypes;
  for (const TensorProto& initializer : graph.initializers) {
    dtypes[initializer.name] = initializer.dtype;
  }
  for (ValueInfo& input : graph.inputs) {
    if (input.type.kind == ValueKind::kNone && dtypes.contains(input.name)) {
      input.type = {.kind = ValueKind::kTensor, .dtype = dtypes.at(input.name)};
    }
  }
}

/// Empty if the bytes hold no graph.
std::optional<ModelProto> read_model(std::string_view message) {
  ModelMetadata metadata;
  std::optional<std::string_view> graph;
  std::vector<std::string_view> opsets;
  std::vector<std::string_view> properties;
  std::vector<std::string_view> functions;
  for_each_field(message, [&](Reader& reader, uint32_t) {
    return take_number(reader, 1, metadata.ir_version) || take(reader, 2, metadata.producer_name) ||
           take(reader, 3, metadata.producer_version) || take(reader, 4, metadata.domain) ||
           take_number(reader, 5, metadata.version) || take(reader, 6, metadata.description) ||
           take(reader, 7, graph) || take_each(reader, 8, opsets) ||
           take_each(reader, 14, properties) || take_each(reader, 25, functions);
  });
  if (!graph) {
    return std::nullopt;
  }
  metadata.opsets = read_opsets(opsets);
  for (const std::string_view property : properties) {
    metadata.properties.emplace(read_entry(property));
  }
  ModelProto model{std::move(metadata), read_graph(*graph, 0)};
  type_inputs_by_initializers(model.graph);
  for (const std::string_view function : functions) {
    read_function(function, model);
  }
  model.metadata.graph_name = model.graph.name;
  model.metadata.graph_description = model.graph.description;
  return model;
}

std::string describe_bytes(std::string_view file) {
  if (file.empty()) {
    return "no bytes at all";
  }
  if (file.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer (fetch the real file with 'git lfs pull')";
  }
  if (file.size() >= 8 && file.substr(4, 4) == "ORTM") {
    return "ONNX Runtime's .ort format (use the .onnx file that it was made from)";
  }
  std::string start;
  for (const char character : file.substr(0, 16)) {
    const bool printable = character >= ' ' && character <= '~';
    start += printable ? std::string(1, character)
                       : fmt::format("\\x{:02x}", static_cast<uint8_t>(character));
  }
  return fmt::format("{} bytes that begin \"{}\"", file.size(), start);
}

/// `read` returns nothing if the bytes are protobuf, but not the message that it looks for.
template <class Read>
auto parse(std::string_view expected, std::string_view file, const Read& read) {
  try {
    if (auto message = read(file)) {
      return *std::move(message);
    }
  } catch (const protozero::end_of_buffer_exception&) {
    // Models, tensors and sequences all begin with a field of a low number.
    if (static_cast<uint8_t>(file.front()) <= 0x12) {
      fail(ErrorCode::kInvalidFile,
           "expected {}, found one that is truncated or damaged: a field runs past the end of its "
           "{} bytes",
           expected, file.size());
    }
  } catch (const protozero::exception&) {
    // Not protobuf at all, as the message below shows.
  }
  fail(ErrorCode::kInvalidFile, "expected {}, found {}", expected, describe_bytes(file));
}

}  // namespace

ModelProto parse_model(std::string_view bytes) {
  ModelProto model = parse("an ONNX model", bytes, read_model);
  if (model.metadata.opsets.empty()) {
    if (model.metadata.ir_version >= 3) {
      fail(
          ErrorCode::kInvalidFile,
          "expected an ONNX model, found one that names no opset, as happens when it is truncated");
    }
    model.metadata.opsets[std::string(kOnnxDomain)] = 1;
  }
  return model;
}

TensorProto parse_tensor(std::string_view bytes) {
  return parse("an ONNX TensorProto", bytes, [](std::string_view message) {
    TensorProto tensor = read_tensor(message);
    return tensor.dtype != DType::kUndefined ? std::optional(std::move(tensor)) : std::nullopt;
  });
}

}  // namespace tiercel
