#include "proto_tree.h"

#include <map>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "onnx/wire.h"

namespace tiercel::fuzz {
namespace {

using Wire = protozero::pbf_wire_type;
using Place = std::pair<Message, uint32_t>;
using enum Message;

constexpr int kDeepest = 200;

std::optional<Message> message_at(Place place) {
  static const std::map<Place, Message> messages{
      {{kModel, 7}, kGraph},         {{kModel, 8}, kPair},
      {{kModel, 25}, kFunction},     {{kModel, kFeedField}, kTensor},
      {{kGraph, 1}, kNode},          {{kGraph, 5}, kTensor},
      {{kGraph, 11}, kValueInfo},    {{kGraph, 12}, kValueInfo},
      {{kGraph, 15}, kSparseTensor}, {{kNode, 5}, kAttribute},
      {{kAttribute, 5}, kTensor},    {{kAttribute, 6}, kGraph},
      {{kAttribute, 14}, kType},     {{kAttribute, 22}, kSparseTensor},
      {{kTensor, 13}, kPair},        {{kSparseTensor, 1}, kTensor},
      {{kSparseTensor, 2}, kTensor}, {{kValueInfo, 2}, kType},
      {{kType, 1}, kTensorType},     {{kType, 4}, kContainerType},
      {{kType, 5}, kMapType},        {{kType, 9}, kContainerType},
      {{kTensorType, 2}, kShape},    {{kContainerType, 1}, kType},
      {{kMapType, 2}, kType},        {{kShape, 1}, kDimension},
      {{kFunction, 7}, kNode},       {{kFunction, 9}, kPair},
      {{kFunction, 11}, kAttribute}};
  const auto found = messages.find(place);
  return found != messages.end() ? std::optional(found->second) : std::nullopt;
}

bool lists_integers(Place place) {
  static const std::set<Place> lists{{kAttribute, 8}, {kTensor, 1},  {kTensor, 5},
                                     {kTensor, 7},    {kTensor, 11}, {kSparseTensor, 3}};
  return lists.contains(place);
}

void parse_children(std::string_view bytes, Field& parent, int depth) {
  for (wire::Reader reader = wire::open(bytes); reader.next();) {
    Field field{reader.tag(), reader.wire_type()};
    const Place place{*parent.message, field.number};
    if (field.wire == Wire::varint) {
      field.value = reader.get_uint64();
    } else if (field.wire == Wire::fixed32) {
      field.value = reader.get_fixed32();
    } else if (field.wire == Wire::fixed64) {
      field.value = reader.get_fixed64();
    } else if (lists_integers(place)) {
      for (const uint64_t value : reader.get_packed_uint64()) {
        parent.children.push_back({field.number, Wire::varint, value});
      }
      continue;
    } else if (depth < kDeepest && message_at(place)) {
      field.message = message_at(place);
      parse_children(wire::read_bytes(reader), field, depth + 1);
    } else {
      field.bytes = wire::read_bytes(reader);
    }
    parent.children.push_back(std::move(field));
  }
}

}  // namespace

std::optional<Field> parse_tree(std::string_view bytes, Message message) {
  Field tree{.message = message};
  try {
    parse_children(bytes, tree, 0);
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
  return tree;
}

std::string serialize(const Field& tree) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : tree.children) {
    if (field.wire == Wire::varint) {
      writer.add_uint64(field.number, field.value);
    } else if (field.wire == Wire::fixed32) {
      writer.add_fixed32(field.number, static_cast<uint32_t>(field.value));
    } else if (field.wire == Wire::fixed64) {
      writer.add_fixed64(field.number, field.value);
    } else {
      writer.add_bytes(field.number, field.message ? serialize(field) : field.bytes);
    }
  }
  return bytes;
}

}  // namespace tiercel::fuzz
