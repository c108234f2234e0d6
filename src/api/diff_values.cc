#include "api/diff_values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace tiercel {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

/// Reads a tensor as doubles a block at a time, since a whole copy may be eight times its size. A
/// complex number is two in a row.
class Numbers {
 public:
  explicit Numbers(const Tensor& tensor) : tensor_(tensor), part_(tensor.dtype()) {
    if (part_ == DType::kComplex64 || part_ == DType::kComplex128) {
      part_ = part_ == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
      parts_ = 2;
    }
  }

  bool are_floats() const { return is_any_float(part_); }
  int64_t size() const { return static_cast<int64_t>(tensor_.size()) * parts_; }

  double operator[](int64_t index) {
    if (index < begin_ || index >= begin_ + kBlock) {
      begin_ = index - index % kBlock;
      const auto* bytes = static_cast<const char*>(tensor_.data());
      convert(part_, bytes + begin_ * bit_width(part_) / 8, DType::kFloat64, block_.data(),
              std::min(kBlock, size() - begin_));
    }
    return block_[index - begin_];
  }

  int64_t element_of(int64_t index) const { return index / parts_; }

 private:
  static constexpr int64_t kBlock = 512;

  const Tensor& tensor_;
  DType part_;
  int64_t parts_ = 1;
  int64_t begin_ = -kBlock;
  std::array<double, kBlock> block_{};
};

Shape position_of(int64_t element, const Shape& shape) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    position[axis] = element % shape[axis];
    element /= shape[axis];
  }
  return position;
}

std::string describe(const Value& value) {
  if (value.kind() == ValueKind::kTensor) {
    return std::string(to_string(value.tensor().dtype())) + to_string(value.tensor().shape());
  }
  return value.kind() == ValueKind::kSequence
             ? fmt::format("a sequence of {}", value.elements().size())
             : std::string(to_string(value.kind()));
}

/// What a sequence or a map holds.
std::vector<Value> parts_of(const Value& value) {
  if (value.kind() == ValueKind::kMap) {
    return {value.keys(), value.values()};
  }
  if (value.kind() == ValueKind::kSequence) {
    return {value.elements().begin(), value.elements().end()};
  }
  return {};
}

std::string part_name(const Value& value, size_t index) {
  if (value.kind() == ValueKind::kMap) {
    return index == 0 ? "keys" : "values";
  }
  return fmt::format("item {}", index);
}

/// For the types that a double cannot hold.
template <class T>
ValueFinding compare_exactly(const ValuePair& pair) {
  const std::span<const T> fast = pair.fast.span<T>();
  const std::span<const T> portable = pair.portable.span<T>();
  ValueFinding finding{.name = pair.name, .text = "equal"};
  size_t first = 0;
  for (size_t index = fast.size(); index-- > 0;) {
    if (fast[index] != portable[index]) {
      ++finding.count;
      first = index;
    }
  }
  if (finding.count > 0) {
    finding.error = kUnbounded;
    finding.position = position_of(static_cast<int64_t>(first), pair.fast.tensor().shape());
    finding.text =
        fmt::format("{} of {} elements differ; at {}: fast {}, portable {}", finding.count,
                    fast.size(), to_string(finding.position), fast[first], portable[first]);
  }
  return finding;
}

double distance(double a, double b) {
  if (std::isfinite(a) && std::isfinite(b)) {
    return std::fabs(a - b);
  }
  return a == b || (std::isnan(a) && std::isnan(b)) ? 0 : kUnbounded;
}

