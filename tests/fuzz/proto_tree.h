// ONNX's messages as trees of fields, which a mutation can change without spoiling their lengths.
#pragma once

#include <cstdint>
#include <optional>
#include <protozero/types.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace tiercel::fuzz {

/// A field of a ModelProto that ONNX does not have. Each is a TensorProto, for the input of its
/// name.
inline constexpr uint32_t kFeedField = 1000;

enum class Message {
  kModel,
  kGraph,
  kNode,
  kAttribute,
  kTensor,
  kSparseTensor,
  kValueInfo,
  kType,
  kTensorType,
  kContainerType,
  kMapType,
  kShape,
  kDimension,
  kFunction,
  /// An opset's import, or a key and its value.
  kPair,
};

/// The elements of a packed list are fields of their own.
struct Field {
  uint32_t number = 0;
  protozero::pbf_wire_type wire = protozero::pbf_wire_type::length_delimited;
  uint64_t value = 0;
  std::string bytes = {};
  /// Set if it has `children` in the place of `bytes`.
  std::optional<Message> message = {};
  std::vector<Field> children = {};
};

/// Nothing if the bytes are no protobuf.
std::optional<Field> parse_tree(std::string_view bytes, Message message);

std::string serialize(const Field& tree);

}  // namespace tiercel::fuzz
