// Operators that give a tensor another shape and move no data.
#include "ops/op_def.h"

namespace tiercel {
namespace {

void set_view(ShapeContext& context, const Dims& shape) {
  context.output().shape = shape;
  if (all_numbers(shape)) {
    context.output().contents = context.contents(0);
  }
}

/// The size that makes `target`, whose entry `free_axis` is ignored, as large as `input`. Sizes
/// that both have cancel first, which keeps expressions short and lets an empty batch through.
Dim remaining_size(Dims input, const Dims& target, size_t free_axis) {
  Dim divisor = 1;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    if (axis == free_axis) {
      continue;
    }
    Dim* same = std::find(input.begin(), input.end(), target[axis]);
    if (same != input.end()) {
      *same = 1;
    } else {
      divisor = divisor * target[axis];
    }
  }
  require(divisor != 0, "the size -1 is ambiguous beside a size of 0");
  return floor_div(product(input), divisor);
}

void infer_reshape(ShapeContext& context) {
  const std::optional<Dims> requested = context.sizes(1);
  if (!requested) {
    return;
  }
  const bool any_may_be_free = std::any_of(requested->begin(), requested->end(), [](Dim dim) {
    return dim.is_late() || (!dim.is_number() && !dim.is_non_negative());
  });
  if (any_may_be_free || !context.type(0).shape) {
    Dims shape = *requested;
    for (Dim& dim : shape) {
      dim = dim.number() > 0 ? dim : context.late();
    }
    context.output().shape = shape;
    return;
  }
  const Dims& input = context.shape(0);
  const bool zero_copies = !context.attributes.flag("allowzero");
  Dims shape = *requested;
  std::optional<size_t> free_axis;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1 && !free_axis) {
      free_axis = axis;
    } else if (zero_copies && axis < input.size()) {
      shape[axis] = unless_zero(shape[axis], input[axis]);
    }
    require(free_axis == axis || may_be_at_least(shape[axis], 0), "cannot reshape {} to {}", input,
            *requested);
  }
  if (free_axis) {
    shape[*free_axis] = remaining_size(input, shape, *free_axis);
  }
  require(may_equal(product(input), product(shape)), "cannot reshape {} to {}", input, *requested);
  set_view(context, shape);
}

void infer_flatten(ShapeContext& context) {
  const Dims& input = context.shape(0);
  const int64_t given = context.attributes.integer("axis", 1);
  const size_t axis =
      given == std::ssize(input) ? input.size() : normalize_axis(given, input.size());
  set_view(context, {product(input.slice(0, axis)), product(input.slice(axis, input.size()))});
}

void infer_squeeze(ShapeContext& context) {
  const Dims& input = context.shape(0);
  const std::optional<Sizes> given = context.has(1) ? context.numbers(1) : Sizes{};
  if (!given || (given->empty() && !all_numbers(input))) {
    return;
  }
  const Sizes axes = normalize_axes(*given, input.size());
  Dims shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (axes.empty() ? input[axis] == 1 : contains(axes, axis)) {
      require(may_equal(input[axis], 1), "expected axis {} to have size 1, found the shape {}",
              axis, input);
    } else {
      shape.push_back(input[axis]);
    }
  }
  set_view(context, shape);
}

void infer_unsqueeze(ShapeContext& context) {
  const std::optional<Sizes> given = context.numbers(1);
  if (!given) {
    return;
  }
  const Dims& input = context.shape(0);
  const size_t rank = input.size() + given->size();
  const Sizes axes = normalize_axes(*given, rank);
  Dims shape;
  for (size_t next = 0; shape.size() < rank;) {
    shape.push_back(contains(axes, shape.size()) ? Dim(1) : input[next++]);
  }
  set_view(context, shape);
}

constexpr uint32_t kTraits = kView | kAnyElements | kPacked;

constexpr auto kOps = std::to_array<OpDef>({
    {"Flatten", {1, 1}, infer_flatten, nullptr, kTraits},
    {"Reshape", {2, 2}, infer_reshape, nullptr, kTraits | kAnyRank, 1},
    {"Squeeze", {1, 2}, infer_squeeze, nullptr, kTraits, 1},
    {"Unsqueeze", {2, 2}, infer_unsqueeze, nullptr, kTraits, 1},
});

}  // namespace

std::span<const OpDef> view_ops() { return kOps; }

}  // namespace tiercel
