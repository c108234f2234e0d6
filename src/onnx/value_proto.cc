// These messages carry no mark of their kind, so an unknown field is refused instead of skipped:
// otherwise any other message would pass for an empty sequence.
#include "onnx/value_proto.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <protozero/exception.hpp>

#include "base/error.h"
#include "onnx/proto.h"
#include "onnx/wire.h"
#include "tensor/dtype.h"
#include "tiercel/containers.h"

namespace tiercel {
namespace {

// SequenceProto and OptionalProto both keep each kind of content in a field of its own.
constexpr uint32_t kFirstContentField = 3;
constexpr std::array kContentKinds = {ValueKind::kTensor, ValueKind::kSparseTensor,
                                      ValueKind::kSequence, ValueKind::kMap, ValueKind::kOptional};

struct Content {
  ValueKind kind;
  std::string_view message;
};

struct MapFields {
  DType key_dtype = DType::kUndefined;
  std::vector<int64_t> integer_keys;
  std::vector<std::string> string_keys;
  std::string_view values;
};

/// Whether `take` accepted every field after the name. It must consume those that it accepts.
bool read_fields(std::string_view message, FunctionRef<bool(wire::Reader&)> take) {
  try {
    for (wire::Reader reader = wire::open(message); reader.next();) {
      if (reader.tag_and_type() == wire::bytes(1)) {
        reader.skip();
      } else if (!take(reader)) {
        return false;
      }
    }
    return true;
  } catch (const protozero::exception&) {
    return false;
  }
}

/// What a SequenceProto or an OptionalProto holds, if the message is one.
std::optional<std::vector<Content>> read_contents(std::string_view message) {
  std::vector<Content> contents;
  const bool is_valid = read_fields(message, [&](wire::Reader& reader) {
    if (reader.tag_and_type() == wire::varint(2)) {
      reader.skip();
      return true;
    }
    const uint32_t index = reader.tag() - kFirstContentField;
    if (index >= kContentKinds.size() || reader.tag_and_type() != wire::bytes(reader.tag())) {
      return false;
    }
    contents.push_back({kContentKinds[index], wire::read_bytes(reader)});
    return true;
  });
  return is_valid ? std::optional(std::move(contents)) : std::nullopt;
}

[[noreturn]] void refuse(std::string_view expected) {
  fail(ErrorCode::kInvalidFile, "expected an ONNX {}, found other or truncated data", expected);
}

MapFields read_map_fields(std::string_view message) {
  MapFields fields;
  const bool is_valid = read_fields(message, [&](wire::Reader& reader) {
    switch (reader.tag_and_type()) {
      case wire::varint(2):
        fields.key_dtype = static_cast<DType>(reader.get_int32());
        return true;
      case wire::varint(3):
      case wire::bytes(3):
        wire::read_integers(reader, fields.integer_keys);
        return true;
      case wire::bytes(4):
        fields.string_keys.emplace_back(wire::read_bytes(reader));
        return true;
      case wire::bytes(5):
        fields.values = wire::read_bytes(reader);
        return true;
      default:
        return false;
    }
  });
  const bool keys_agree = fields.key_dtype == DType::kString
                              ? fields.integer_keys.empty()
                              : is_integer(fields.key_dtype) && fields.string_keys.empty();
  if (!is_valid || !keys_agree) {
    refuse("MapProto");
  }
  return fields;
}

/// One tensor of `dtype` that holds the `scalars`.
Tensor stack(const std::vector<Value>& scalars, DType dtype) {
  // Packed elements have no address, and each is exact as a float.
  const DType wide = is_packed(dtype) ? DType::kFloat32 : dtype;
  const Tensor stacked = Tensor::zeros(wide, {std::ssize(scalars)});
  for (size_t index = 0; index < scalars.size(); ++index) {
    const Tensor scalar = scalars[index].tensor().to(wide);
    if (dtype == DType::kString) {
      stacked.mutable_span<std::string>()[index] = scalar.span<std::string>()[0];
    } else {
      std::memcpy(static_cast<char*>(stacked.mutable_data()) + index * scalar.byte_size(),
                  scalar.data(), scalar.byte_size());
    }
  }
  return wide == dtype ? stacked : stacked.to(dtype);
}

/// A map's values are one tensor where all are scalars of one type, as operators make them.
Value as_map_values(std::vector<Value> values, const TypeInfo& declared) {
  DType dtype = declared.kind == ValueKind::kTensor ? declared.dtype : DType::kUndefined;
  if (!values.empty() && values[0].kind() == ValueKind::kTensor) {
    dtype = values[0].tensor().dtype();
  }
  const auto is_scalar = [&](const Value& value) {
    return value.kind() == ValueKind::kTensor && value.tensor().shape().empty() &&
           value.tensor().dtype() == dtype;
  };
  if (dtype != DType::kUndefined && std::all_of(values.begin(), values.end(), is_scalar)) {
    return stack(values, dtype);
  }
  return Value::sequence(std::move(values));
}

const TypeInfo& element_of(const TypeInfo& type) {
  static const TypeInfo undeclared;
  return type.element ? *type.element : undeclared;
}

class ValueReader {
 public:
  explicit ValueReader(FunctionRef<Tensor(std::string_view)> read_tensor)
      : read_tensor_(read_tensor) {}

