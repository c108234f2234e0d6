#include "tensor/strings.h"

#include <charconv>
#include <cmath>

#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace tiercel {
namespace {

template <class T>
bool parse_as(std::string_view text, DType dtype, void* element) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    return false;
  }
  convert(dtype_of<T>(), &value, dtype, element, 1);
  return true;
}

}  // namespace

std::string format_number(DType dtype, const void* element) {
  std::string text;
  with_compute_type(dtype, [&]<class T>(T) {
    const T value = element_as<T>(dtype, element);
    if (std::isnan(value)) {
      text = "NaN";
    } else if (std::isinf(value)) {
      text = value > 0 ? "INF" : "-INF";
    } else {
      text = fmt::format("{}", value);
    }
  });
  return text;
}

void parse_number(std::string_view text, DType dtype, void* element) {
  constexpr std::string_view kSpaces = " \t\r\n";
  std::string_view digits = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  digits.remove_prefix(std::min(digits.find_first_not_of(kSpaces), digits.size()));
  if (digits.starts_with('+') && !digits.starts_with("+-")) {
    digits.remove_prefix(1);
  }
  // The narrowest reading that is exact comes first, so that the number is rounded only once.
  const bool parsed = (is_integer(dtype) && (parse_as<int64_t>(digits, dtype, element) ||
                                             parse_as<uint64_t>(digits, dtype, element))) ||
                      (dtype == DType::kFloat32 && parse_as<float>(digits, dtype, element)) ||
                      parse_as<double>(digits, dtype, element);
  require(parsed, "expected a number within the range of float64, found '{}'", text);
}

}  // namespace tiercel
