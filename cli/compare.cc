#include "compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <type_traits>
#include <vector>

#include "elements.h"

namespace tiercel::cli {
namespace {

// Says which of the found elements belongs to each expected one. For maps that goes by key, and
// without keys by position.
struct Pairing {
  std::vector<std::string> keys;
  std::vector<size_t> partners;

  size_t partner(size_t index) const { return keys.empty() ? index : partners[index]; }

  std::string name(size_t index, std::string_view noun = "element") const {
    return keys.empty() ? fmt::format("{} {}", noun, index) : "key " + keys[index];
  }
};

template <class T>
std::string difference(const T& expected, const T& found) {
  if constexpr (std::is_same_v<T, std::string>) {
    return fmt::format("expected {}, found {}", in_quotes(expected), in_quotes(found));
  } else {
    return fmt::format("expected {}, found {}", expected, found);
  }
}

template <class T>
Comparison compare_exactly(const Tensor& expected_tensor, const Tensor& found_tensor,
                           const Pairing& pairing) {
  const std::span<const T> expected = expected_tensor.span<T>();
  const std::span<const T> found = found_tensor.span<T>();
  for (size_t index = 0; index < expected.size(); ++index) {
    if (const T& partner = found[pairing.partner(index)]; partner != expected[index]) {
      return {0, pairing.name(index) + ": " + difference(expected[index], partner)};
    }
  }
  return {};
}

// The two parts of a complex number are judged as floats of their own.
Comparison compare_floats(const Tensor& expected_tensor, const Tensor& found_tensor,
                          const Pairing& pairing, double tolerance) {
  const size_t parts = element_kind(expected_tensor.dtype()) == ElementKind::kComplex ? 2 : 1;
  const Tensor wide_expected = to_doubles(expected_tensor);
  const Tensor wide_found = to_doubles(found_tensor);
  const std::span<const double> expected = wide_expected.span<double>();
  const auto found_at = [&, found = wide_found.span<double>()](size_t index) {
    return found[pairing.partner(index / parts) * parts + index % parts];
  };
  double magnitude = 0;
  double largest_error = 0;
  size_t worst = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    const double found = found_at(index);
    if (std::isfinite(expected[index]) && std::isfinite(found)) {
      magnitude = std::max(magnitude, std::abs(expected[index]));
      if (const double error = std::abs(expected[index] - found); error > largest_error) {
        largest_error = error;
        worst = index;
      }
    } else if (std::isnan(expected[index]) ? !std::isnan(found) : expected[index] != found) {
      return {0, pairing.name(index / parts) + ": " + difference(expected[index], found)};
    }
  }
  const double error = largest_error == 0 ? 0 : largest_error / magnitude;
  if (error <= tolerance) {
    return {error, ""};
  }
  return {
      error,
      fmt::format("{}: expected {:.9g}, found {:.9g}; the error is {:.2g} of the largest "
                  "magnitude, and the tolerance {:g}",
                  pairing.name(worst / parts), expected[worst], found_at(worst), error, tolerance)};
}

Comparison compare_tensors(const Tensor& expected, const Tensor& found, const Pairing& pairing,
                           double tolerance) {
  if (expected.dtype() != found.dtype() || expected.shape() != found.shape()) {
    return {0, fmt::format("expected {}{}, found {}{}", to_string(expected.dtype()),
                           to_string(expected.shape()), to_string(found.dtype()),
                           to_string(found.shape()))};
  }
  if (expected.dtype() == DType::kString) {
    return compare_exactly<std::string>(expected, found, pairing);
  }
  if (expected.dtype() == DType::kUint64) {
    return compare_exactly<uint64_t>(expected, found, pairing);
  }
  if (element_kind(expected.dtype()) == ElementKind::kInteger) {
    return compare_exactly<int64_t>(expected.to(DType::kInt64), found.to(DType::kInt64), pairing);
  }
  return compare_floats(expected, found, pairing, tolerance);
}

Comparison compare_sequences(std::span<const Value> expected, std::span<const Value> found,
                             const Pairing& pairing, double tolerance) {
  if (expected.size() != found.size()) {
    return {0, fmt::format("expected a sequence of {}, found one of {}", expected.size(),
                           found.size())};
  }
  Comparison all;
  for (size_t index = 0; index < expected.size() && all.mismatch.empty(); ++index) {
    const Comparison item = compare(expected[index], found[pairing.partner(index)], tolerance);
    all.error = std::max(all.error, item.error);
    if (!item.mismatch.empty()) {
      all.mismatch = pairing.name(index, "item") + ": " + item.mismatch;
    }
  }
  return all;
}

Comparison compare_paired(const Value& expected, const Value& found, const Pairing& pairing,
                          double tolerance);

std::string_view contents_of(const Value& map) {
  return map.values().kind() == ValueKind::kTensor ? "a map of scalars" : "a map of larger values";
}

Comparison compare_maps(const Value& expected, const Value& found, double tolerance) {
  if (expected.keys().dtype() != found.keys().dtype() ||
      expected.keys().size() != found.keys().size()) {
    return {0, fmt::format("expected a map of {} {} keys, found one of {} {} keys",
                           expected.keys().size(), to_string(expected.keys().dtype()),
                           found.keys().size(), to_string(found.keys().dtype()))};
  }
  if (expected.keys().size() == 0) {
    return {};
  }
  const Tensor expected_keys = expected.keys().to(DType::kString);
  const Tensor found_keys = found.keys().to(DType::kString);
  std::map<std::string_view, size_t> positions;
  for (size_t index = 0; index < found_keys.size(); ++index) {
    positions.emplace(found_keys.span<std::string>()[index], index);
  }
  Pairing pairing{element_texts(expected.keys()), {}};
  for (const std::string& key : expected_keys.span<std::string>()) {
    const auto position = positions.find(key);
    if (position == positions.end()) {
      return {0, fmt::format("expected the {}, found none", pairing.name(pairing.partners.size()))};
    }
    pairing.partners.push_back(position->second);
  }
  if (expected.values().kind() != found.values().kind()) {
    return {0, difference(contents_of(expected), contents_of(found))};
  }
  return compare_paired(expected.values(), found.values(), pairing, tolerance);
}

Comparison compare_paired(const Value& expected, const Value& found, const Pairing& pairing,
                          double tolerance) {
  if (expected.kind() != found.kind()) {
    return {0, difference(to_string(expected.kind()), to_string(found.kind()))};
  }
  switch (expected.kind()) {
    case ValueKind::kTensor:
      return compare_tensors(expected.tensor(), found.tensor(), pairing, tolerance);
    case ValueKind::kSequence:
      return compare_sequences(expected.elements(), found.elements(), pairing, tolerance);
    case ValueKind::kMap:
      return compare_maps(expected, found, tolerance);
    default:
      return {};
  }
}

}  // namespace

Comparison compare(const Value& expected, const Value& found, double tolerance) {
  return compare_paired(expected, found, {}, tolerance);
}

}  // namespace tiercel::cli
