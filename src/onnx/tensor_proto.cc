#include "onnx/tensor_proto.h"

#include <charconv>
#include <cstring>
#include <protozero/pbf_writer.hpp>

#include "onnx/wire.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/tensor_access.h"

namespace tiercel {
namespace {

namespace fs = std::filesystem;

enum Field : uint32_t {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kStringData = 6,
  kInt64Data = 7,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
};

Tensor view_exactly(const TensorProto& proto, std::string_view bytes,
                    std::shared_ptr<const void> owner) {
  const int64_t needed = byte_count(proto.dtype, proto.shape);
  require(std::ssize(bytes) == needed, "expected {} bytes for {}{}, found {}", needed, proto.dtype,
          Sizes::from(proto.shape), bytes.size());
  return TensorAccess::view_unaligned(proto.dtype, bytes, proto.shape, std::move(owner));
}

/// The elements of the typed fields, as raw data would hold them. Integers, the bits of narrow
/// floats and the bytes of packed types are the low bytes of varints.
std::string decode_elements(const TensorProto& proto) {
  const int64_t width = std::min<int64_t>(bytes_of(proto.dtype, 1), sizeof(int64_t));
  std::string raw;
  const auto append = [&](auto value, size_t size) {
    raw.append(reinterpret_cast<const char*>(&value), size);
  };
  Integers integers;
  for (wire::Reader reader = wire::open(proto.message); reader.next();) {
    switch (reader.tag_and_type()) {
      case wire::bytes(kFloatData):
      case wire::bytes(kDoubleData):
        raw += wire::read_bytes(reader);
        break;
      case wire::fixed32(kFloatData):
        append(reader.get_fixed32(), sizeof(float));
        break;
      case wire::fixed64(kDoubleData):
        append(reader.get_fixed64(), sizeof(double));
        break;
      case wire::bytes(kInt32Data):
      case wire::bytes(kInt64Data):
      case wire::bytes(kUint64Data):
      case wire::varint(kInt32Data):
      case wire::varint(kInt64Data):
      case wire::varint(kUint64Data):
        wire::read_integers(reader, integers);
        break;
      default:
        reader.skip();
    }
  }
  for (const int64_t value : integers) {
    append(value, width);
  }
  return raw;
}

Tensor decode_strings(const TensorProto& proto) {
  std::vector<std::string_view> texts;
  for (wire::Reader reader = wire::open(proto.message); reader.next();) {
    if (reader.tag_and_type() == wire::bytes(kStringData)) {
      texts.push_back(wire::read_bytes(reader));
    } else {
      reader.skip();
    }
  }
  require(std::ssize(texts) == element_count(proto.shape),
          "expected {} strings for the shape {}, found {}", element_count(proto.shape),
          Sizes::from(proto.shape), texts.size());
  const std::vector<std::string> strings(texts.begin(), texts.end());
  return Tensor::borrow(strings, proto.shape).to(DType::kString);
}

std::optional<uint64_t> external_number(const TensorProto& proto, std::string_view key) {
  const auto entry = proto.external_data.find(key);
  if (entry == proto.external_data.end()) {
    return std::nullopt;
  }
  const std::string_view text = entry->second;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  require(error == std::errc() && end == text.end(), "expected a number as {}, found '{}'", key,
          text);
  return number;
}

}  // namespace

Tensor TensorReader::read(const TensorProto& proto) {
  try {
    if (proto.sparse_values) {
      return read_sparse(proto);
    }
    if (proto.dtype == DType::kString) {
      return decode_strings(proto);
    }
    if (proto.is_external) {
      return read_external(proto);
    }
    if (proto.raw_data) {
      return view_exactly(proto, *proto.raw_data, owner_);
    }
    const auto raw = std::make_shared<Charged<std::string>>(decode_elements(proto));
    raw->charge.add(std::ssize(raw->value));
    return view_exactly(proto, raw->value, raw);
  } catch (const protozero::exception&) {
    fail(ErrorCode::kInvalidFile, "tensor '{}': its list of elements is damaged", proto.name);
  } catch (const Error& error) {
    const bool damaged = error.code() == ErrorCode::kInvalidArgument;
    fail(damaged ? ErrorCode::kInvalidFile : error.code(), "tensor '{}': {}", proto.name,
         error.what());
  }
}

Tensor TensorReader::read_sparse(const TensorProto& proto) {
  const DType unpacked = is_packed(proto.dtype) ? DType::kFloat32 : proto.dtype;
  const Tensor values = read(*proto.sparse_values).to(unpacked);
  // A few bytes can describe any size.
  constexpr int64_t kMostDenseBytes = int64_t{4} << 30;
  const int64_t bytes = byte_count(unpacked, proto.shape);
  if (bytes > kMostDenseBytes - densified_bytes_) {
    fail(ErrorCode::kUnsupported,
         "expected sparse tensors that take up to {} bytes in all once dense, found one of {}",
         kMostDenseBytes, bytes);
  }
  densified_bytes_ += bytes;
  Tensor dense = Tensor::zeros(unpacked, proto.shape);
  if (values.size() > 0) {
    // An index is a position among all elements, or has a coordinate for each axis.
    const Tensor indices = read(*proto.sparse_indices);
    const Shape bounds =
        indices.shape().size() == 2 ? proto.shape : Shape{element_count(proto.shape)};
    require(is_integer(indices.dtype()) && indices.size() == values.size() * bounds.size(),
            "expected {} integer indices, found {}{}", values.size(), indices.dtype(),
            to_string(indices.shape()));
    const Integers coordinates = to_vector<int64_t>(indices);
    const size_t width = element_size(unpacked);
    for (size_t i = 0; i < values.size(); ++i) {
      int64_t position = 0;
      for (size_t axis = 0; axis < bounds.size(); ++axis) {
        const int64_t index = coordinates[i * bounds.size() + axis];
        require(index >= 0 && index < bounds[axis], "expected a sparse index below {}, found {}",
                bounds[axis], index);
        position = position * bounds[axis] + index;
      }
      if (unpacked == DType::kString) {
        dense.mutable_span<std::string>()[position] = values.span<std::string>()[i];
      } else {
        std::memcpy(static_cast<std::byte*>(dense.mutable_data()) + position * width,
                    static_cast<const std::byte*>(values.data()) + i * width, width);
      }
    }
  }
  return unpacked == proto.dtype ? dense : dense.to(proto.dtype);
}

Tensor TensorReader::read_external(const TensorProto& proto) {
  const auto entry = proto.external_data.find("location");
  require(entry != proto.external_data.end(), "its data is external, but has no location");
  const fs::path location = fs::path(entry->second).lexically_normal();
  if (!files_.contains(location)) {
    files_.emplace(location, std::make_shared<const MappedFile>(data_folder_.locate(location)));
  }
  const std::shared_ptr<const MappedFile>& file = files_.at(location);
  const std::string_view bytes = file->bytes();
  const uint64_t offset = external_number(proto, "offset").value_or(0);
  // A length of 0 stands for one that is not given.
  const uint64_t given = external_number(proto, "length").value_or(0);
  const uint64_t length = given > 0 ? given : byte_count(proto.dtype, proto.shape);
  require(offset <= bytes.size() && length <= bytes.size() - offset,
          "expected {} bytes at offset {} of '{}', but that file has only {}", length, offset,
          location.native(), bytes.size());
  return view_exactly(proto, bytes.substr(offset, length), file);
}

void TensorReader::release_pages() const {
  for (const auto& [location, file] : files_) {
    file->release_pages();
  }
}

std::string encode_tensor_proto(const Tensor& tensor) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const int64_t size : tensor.shape()) {
    writer.add_int64(kDims, size);
  }
  writer.add_int32(kDataType, static_cast<int32_t>(tensor.dtype()));
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.span<std::string>()) {
      writer.add_bytes(kStringData, text);
    }
    return message;
  }
  // By hand, as protozero's own lengths have 32 bits.
  protozero::add_varint_to_buffer(&message, wire::bytes(kRawData));
  protozero::add_varint_to_buffer(&message, tensor.byte_size());
  return message.append(
      std::string_view(static_cast<const char*>(tensor.data()), tensor.byte_size()));
}

}  // namespace tiercel
