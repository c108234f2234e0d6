#include "elements.h"

#include <fmt/core.h>

#include <cmath>

namespace tiercel::cli {
namespace {

template <class T, class Format>
std::vector<std::string> format_each(const Tensor& tensor, const Format& format) {
  std::vector<std::string> texts;
  for (const T& element : tensor.span<T>()) {
    texts.push_back(format(element));
  }
  return texts;
}

// The sign of a NaN means nothing, and differs between processors.
std::string float_text(double number) {
  return std::isnan(number) ? "nan" : fmt::format("{:.6g}", number);
}

}  // namespace

ElementKind element_kind(DType dtype) {
  if (dtype == DType::kString) {
    return ElementKind::kString;
  }
  if (dtype == DType::kComplex64 || dtype == DType::kComplex128) {
    return ElementKind::kComplex;
  }
  return is_float(dtype) || to_string(dtype).starts_with("float") ? ElementKind::kFloat
                                                                  : ElementKind::kInteger;
}

bool holds_real_numbers(DType dtype) {
  return element_kind(dtype) == ElementKind::kInteger || element_kind(dtype) == ElementKind::kFloat;
}

Tensor to_doubles(const Tensor& tensor) {
  if (element_kind(tensor.dtype()) != ElementKind::kComplex) {
    return tensor.to(DType::kFloat64);
  }
  const DType part = tensor.dtype() == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  const Shape shape{static_cast<int64_t>(tensor.size()), 2};
  return Tensor::borrow(part, tensor.data(), tensor.byte_size(), shape).to(DType::kFloat64);
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kShownBytes = 200;
  std::string result = "\"";
  for (const char letter : text.substr(0, kShownBytes)) {
    if (letter == '"' || letter == '\\') {
      result += '\\';
    }
    result += letter;
  }
  return result + (text.size() > kShownBytes ? "\"..." : "\"");
}

std::vector<std::string> element_texts(const Tensor& tensor) {
  const ElementKind kind = element_kind(tensor.dtype());
  if (kind == ElementKind::kString) {
    return format_each<std::string>(tensor, &in_quotes);
  }
  if (kind == ElementKind::kInteger) {
    const auto format = [](auto integer) { return std::to_string(integer); };
    return tensor.dtype() == DType::kUint64
               ? format_each<uint64_t>(tensor, format)
               : format_each<int64_t>(tensor.to(DType::kInt64), format);
  }
  const Tensor wide = to_doubles(tensor);
  const std::span<const double> numbers = wide.span<double>();
  std::vector<std::string> texts;
  texts.reserve(tensor.size());
  for (size_t index = 0; index < tensor.size(); ++index) {
    texts.push_back(kind == ElementKind::kFloat ? float_text(numbers[index])
                                                : fmt::format("{:.6g}{:+.6g}i", numbers[2 * index],
                                                              numbers[2 * index + 1]));
  }
  return texts;
}

}  // namespace tiercel::cli
