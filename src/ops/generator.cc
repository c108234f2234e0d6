// Operators that make a tensor from sizes alone.
#include "ops/generator.h"

#include <cmath>

#include "ops/elementwise.h"
#include "ops/loop_nest.h"
#include "ops/op_def.h"
#include "ops/size_magnitude.h"

namespace tiercel {
namespace {

/// The axes that a Shape node reports.
Range reported_axes(const Attributes& attributes, int64_t rank) {
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t first = position(attributes.integer("start", 0));
  return {first, std::max(first, position(attributes.integer("end", rank)))};
}

void infer_shape(ShapeContext& context) {
  const std::optional<Dims>& shape = context.type(0).shape;
  if (!shape) {
    context.output() = Type::tensor(DType::kInt64, context.late_dims(1));
    return;
  }
  const Range axes = reported_axes(context.attributes, std::ssize(*shape));
  context.output() = Type::tensor(DType::kInt64, Dims{axes.size()});
  context.output().contents = Dims::from(shape->slice(axes.begin, axes.end));
}

void run_shape(KernelContext& context) {
  const Sizes& shape = context.input(0).shape;
  const Range axes = reported_axes(context.attributes, std::ssize(shape));
  std::copy_n(shape.begin() + axes.begin, axes.size(), context.output().as<int64_t>());
}

void infer_size(ShapeContext& context) {
  context.output() = Type::tensor(DType::kInt64, Dims{});
  if (context.type(0).shape) {
    context.output().contents = Dims{product(context.shape(0))};
  }
}

void run_size(KernelContext& context) { *context.output().as<int64_t>() = context.input(0).size(); }

void infer_sizes(ShapeContext& context) {
  const Attributes& attributes = context.attributes;
  context.output() = Type::tensor(static_cast<DType>(attributes.get<int64_t>("dtype")),
                                  Dims::from(attributes.integers("shape")));
  context.output().contents = Dims::from(attributes.get<std::vector<Dim>>("contents"));
}

void run_sizes(KernelContext& context) {
  auto* values = context.stage<int64_t>();
  const auto& contents = context.attributes.get<std::vector<Dim>>("contents");
  std::transform(contents.begin(), contents.end(), values,
                 [&](Dim dim) { return dim.evaluate(context.dim_values); });
  context.commit(values);
}

void infer_constant_of_shape(ShapeContext& context) {
  const auto* value = context.attributes.find<Tensor>("value");
  Type& output = context.output();
  output.dtype = value != nullptr ? value->dtype() : DType::kFloat32;
  require(value == nullptr || value->size() == 1, "expected the value to have one element");
  output.shape = context.sizes(0);
  if (output.dtype == DType::kInt64 && output.has_rank(1) && all_numbers(*output.shape)) {
    const int64_t count = (*output.shape)[0].number();
    if (count >= 0 && count <= kMaxContents) {
      output.contents = Dims(count, element_as<int64_t>(DType::kInt64, value->data()));
    }
  }
}

void run_constant_of_shape(KernelContext& context) {
  const Operand& output = context.output();
  // A group of eight elements is whole bytes, whatever the type.
  constexpr int64_t kGroup = 8;
  auto* element = context.scratch<std::byte>(sizeof(DoubleWord));
  std::fill_n(element, sizeof(DoubleWord), std::byte{0});
  const auto* value = context.attributes.find<Tensor>("value");
  if (is_packed(output.dtype)) {
    std::array<float, kGroup> group{};
    group.fill(element_as<float>(output.dtype, value->data()));
    convert(DType::kFloat32, group.data(), output.dtype, element, kGroup);
    std::fill_n(output.as<std::byte>(), output.byte_size(), element[0]);
    return;
  }
  if (value != nullptr) {
    convert(output.dtype, TensorAccess::elements(*value), output.dtype, element, 1);
  }
  copy_strided(context.pool, output.dtype, {output.size()}, {element, {0}}, {output.data, {1}});
}

/// The distance between two int64 values needs all 64 bits of an unsigned one.
int64_t count_steps(int64_t start, int64_t limit, int64_t step) {
  if (step > 0 ? limit <= start : limit >= start) {
    return 0;
  }
  const uint64_t distance =
      static_cast<uint64_t>(std::max(start, limit)) - static_cast<uint64_t>(std::min(start, limit));
  const uint64_t stride = step > 0 ? step : -static_cast<uint64_t>(step);
  const uint64_t count = (distance - 1) / stride + 1;
  require(count < uint64_t{1} << 62U, "cannot count from {} to {} in steps of {}", start, limit,
          step);
  return static_cast<int64_t>(count);
}

Dim range_length(ShapeContext& context) {
  if (is_float(context.dtype(0))) {
    const auto start = context.reals(0);
    const auto limit = context.reals(1);
    const auto delta = context.reals(2);
    if (!start || !limit || !delta) {
      return context.late();
    }
    const double length = std::ceil(((*limit)[0] - (*start)[0]) / (*delta)[0]);
    require(std::fabs(length) < 0x1p62, "cannot count from {} to {} in steps of {}", (*start)[0],
            (*limit)[0], (*delta)[0]);
    return std::max<int64_t>(static_cast<int64_t>(length), 0);
  }
  const std::optional<Dims> start = context.integers(0);
  const std::optional<Dims> limit = context.integers(1);
  const std::optional<Sizes> delta = context.numbers(2);
  if (!start || !limit || !delta) {
    return context.late();
  }
  const int64_t step = (*delta)[0];
  require(step != 0, "the step cannot be 0");
  if (all_numbers(*start) && all_numbers(*limit)) {
    return count_steps((*start)[0].number(), (*limit)[0].number(), step);
  }
  if (!is_modest((*start)[0], DType::kInt64) || !is_modest((*limit)[0], DType::kInt64) ||
      !is_modest(step, DType::kInt64)) {
    return context.late();
  }
  const Dim sign = step > 0 ? 1 : -1;
  return ceil_div(max(((*limit)[0] - (*start)[0]) * sign, 0), sign * step);
}

void infer_range(ShapeContext& context) {
  for (size_t i = 0; i < 3; ++i) {
    context.require_like_first(i);
    context.require_one_element(i);
  }
  context.output().shape = Dims{range_length(context)};
}

template <class T>
void write_range(KernelContext& context) {
  const T start = context.values<T>(0)[0];
  const T delta = context.values<T>(2)[0];
  T* values = context.stage<T>();
  for (int64_t i = 0; i < context.output().shape[0]; ++i) {
    values[i] = static_cast<T>(start + static_cast<Wrapping<T>>(i) * delta);
  }
  context.commit(values);
}

void run_range(KernelContext& context) {
  is_float(context.output().dtype) ? write_range<double>(context) : write_range<int64_t>(context);
}

constexpr auto kOps = std::to_array<OpDef>({
    {"ConstantOfShape", {1, 1}, infer_constant_of_shape, run_constant_of_shape, kAnyRank, 0},
    {"Range", {3, 3}, infer_range, run_range, kAnyRank | kExactTypes, 0},
    {"Shape", {1, 1}, infer_shape, run_shape, kAnyRank | kAnyElements | kPacked},
    {"Size", {1, 1}, infer_size, run_size, kAnyRank | kAnyElements | kPacked},
    {kSizesOp, {0, 0}, infer_sizes, run_sizes},
});

}  // namespace

std::span<const OpDef> generator_ops() { return kOps; }

}  // namespace tiercel
