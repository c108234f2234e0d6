#include "ops/shape_context.h"

#include "ops/shape_checks.h"
#include "tensor/convert.h"

namespace tiercel {

std::optional<int64_t> ShapeContext::readable_count(size_t input) const {
  if (!type(input).shape || !all_numbers(shape(input))) {
    return std::nullopt;
  }
  const int64_t count = product(shape(input)).number();
  return count == 0 || inputs_[input].data != nullptr ? std::optional(count) : std::nullopt;
}

std::optional<Dims> ShapeContext::integers(size_t input) const {
  require(is_integer(dtype(input)) || dtype(input) == DType::kBool,
          "expected input {} to hold integers, found {}", input, dtype(input));
  const std::optional<int64_t> count = readable_count(input);
  if (!count) {
    return type(input).contents;
  }
  Sizes values(*count);
  convert(dtype(input), inputs_[input].data, DType::kInt64, values.data(), *count);
  return Dims::from(values);
}

std::optional<Sizes> ShapeContext::numbers(size_t input) const {
  const std::optional<Dims> values = integers(input);
  return values && all_numbers(*values) ? std::optional(to_sizes(*values)) : std::nullopt;
}

std::optional<SmallVector<double>> ShapeContext::reals(size_t input) const {
  const std::optional<int64_t> count = readable_count(input);
  if (!count) {
    return std::nullopt;
  }
  SmallVector<double> values(*count);
  convert(dtype(input), inputs_[input].data, DType::kFloat64, values.data(), *count);
  return values;
}

std::optional<Dims> ShapeContext::sizes(size_t input) {
  if (!type(input).shape || !all_numbers(shape(input))) {
    return std::nullopt;
  }
  const int64_t count = product(shape(input)).number();
  require(count <= kMaxRank, "expected input {} to list at most {} sizes, found {}", input,
          kMaxRank, count);
  const std::optional<Dims> values = integers(input);
  return values ? *values : late_dims(count);
}

std::optional<Dims> ShapeContext::contents(size_t input) const {
  const DType element = dtype(input);
  const bool followed =
      element == DType::kInt64 || element == DType::kInt32 || element == DType::kBool;
  if (pool_ == nullptr || !followed || readable_count(input).value_or(0) > kMaxContents) {
    return std::nullopt;
  }
  return integers(input);
}

Dim ShapeContext::late() {
  if (pool_ == nullptr) {
    fail(ErrorCode::kInternal, "a size is still unknown at run time");
  }
  return pool_->late();
}

Dims ShapeContext::late_dims(size_t rank) {
  Dims dims;
  while (dims.size() < rank) {
    dims.push_back(late());
  }
  return dims;
}

void ShapeContext::require_float(size_t input) const {
  require(is_float(dtype(input)), "expected input {} to hold floats, found {}", input,
          dtype(input));
}

void ShapeContext::require_dtype(size_t input, DType expected) const {
  require(dtype(input) == expected, "expected input {} to hold {}, found {}", input, expected,
          dtype(input));
}

void ShapeContext::require_index_type(size_t input) const {
  require(dtype(input) == DType::kInt32 || dtype(input) == DType::kInt64,
          "expected input {} to hold int32 or int64, found {}", input, dtype(input));
}

void ShapeContext::require_rank_at_least(size_t input, size_t rank) const {
  require(shape(input).size() >= rank, "expected input {} to have at least {} axes, found {}",
          input, rank, shape(input));
}

void ShapeContext::require_one_element(size_t input) const {
  if (has(input) && type(input).shape) {
    require(may_equal(product(shape(input)), 1), "expected input {} to have one element, found {}",
            input, shape(input));
  }
}

void ShapeContext::require_shape(size_t input, const Dims& expected) const {
  if (has(input) && type(input).shape) {
    const Dims& found = shape(input);
    require(std::equal(found.begin(), found.end(), expected.begin(), expected.end(), may_equal),
            "expected input {} to have the shape {}, found {}", input, expected, found);
  }
}

size_t normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "expected an axis from {} to {}, found {}", -count,
          count - 1, axis);
  return axis < 0 ? axis + count : axis;
}

Sizes normalize_axes(std::span<const int64_t> axes, size_t rank) {
  require_supported_rank(rank);
  Sizes result;
  for (const int64_t given : axes) {
    const size_t axis = normalize_axis(given, rank);
    require(!contains(result, axis), "the axis {} is named twice", axis);
    result.push_back(static_cast<int64_t>(axis));
  }
  return result;
}

Sizes all_axes(size_t count) {
  Sizes axes;
  while (axes.size() < count) {
    axes.push_back(std::ssize(axes));
  }
  return axes;
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& dim = result[result.size() - shorter.size() + i];
    require(dim == 1 || shorter[i] == 1 || may_equal(dim, shorter[i]),
            "the shapes {} and {} do not broadcast", a, b);
    dim = broadcast(dim, shorter[i]);
  }
  return result;
}

void infer_like_float_input(ShapeContext& context) {
  context.require_float(0);
  context.output().shape = context.shape(0);
}

}  // namespace tiercel