ValueFinding compare_numbers(const ValuePair& pair, const Allowance& allowance) {
  Numbers fast(pair.fast.tensor());
  Numbers portable(pair.portable.tensor());
  double magnitude = 0;
  for (int64_t index = 0; index < portable.size(); ++index) {
    const double size = std::fabs(portable[index]);
    magnitude = std::isfinite(size) ? std::max(magnitude, size) : magnitude;
  }
  // Nothing is a share of 0, and a result that underflows there may be tiny on the other side.
  const double scale = magnitude < std::numeric_limits<float>::min() ? 1 : magnitude;
  const double limit = portable.are_floats() ? allowance.tolerance * scale : allowance.steps;
  ValueFinding finding{.name = pair.name, .text = "equal"};
  double largest = 0;
  int64_t worst = 0;
  for (int64_t index = 0; index < portable.size(); ++index) {
    const double error = distance(fast[index], portable[index]);
    finding.count += error > limit || error == kUnbounded ? 1 : 0;
    worst = error > largest ? index : worst;
    largest = std::max(largest, error);
  }
  if (largest > 0) {
    finding.error = largest / scale;
    finding.position = position_of(fast.element_of(worst), pair.fast.tensor().shape());
    const std::string extent =
        finding.count > 0 ? fmt::format("{} of {} elements differ", finding.count, portable.size())
                          : "within the tolerance";
    finding.text =
        fmt::format("{}; the error is {:.2g} at {}: fast {:.10g}, portable {:.10g}", extent,
                    finding.error, to_string(finding.position), fast[worst], portable[worst]);
  }
  return finding;
}

ValueFinding compare_parts(const ValuePair& pair, const Allowance& allowance) {
  const std::vector<Value> fast = parts_of(pair.fast);
  const std::vector<Value> portable = parts_of(pair.portable);
  ValueFinding worst{.name = pair.name, .text = "equal"};
  int64_t count = 0;
  for (size_t index = 0; index < fast.size(); ++index) {
    const ValueFinding part = compare_values({pair.name, fast[index], portable[index]}, allowance);
    count += part.count;
    if (std::pair(part.count > 0, part.error) > std::pair(worst.count > 0, worst.error)) {
      worst = part;
      worst.text = part_name(pair.fast, index) + ": " + part.text;
    }
  }
  worst.count = count;
  return worst;
}

struct Sighting {
  int64_t count = 0;
  Shape position;
};

void look_for(Oddity oddity, const Value& value, Sighting& sighting) {
  for (const Value& part : parts_of(value)) {
    look_for(oddity, part, sighting);
  }
  if (value.kind() != ValueKind::kTensor) {
    return;
  }
  Numbers numbers(value.tensor());
  const int64_t size = numbers.are_floats() ? numbers.size() : 0;
  for (int64_t index = 0; index < size; ++index) {
    const bool is_odd =
        oddity == Oddity::kNan ? std::isnan(numbers[index]) : std::isinf(numbers[index]);
    if (is_odd && sighting.count++ == 0) {
      sighting.position = position_of(numbers.element_of(index), value.tensor().shape());
    }
  }
}

}  // namespace

bool is_any_float(DType dtype) { return is_float(dtype) || to_string(dtype).starts_with("float"); }

ValueFinding compare_values(const ValuePair& pair, const Allowance& allowance) {
  if (describe(pair.fast) != describe(pair.portable)) {
    return {
        .name = pair.name,
        .count = 1,
        .error = kUnbounded,
        .text = fmt::format("fast {}, portable {}", describe(pair.fast), describe(pair.portable))};
  }
  if (pair.fast.kind() != ValueKind::kTensor) {
    return compare_parts(pair, allowance);
  }
  switch (pair.fast.tensor().dtype()) {
    case DType::kString:
      return compare_exactly<std::string>(pair);
    case DType::kInt64:
      return compare_exactly<int64_t>(pair);
    case DType::kUint64:
      return compare_exactly<uint64_t>(pair);
    default:
      return compare_numbers(pair, allowance);
  }
}

std::optional<ValueFinding> find_oddity(const ValuePair& pair, Oddity oddity) {
  Sighting fast;
  Sighting portable;
  look_for(oddity, pair.fast, fast);
  look_for(oddity, pair.portable, portable);
  const Sighting& shown = fast.count > 0 ? fast : portable;
  if (shown.count == 0) {
    return std::nullopt;
  }
  const std::string on_fast =
      pair.fast.kind() == ValueKind::kNone ? "" : fmt::format("{} on the fast path, ", fast.count);
  return ValueFinding{.name = pair.name,
                      .count = shown.count,
                      .position = shown.position,
                      .text = fmt::format("{}{} with the portable kernels; the first is at {}",
                                          on_fast, portable.count, to_string(shown.position))};
}

}  // namespace tiercel
