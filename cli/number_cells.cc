// From the text of single numbers to a tensor's elements, with no silent wrapping or overflow.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "elements.h"
#include "number_text.h"
#include "text.h"

namespace tiercel::cli {
namespace {

constexpr std::string_view kMinusSign = "\u2212";

// In the form that from_chars reads.
std::string plain_form(std::string_view text) {
  std::string plain = to_lower(text);
  if (plain == "true" || plain == "false") {
    return plain == "true" ? "1" : "0";
  }
  if (plain.starts_with(kMinusSign)) {
    plain.replace(0, kMinusSign.size(), "-");
  } else if (plain.starts_with('+') && !plain.starts_with("+-")) {
    plain.erase(0, 1);
  }
  return plain;
}

// Nothing if it is no number, or too large. One that is too small is 0.
std::optional<double> to_real(const std::string& plain) {
  double number = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), number);
  if (error == std::errc::invalid_argument || end != plain.data() + plain.size()) {
    return std::nullopt;
  }
  if (error == std::errc::result_out_of_range) {
    number = std::strtod(plain.c_str(), nullptr);
    return std::isinf(number) ? std::nullopt : std::optional(number);
  }
  return number;
}

// "3.0" and "3e0" count, as NumPy writes them, while a double holds them exactly. Beyond that,
// whatever wrote them has rounded.
template <class T>
std::optional<T> to_integer(const std::string& plain) {
  if (const std::optional<T> exact = parse_number<T>(plain)) {
    return exact;
  }
  const std::optional<double> real = to_real(plain);
  const bool is_whole = real && std::abs(*real) < 0x1p53 && *real == std::trunc(*real);
  return is_whole && (*real >= 0 || std::is_signed_v<T>) ? std::optional(static_cast<T>(*real))
                                                         : std::nullopt;
}

[[noreturn]] void refuse(const Cell& cell, DType dtype) {
  const std::string wanted = dtype == DType::kBool
                                 ? "true, false, 0 or 1"
                                 : fmt::format("a number that {} holds", to_string(dtype));
  fail(ErrorCode::kInvalidArgument, "line {}: expected {}, found {}", cell.line, wanted,
       cell.text.empty() ? "an empty cell" : in_quotes(cell.text));
}

// `Wide` holds every number of `dtype`.
template <class Wide, class Parse>
Tensor parse_cells(const std::vector<Cell>& cells, DType dtype, const Parse& parse) {
  std::vector<Wide> numbers;
  numbers.reserve(cells.size());
  for (const Cell& cell : cells) {
    const std::optional<Wide> number = parse(plain_form(cell.text));
    if (!number) {
      refuse(cell, dtype);
    }
    numbers.push_back(*number);
  }
  Tensor tensor = Tensor::borrow(numbers, {std::ssize(numbers)}).to(dtype);
  const Tensor back = tensor.to(dtype_of<Wide>());
  const std::span<const Wide> kept = back.span<Wide>();
  for (size_t index = 0; index < cells.size(); ++index) {
    const bool is_kept = std::is_integral_v<Wide>
                             ? kept[index] == numbers[index]
                             : std::isfinite(kept[index]) == std::isfinite(numbers[index]);
    if (!is_kept) {
      refuse(cells[index], dtype);
    }
  }
  return tensor;
}

}  // namespace

bool is_number(std::string_view text) { return to_real(plain_form(text)).has_value(); }

Tensor cells_to_tensor(const std::vector<Cell>& cells, DType dtype) {
  if (element_kind(dtype) == ElementKind::kFloat) {
    return parse_cells<double>(cells, dtype, to_real);
  }
  return dtype == DType::kUint64 ? parse_cells<uint64_t>(cells, dtype, to_integer<uint64_t>)
                                 : parse_cells<int64_t>(cells, dtype, to_integer<int64_t>);
}

}  // namespace tiercel::cli
