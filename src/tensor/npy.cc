#include "tensor/npy.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/file.h"
#include "base/integer.h"
#include "tensor/dtype.h"
#include "tensor/sizes.h"

namespace tiercel {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr auto kCodes = std::to_array<std::pair<std::string_view, DType>>({
    {"b1", DType::kBool},
    {"c8", DType::kComplex64},
    {"c16", DType::kComplex128},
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

/// Added to a byte that is not UTF-8, to make the surrogate that stands for it.
constexpr char32_t kEscapeOffset = 0xDC00;

/// How a file stores each element.
struct Format {
  DType dtype;
  int64_t width;  ///< In bytes.
  int64_t word;   ///< The bytes of each number or character in it, to which byte order applies.
};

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

Format parse_format(std::string_view description) {
  const std::string_view code = description.substr(description.empty() ? 0 : 1);
  for (const auto& [known, dtype] : kCodes) {
    if (code == known) {
      return {dtype, element_size(dtype), element_size(dtype) / (is_complex(dtype) ? 2 : 1)};
    }
  }
  if (code.starts_with('S') || code.starts_with('U')) {
    int length = 0;
    const auto [end, error] = std::from_chars(code.begin() + 1, code.end(), length);
    require(error == std::errc() && end == code.end() && length > 0,
            "expected a string type with a length, such as '<U8', found '{}'", description);
    const int64_t word = code[0] == 'U' ? 4 : 1;
    return {DType::kString, length * word, word};
  }
  fail(ErrorCode::kUnsupported,
       "expected an array of bools, numbers or strings, found the type '{}'; save objects with "
       "astype(str), and low-precision types as a TensorProto",
       description);
}

/// Copies elements of `width` bytes that are stored with the first axis running fastest.
void copy_column_major(std::string_view data, const Shape& shape, int64_t width, char* target) {
  const Sizes strides = dense_strides(Sizes::from(shape));
  for (int64_t index = 0; index < std::ssize(data) / width; ++index) {
    int64_t rest = index;
    int64_t offset = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      offset += rest % shape[axis] * strides[axis];
      rest /= shape[axis];
    }
    data.copy(target + offset * width, width, index * width);
  }
}

std::string to_utf8(std::string_view utf32) {
  std::string text;
  for (size_t offset = 0; offset < utf32.size(); offset += sizeof(char32_t)) {
    char32_t point = 0;
    std::memcpy(&point, utf32.data() + offset, sizeof(point));
    if (point >= kEscapeOffset + 0x80 && point <= kEscapeOffset + 0xFF) {
      text += static_cast<char>(point - kEscapeOffset);
      continue;
    }
    require(utf8proc_codepoint_valid(static_cast<int32_t>(point)),
            "expected Unicode characters, found U+{:X}", static_cast<uint32_t>(point));
    std::array<uint8_t, 4> bytes{};
    text.append(bytes.begin(),
                bytes.begin() + utf8proc_encode_char(static_cast<int32_t>(point), bytes.data()));
  }
  return text;
}

std::u32string to_utf32(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    int32_t point = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(bytes, std::ssize(text), &point);
    points += length > 0 ? static_cast<char32_t>(point) : kEscapeOffset + bytes[0];
    text.remove_prefix(length > 0 ? length : 1);
  }
  return points;
}

Tensor unpad_strings(std::string_view padded, const Format& format, const Shape& shape) {
  Tensor tensor = Tensor::zeros(DType::kString, shape);
  for (std::string& text : tensor.mutable_span<std::string>()) {
    const std::string_view element = padded.substr(0, format.width);
    text = format.word == 1 ? std::string(element) : to_utf8(element);
    text.erase(text.find_last_not_of('\0') + 1);
    padded.remove_prefix(format.width);
  }
  return tensor;
}

std::string make_header(std::string_view code, const Shape& shape) {
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 code, join(shape), shape.size() == 1 ? "," : "");
  constexpr int64_t kPreambleSize = 10;
  text.resize(round_up(kPreambleSize + std::ssize(text) + 1, 64) - kPreambleSize - 1, ' ');
  text += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size()),
                                       static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + version_and_length + text;
}

void write_strings(const std::filesystem::path& path, const Tensor& tensor) {
  std::vector<std::u32string> strings;
  size_t length = 1;
  for (const std::string& text : tensor.span<std::string>()) {
    if (text.ends_with('\0')) {
      fail(ErrorCode::kUnsupported,
           ".npy cannot hold a string that ends in a null character; save it as .pb");
    }
    length = std::max(length, strings.emplace_back(to_utf32(text)).size());
  }
  std::u32string padded;
  for (const std::u32string& points : strings) {
    padded.append(points).append(length - points.size(), U'\0');
  }
  write_file(path,
             {make_header(fmt::format("U{}", length), tensor.shape()),
              {reinterpret_cast<const char*>(padded.data()), padded.size() * sizeof(char32_t)}});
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
  const Format format = parse_format(description);
  const Shape shape = parse_shape(field(header, "shape", "()"));
  const int64_t needed = checked_multiply(element_count(shape), format.width);
  require(std::ssize(data) >= needed, "expected {} bytes of data for {}{}, found {}", needed,
          format.dtype, Sizes::from(shape), data.size());
  const bool holds_strings = format.dtype == DType::kString;
  Tensor tensor = holds_strings ? Tensor::allocate(DType::kUint8, {needed})
                                : Tensor::allocate(format.dtype, shape);
  auto* elements = static_cast<char*>(tensor.mutable_data());
  if (field(header, "fortran_order", ":,}").find("True") != std::string_view::npos) {
    copy_column_major(data.substr(0, needed), shape, format.width, elements);
  } else {
    data.copy(elements, needed);
  }
  for (int64_t offset = 0; description[0] == '>' && offset < needed; offset += format.word) {
    std::reverse(elements + offset, elements + offset + format.word);
  }
  return holds_strings ? unpad_strings({elements, tensor.size()}, format, shape) : tensor;
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) {
    write_strings(path, tensor);
    return;
  }
  const auto* code = std::find_if(kCodes.begin(), kCodes.end(), [&](const auto& entry) {
    return entry.second == tensor.dtype();
  });
  if (code == kCodes.end()) {
    fail(ErrorCode::kUnsupported, ".npy has no type {}; save it as .pb", tensor.dtype());
  }
  write_file(path, {make_header(code->first, tensor.shape()),
                    {static_cast<const char*>(tensor.data()), tensor.byte_size()}});
}

}  // namespace tiercel
