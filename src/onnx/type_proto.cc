#include "onnx/type_proto.h"

#include <algorithm>
#include <array>

#include "ir/type.h"
#include "onnx/wire.h"

// Field numbers are those of onnx.proto.
namespace tiercel {
namespace {

using namespace wire;

std::vector<Dimension> read_shape(std::string_view message) {
  std::vector<std::string_view> axes;
  for_each_field(message, [&](Reader& reader, uint32_t) { return take_each(reader, 1, axes); });
  std::vector<Dimension> shape;
  for (const std::string_view axis : axes) {
    Dimension& dimension = shape.emplace_back();
    for_each_field(axis, [&](Reader& reader, uint32_t) {
      return take_number(reader, 1, dimension.size) || take(reader, 2, dimension.name) ||
             take(reader, 3, dimension.denotation);
    });
    dimension.size = std::max<int64_t>(dimension.size, -1);
  }
  return shape;
}

}  // namespace

TypeInfo read_type(std::string_view message, int depth) {
  check_nesting(depth);
  constexpr auto kKinds = std::to_array<std::pair<uint32_t, ValueKind>>({
      {1, ValueKind::kTensor},
      {4, ValueKind::kSequence},
      {5, ValueKind::kMap},
      {8, ValueKind::kSparseTensor},
      {9, ValueKind::kOptional},
  });
  TypeInfo type;
  std::string_view details;
  for_each_field(message, [&](Reader& reader, uint32_t) {
    for (const auto& [number, kind] : kKinds) {
      if (take(reader, number, details)) {
        type.kind = kind;
        return true;
      }
    }
    return take(reader, 6, type.denotation);
  });
  // The second field is a tensor's shape or a map's value; other containers have only a first.
  std::optional<std::string_view> inner;
  for_each_field(details, [&](Reader& reader, uint32_t) {
    return take_number(reader, 1, type.dtype) || take(reader, 1, inner) || take(reader, 2, inner);
  });
  if (inner && (type.kind == ValueKind::kTensor || type.kind == ValueKind::kSparseTensor)) {
    type.shape = read_shape(*inner);
  } else if (inner) {
    type.element = std::make_shared<TypeInfo>(read_type(*inner, depth + 1));
  }
  return type;
}

ValueInfo read_value_info(std::string_view message) {
  ValueInfo info;
  std::string_view type;
  for_each_field(message, [&](Reader& reader, uint32_t) {
    return take(reader, 1, info.name) || take(reader, 2, type);
  });
  info.type = read_type(type);
  return info;
}

}  // namespace tiercel
