#include "tensor/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/integer.h"
#include "tensor/dtype.h"
#include "tensor/sizes.h"

namespace tiercel {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr auto kCodes = std::to_array<std::pair<std::string_view, DType>>({
    {"b1", DType::kBool},
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUint8},
    {"u2", DType::kUint16},
    {"u4", DType::kUint32},
    {"u8", DType::kUint64},
});

/// The text of `key`'s value in the header's dictionary, between two of the `delimiters`.
std::string_view field(std::string_view header, std::string_view key, std::string_view delimiters) {
  const size_t colon = header.find(':', header.find(key));
  const size_t open = header.find_first_of(delimiters, colon);
  const size_t close =
      open == std::string_view::npos ? open : header.find_first_of(delimiters, open + 1);
  require(close != std::string_view::npos, "expected '{}' in the .npy header, found none", key);
  return header.substr(open + 1, close - open - 1);
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (size_t at = text.find_first_not_of(' '); at != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(text.begin() + at, text.end(), shape.emplace_back());
    require(error == std::errc(), "expected a list of sizes as the shape, found ({})", text);
    at = text.find_first_not_of(", L", end - text.begin());
  }
  return shape;
}

DType parse_dtype(std::string_view description) {
  for (const auto& [code, dtype] : kCodes) {
    if (description.size() == 3 && description.substr(1) == code) {
      return dtype;
    }
  }
  fail(ErrorCode::kUnsupported,
       "expected an array of bools, integers or floats, found the type '{}'", description);
}

/// Copies elements that are stored with the first axis running fastest.
void copy_column_major(std::string_view data, const Tensor& tensor) {
  const int64_t width = element_size(tensor.dtype());
  const Sizes strides = dense_strides(Sizes::from(tensor.shape()));
  for (int64_t index = 0; index < static_cast<int64_t>(tensor.size()); ++index) {
    int64_t rest = index;
    int64_t offset = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      offset += rest % tensor.shape()[axis] * strides[axis];
      rest /= tensor.shape()[axis];
    }
    data.copy(static_cast<char*>(tensor.mutable_data()) + offset * width, width, index * width);
  }
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor parse_npy(std::string_view bytes) {
  constexpr size_t kLengthOffset = 8;
  require(bytes.size() >= kLengthOffset + 4, "expected a .npy header, found only {} bytes",
          bytes.size());
  const size_t length_size = bytes[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + kLengthOffset, length_size);
  bytes.remove_prefix(kLengthOffset + length_size);
  require(length <= bytes.size(), "expected a .npy header of {} bytes, found {}", length,
          bytes.size());
  const std::string_view header = bytes.substr(0, length);
  const std::string_view data = bytes.substr(length);

  const std::string_view description = field(header, "descr", "'\"");
  const DType dtype = parse_dtype(description);
  const Shape shape = parse_shape(field(header, "shape", "()"));
  const int64_t needed = byte_count(dtype, shape);
  require(std::ssize(data) >= needed, "expected {} bytes of data for {}{}, found {}", needed, dtype,
          Sizes::from(shape), data.size());
  Tensor tensor = Tensor::allocate(dtype, shape);
  auto* elements = static_cast<char*>(tensor.mutable_data());
  if (field(header, "fortran_order", ":,}").find("True") != std::string_view::npos) {
    copy_column_major(data, tensor);
  } else {
    data.copy(elements, needed);
  }
  const int64_t width = element_size(dtype);
  for (int64_t offset = 0; description[0] == '>' && offset < needed; offset += width) {
    std::reverse(elements + offset, elements + offset + width);
  }
  return tensor;
}

std::string npy_header(const Tensor& tensor) {
  const auto* code = std::find_if(kCodes.begin(), kCodes.end(), [&](const auto& entry) {
    return entry.second == tensor.dtype();
  });
  if (code == kCodes.end()) {
    fail(ErrorCode::kUnsupported, ".npy has no type {}; save it as .pb", tensor.dtype());
  }
  std::string text =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", code->first,
                  join(tensor.shape()), tensor.shape().size() == 1 ? "," : "");
  constexpr int64_t kPreambleSize = 10;
  text.resize(round_up(kPreambleSize + std::ssize(text) + 1, 64) - kPreambleSize - 1, ' ');
  text += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size()),
                                       static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + version_and_length + text;
}

}  // namespace tiercel
