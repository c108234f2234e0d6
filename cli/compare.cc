#include "compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tiercel::cli {
namespace {

template <class T>
std::string element_mismatch(size_t index, T expected, T found) {
  return fmt::format("element {}: expected {}, found {}", index, expected, found);
}

template <class T>
Comparison compare_integers(const Tensor& expected_tensor, const Tensor& found_tensor) {
  const std::span<const T> expected = expected_tensor.span<T>();
  const std::span<const T> found = found_tensor.span<T>();
  for (size_t index = 0; index < expected.size(); ++index) {
    if (expected[index] != found[index]) {
      return {0, element_mismatch(index, expected[index], found[index])};
    }
  }
  return {};
}

Comparison compare_floats(const Tensor& expected_tensor, const Tensor& found_tensor,
                          double tolerance) {
  const std::span<const double> expected = expected_tensor.span<double>();
  const std::span<const double> found = found_tensor.span<double>();
  double magnitude = 0;
  double largest_error = 0;
  size_t worst = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    if (std::isfinite(expected[index]) && std::isfinite(found[index])) {
      magnitude = std::max(magnitude, std::abs(expected[index]));
      if (const double error = std::abs(expected[index] - found[index]); error > largest_error) {
        largest_error = error;
        worst = index;
      }
    } else if (std::isnan(expected[index]) ? !std::isnan(found[index])
                                           : expected[index] != found[index]) {
      return {0, element_mismatch(index, expected[index], found[index])};
    }
  }
  const double error = largest_error == 0 ? 0 : largest_error / magnitude;
  if (error <= tolerance) {
    return {error, ""};
  }
  return {error, fmt::format("element {}: expected {:.9g}, found {:.9g}; the error is {:.2g} of "
                             "the largest magnitude, and the tolerance {:g}",
                             worst, expected[worst], found[worst], error, tolerance)};
}

Comparison compare_tensors(const Tensor& expected, const Tensor& found, double tolerance) {
  if (expected.dtype() != found.dtype() || expected.shape() != found.shape()) {
    return {0, fmt::format("expected {}{}, found {}{}", to_string(expected.dtype()),
                           to_string(expected.shape()), to_string(found.dtype()),
                           to_string(found.shape()))};
  }
  if (is_float(expected.dtype())) {
    return compare_floats(expected.to(DType::kFloat64), found.to(DType::kFloat64), tolerance);
  }
  if (expected.dtype() == DType::kUint64) {
    return compare_integers<uint64_t>(expected, found);
  }
  return compare_integers<int64_t>(expected.to(DType::kInt64), found.to(DType::kInt64));
}

Comparison compare_sequences(const std::span<const Value> expected,
                             const std::span<const Value> found, double tolerance) {
  if (expected.size() != found.size()) {
    return {0, fmt::format("expected a sequence of {}, found one of {}", expected.size(),
                           found.size())};
  }
  Comparison all;
  for (size_t index = 0; index < expected.size() && all.mismatch.empty(); ++index) {
    const Comparison item = compare(expected[index], found[index], tolerance);
    all.error = std::max(all.error, item.error);
    if (!item.mismatch.empty()) {
      all.mismatch = fmt::format("item {}: {}", index, item.mismatch);
    }
  }
  return all;
}

}  // namespace

Comparison compare(const Value& expected, const Value& found, double tolerance) {
  if (expected.kind() != found.kind()) {
    return {0, fmt::format("expected {}, found {}", to_string(expected.kind()),
                           to_string(found.kind()))};
  }
  if (expected.kind() == ValueKind::kTensor) {
    return compare_tensors(expected.tensor(), found.tensor(), tolerance);
  }
  if (expected.kind() == ValueKind::kSequence) {
    return compare_sequences(expected.elements(), found.elements(), tolerance);
  }
  return {};
}

}  // namespace tiercel::cli