  Value read(const Content& content, const TypeInfo& declared, int depth) const {
    require(depth <= kMaxNesting, "expected values nested at most {} deep, found more",
            kMaxNesting);
    if (declared.kind == ValueKind::kOptional && content.kind != ValueKind::kOptional) {
      return read(content, element_of(declared), depth);
    }
    require(declared.kind == ValueKind::kNone || declared.kind == content.kind,
            "expected {}, found a {}", to_string(declared), to_string(content.kind));
    switch (content.kind) {
      case ValueKind::kTensor:
        return read_tensor_(content.message);
      case ValueKind::kSequence:
        return Value::sequence(read_elements(content.message, element_of(declared), depth));
      case ValueKind::kMap:
        return read_map(content.message, element_of(declared), depth);
      case ValueKind::kOptional:
        return read_optional(content.message, element_of(declared), depth);
      default:
        fail(ErrorCode::kUnsupported, "expected a tensor, sequence, map or optional, found a {}",
             to_string(content.kind));
    }
  }

 private:
  std::vector<Value> read_elements(std::string_view message, const TypeInfo& element,
                                   int depth) const {
    const std::optional<std::vector<Content>> contents = read_contents(message);
    if (!contents) {
      refuse("SequenceProto");
    }
    std::vector<Value> elements;
    for (const Content& content : *contents) {
      try {
        elements.push_back(read(content, element, depth + 1));
      } catch (const Error& error) {
        rethrow_in(fmt::format("item {}", elements.size()), error);
      }
    }
    return elements;
  }

  Value read_map(std::string_view message, const TypeInfo& element, int depth) const {
    MapFields fields = read_map_fields(message);
    const Value keys = fields.key_dtype == DType::kString
                           ? to_value(std::move(fields.string_keys))
                           : to_value(std::move(fields.integer_keys));
    return Value::map(keys.tensor(),
                      as_map_values(read_elements(fields.values, element, depth), element));
  }

  Value read_optional(std::string_view message, const TypeInfo& element, int depth) const {
    const std::optional<std::vector<Content>> contents = read_contents(message);
    if (!contents && element.kind == ValueKind::kTensor) {
      return read_tensor_(message);
    }
    if (!contents || contents->size() > 1) {
      refuse("OptionalProto");
    }
    return contents->empty() ? Value() : read(contents->front(), element, depth + 1);
  }

  FunctionRef<Tensor(std::string_view)> read_tensor_;
};

}  // namespace

Value parse_value(std::string_view message, const TypeInfo& type,
                  FunctionRef<Tensor(std::string_view)> read_tensor) {
  const ValueKind kind = type.kind == ValueKind::kNone ? ValueKind::kTensor : type.kind;
  return ValueReader(read_tensor).read({kind, message}, type, 0);
}

}  // namespace tiercel
