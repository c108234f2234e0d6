// Operators that are a strided copy.
#include "ops/movement.h"

#include "ops/op_def.h"
#include "ops/part.h"
#include "ops/strided_copy.h"

namespace tiercel {
namespace {

template <class T>
SmallVector<T> permuted(const SmallVector<T>& items, const Sizes& order) {
  SmallVector<T> result;
  for (const int64_t axis : order) {
    result.push_back(items[axis]);
  }
  return result;
}

/// Fills the output, which must be dense if it is seen with another shape than its own.
StridedCopy gather_into_output(const KernelContext& context, const Sizes& shape,
                               const Sizes& strides, int64_t offset = 0) {
  const Operand& output = context.output();
  return {shape,
          {context.input(0).at(offset), strides},
          {output.data, output.pitch != 0 ? output.strides() : dense_strides(shape)}};
}

/// The same for the dense input seen with `shape`, and its axes put in `order`.
StridedCopy transpose_into_output(const KernelContext& context, const Sizes& shape,
                                  const Sizes& order) {
  return gather_into_output(context, permuted(shape, order), permuted(dense_strides(shape), order));
}

template <CopyLister kList>
void run_copies(KernelContext& context) {
  kList(context, [&](const StridedCopy& copy) {
    copy_strided(context.pool, context.output().dtype, copy.shape, copy.source, copy.target);
  });
}

void infer_copy(ShapeContext& context) { context.output() = context.type(0); }
void run_copy(KernelContext& context) { context.output().copy_from(context.input(0)); }

void infer_transpose(ShapeContext& context) {
  if (context.type(0).shape || context.attributes.has("perm")) {
    const Dims input = context.type(0).shape
                           ? context.shape(0)
                           : context.late_dims(context.attributes.integers("perm").size());
    context.output().shape = permuted(input, permutation(context.attributes, input.size()));
  }
}

void list_transpose(const KernelContext& context, CopyVisitor visit) {
  const Operand& input = context.input(0);
  const Sizes order = permutation(context.attributes, input.shape.size());
  visit(gather_into_output(context, context.output().shape, permuted(input.strides(), order)));
}

void infer_concat(ShapeContext& context) {
  Dims shape = context.shape(0);
  const size_t axis = normalize_axis(context.attributes.get<int64_t>("axis"), shape.size());
  std::optional<Dims> contents = axis == 0 ? context.contents(0) : std::nullopt;
  for (size_t i = 1; i < context.input_count(); ++i) {
    const Dims& part = context.shape(i);
    context.require_like_first(i);
    bool fits = part.size() == shape.size();
    for (size_t other = 0; fits && other < shape.size(); ++other) {
      fits = other == axis || may_equal(shape[other], part[other]);
      shape[other] = other != axis && part[other].is_number() ? part[other] : shape[other];
    }
    require(fits, "cannot join {} and {} along axis {}", context.shape(0), part, axis);
    shape[axis] = shape[axis] + part[axis];
    const std::optional<Dims> more = context.contents(i);
    if (contents && more && contents->size() + more->size() <= kMaxContents) {
      contents->append(*more);
    } else {
      contents.reset();
    }
  }
  context.output().shape = shape;
  context.output().contents = contents;
}

void list_concat(const KernelContext& context, CopyVisitor visit) {
  const Operand& output = context.output();
  const size_t axis = normalize_axis(context.attributes.get<int64_t>("axis"), output.shape.size());
  const Sizes strides = output.strides();
  int64_t position = 0;
  for (const Operand* part : context.inputs) {
    std::byte* target = output.at(position * strides[axis]);
    if (part->data != target) {  // Else the planner had the part's producer write it in place.
      visit({part->shape, {part->data, part->strides()}, {target, strides}});
    }
    position += part->shape[axis];
  }
}

Dims split_lengths(ShapeContext& context, Dim total) {
  const auto parts = static_cast<int64_t>(context.output_count());
  if (context.has(1)) {
    const std::optional<Dims> given = context.integers(1);
    return given ? *given : context.late_dims(parts);
  }
  Dims lengths(parts, ceil_div(total, parts));
  lengths.back() = total - lengths[0] * (parts - 1);
  return lengths;
}

void infer_split(ShapeContext& context) {
  Dims shape = context.shape(0);
  const size_t axis = normalize_axis(context.attributes.integer("axis", 0), shape.size());
  const Dim total = shape[axis];
  const Dims lengths = split_lengths(context, total);
  Dim sum = 0;
  bool valid = lengths.size() == context.output_count();
  for (size_t i = 0; valid && i < lengths.size(); ++i) {
    valid = may_be_at_least(lengths[i], 0);
    sum = sum + lengths[i];
    shape[axis] = lengths[i];
    context.output(i).shape = shape;
  }
  require(valid && may_equal(sum, total), "cannot split {} elements into {} parts of lengths {}",
          total, context.output_count(), lengths);
}

void list_split(const KernelContext& context, CopyVisitor visit) {
  const Operand& input = context.input(0);
  const size_t axis = normalize_axis(context.attributes.integer("axis", 0), input.shape.size());
  const Sizes strides = input.strides();
  int64_t position = 0;
  for (const Operand* part : context.outputs) {
    visit({part->shape,
           {input.at(position * strides[axis]), strides},
           {part->data, part->strides()}});
    position += part->shape[axis];
  }
}

void infer_expand(ShapeContext& context) {
  if (const std::optional<Dims> target = context.sizes(1)) {
    context.output().shape = broadcast_shapes(context.shape(0), *target);
  }
}

void list_expand(const KernelContext& context, CopyVisitor visit) {
  const Sizes& shape = context.output().shape;
  visit(gather_into_output(context, shape, context.input(0).broadcast_strides(shape.size())));
}

void infer_tile(ShapeContext& context) {
  Dims shape = context.shape(0);
  context.require_shape(1, {std::ssize(shape)});
  const std::optional<Dims> given = context.sizes(1);
  const Dims repeats = given ? *given : context.late_dims(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = shape[axis] * repeats[axis];
  }
  context.output().shape = shape;
}

void list_tile(const KernelContext& context, CopyVisitor visit) {
  const Operand& input = context.input(0);
  const Sizes own_strides = input.strides();
  Sizes shape;
  Sizes strides;
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    shape.append(std::array{context.output().shape[axis] / input.shape[axis], input.shape[axis]});
    strides.append(std::array{int64_t{0}, own_strides[axis]});
  }
  visit(gather_into_output(context, shape, strides));
}

int64_t block_size(const ShapeContext& context) {
  const int64_t block = context.attributes.get<int64_t>("blocksize");
  require(block > 0, "expected a positive blocksize, found {}", block);
  require(context.shape(0).size() == 4, "expected 4 axes, found {}", context.shape(0));
  return block;
}

Dim divide_exactly(Dim size, Dim divisor) {
  const Dim quotient = floor_div(size, divisor);
  require(may_equal(quotient * divisor, size), "expected a multiple of {}, found the size {}",
          divisor, size);
  return quotient;
}

void infer_depth_to_space(ShapeContext& context) {
  const Dim block = block_size(context);
  const Dims& x = context.shape(0);
  context.output().shape = {x[0], divide_exactly(x[1], block * block), x[2] * block, x[3] * block};
}

void list_depth_to_space(const KernelContext& context, CopyVisitor visit) {
  const int64_t block = context.attributes.get<int64_t>("blocksize");
  const Sizes& x = context.input(0).shape;
  const int64_t depth = context.output().shape[1];
  if (context.attributes.choice("mode", {"DCR", "CRD"}) == 0) {
    visit(transpose_into_output(context, {x[0], block, block, depth, x[2], x[3]},
                                {0, 3, 4, 1, 5, 2}));
  } else {
    visit(transpose_into_output(context, {x[0], depth, block, block, x[2], x[3]},
                                {0, 1, 4, 2, 5, 3}));
  }
}

void infer_space_to_depth(ShapeContext& context) {
  const Dim block = block_size(context);
  const Dims& x = context.shape(0);
  context.output().shape = {x[0], x[1] * block * block, divide_exactly(x[2], block),
                            divide_exactly(x[3], block)};
}

void list_space_to_depth(const KernelContext& context, CopyVisitor visit) {
  const int64_t block = context.attributes.get<int64_t>("blocksize");
  const Sizes& x = context.input(0).shape;
  visit(transpose_into_output(context, {x[0], x[1], x[2] / block, block, x[3] / block, block},
                              space_to_depth_order(context.attributes)));
}

/// What a Slice takes from one axis.
struct Cut {
  Dim first = 0;
  Dim count = 0;
  int64_t step = 1;
};

/// `start` and `end` must be numbers, or be known not to count from the end.
Cut cut_axis(Dim size, Dim start, Dim end, int64_t step) {
  require(step != 0, "a step cannot be 0");
  // Bounds and steps beyond any real size act alike, and these cannot overflow.
  constexpr int64_t kFar = int64_t{1} << 61;
  if (step == 1 && start == 0 && end.number() >= kFar) {
    return {0, size};
  }
  const auto position = [&](Dim bound, Dim low, Dim high) {
    if (bound.number() >= kFar) {
      return high;
    }
    return min(max(bound.number() < 0 ? max(bound, -kFar) + size : bound, low), high);
  };
  step = std::clamp(step, -kFar, kFar);
  const Dim high = step > 0 ? size : size - 1;
  const Dim first = position(start, 0, high);
  const Dim last = position(end, step > 0 ? 0 : -1, high);
  const Dim distance = step > 0 ? last - first : first - last;
  return {first, ceil_div(max(distance, 0), std::abs(step)), step};
}

void infer_slice(ShapeContext& context) {
  Dims shape = context.shape(0);
  const std::optional<Dims> starts = context.sizes(1);
  const std::optional<Dims> ends = context.sizes(2);
  const size_t count = starts ? starts->size() : 0;
  const std::optional<Sizes> given_axes = context.has(3) ? context.numbers(3) : all_axes(count);
  const std::optional<Sizes> steps = context.has(4) ? context.numbers(4) : Sizes(count, 1);
  if (!starts || !ends || !given_axes || !steps) {
    context.output().shape = context.late_dims(shape.size());
    return;
  }
  require(ends->size() == count && given_axes->size() == count && steps->size() == count,
          "expected {} ends, axes and steps, found {}, {} and {}", count, *ends, *given_axes,
          *steps);
  const Sizes axes = normalize_axes(*given_axes, shape.size());
  const auto is_plain = [](Dim bound) {
    return bound.is_number() || (bound.is_non_negative() && !bound.is_late());
  };
  Cut cut;
  for (size_t i = 0; i < count; ++i) {
    cut = is_plain((*starts)[i]) && is_plain((*ends)[i])
              ? cut_axis(shape[axes[i]], (*starts)[i], (*ends)[i], (*steps)[i])
              : Cut{0, context.late()};
    shape[axes[i]] = cut.count;
  }
  context.output().shape = shape;
  const std::optional<Dims> contents = context.contents(0);
  if (contents && shape.size() == 1 && count == 1 && all_numbers({cut.first, cut.count})) {
    Dims& taken = context.output().contents.emplace();
    for (int64_t i = 0; i < cut.count.number(); ++i) {
      taken.push_back((*contents)[cut.first.number() + i * cut.step]);
    }
  }
}

void list_slice(const KernelContext& context, CopyVisitor visit) {
  const Operand& input = context.input(0);
  const Sizes starts = context.values<int64_t>(1);
  const Sizes ends = context.values<int64_t>(2);
  const Sizes axes = context.has(3) ? context.values<int64_t>(3) : all_axes(starts.size());
  const Sizes steps = context.has(4) ? context.values<int64_t>(4) : Sizes(starts.size(), 1);
  Sizes strides = input.strides();
  int64_t offset = 0;
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = normalize_axis(axes[i], input.shape.size());
    const Cut cut = cut_axis(input.shape[axis], starts[i], ends[i], steps[i]);
    offset += cut.first.number() * strides[axis];
    strides[axis] *= cut.count == 1 ? 1 : cut.step;
  }
  visit(gather_into_output(context, context.output().shape, strides, offset));
}

void infer_part(ShapeContext& context) {
  Dims shape = context.shape(0);
  const size_t axis = normalize_axis(context.attributes.get<int64_t>("axis"), shape.size());
  const int64_t first = context.attributes.get<int64_t>("first");
  const int64_t count = context.attributes.get<int64_t>("count");
  require(product(shape.slice(0, axis)) == 1 && may_be_at_least(shape[axis], first + count),
          "{} positions from {} on along axis {} are no part of {}", count, first, axis, shape);
  shape[axis] = count;
  context.output().shape = shape;
}

constexpr auto kOps = std::to_array<OpDef>({
    {"Concat", {1, kAnyCount}, infer_concat, run_copies<list_concat>, kAnyElements},
    {"DepthToSpace", {1, 1}, infer_depth_to_space, run_copies<list_depth_to_space>, kAnyElements},
    {"Expand", {2, 2}, infer_expand, run_copies<list_expand>, kAnyElements, 1},
    {"Slice", {3, 5}, infer_slice, run_copies<list_slice>, kAnyElements, 1},
    {"SpaceToDepth", {1, 1}, infer_space_to_depth, run_copies<list_space_to_depth>, kAnyElements},
    {"Split", {1, 2, kAnyCount}, infer_split, run_copies<list_split>, kAnyElements, 1},
    {"Tile", {2, 2}, infer_tile, run_copies<list_tile>, kAnyElements, 1},
    {"Transpose", {1, 1}, infer_transpose, run_copies<list_transpose>, kAnyRank | kAnyElements},
    {kCopyOp, {1, 1}, infer_copy, run_copy, kAnyRank | kExactTypes | kAnyElements | kPacked},
    {kFetchOp, {1, 1}, infer_copy, nullptr, kView | kAnyRank | kAnyElements | kPacked},
    {kPartOp, {1, 1}, infer_part, nullptr, kView | kAnyElements},
    {kTransferOp, {1, 1}, infer_copy, nullptr, kAnyRank | kExactTypes | kAnyElements | kPacked},
});

}  // namespace

Sizes space_to_depth_order(const Attributes& attributes) {
  return attributes.choice("mode", {"DCR", "CRD"}) == 0 ? Sizes{0, 3, 5, 1, 2, 4}
                                                        : Sizes{0, 1, 3, 5, 2, 4};
}

Sizes permutation(const Attributes& attributes, size_t rank) {
  if (!attributes.has("perm")) {
    Sizes reversed = all_axes(rank);
    std::reverse(reversed.begin(), reversed.end());
    return reversed;
  }
  const std::span<const int64_t> order = attributes.integers("perm");
  require(order.size() == rank, "expected an input of {} axes, found {}", order.size(), rank);
  return normalize_axes(order, rank);
}

int64_t part_offset(const Attributes& attributes, const Operand& input) {
  const int64_t stride = input.strides()[attributes.get<int64_t>("axis")];
  return bytes_of(input.dtype, attributes.get<int64_t>("first") * stride);
}

CopyLister find_copy_lister(std::string_view op) {
  using Row = std::pair<std::string_view, CopyLister>;
  constexpr auto kListers = std::to_array<Row>({
      {"Concat", list_concat},
      {"DepthToSpace", list_depth_to_space},
      {"Expand", list_expand},
      {"Slice", list_slice},
      {"SpaceToDepth", list_space_to_depth},
      {"Split", list_split},
      {"Tile", list_tile},
      {"Transpose", list_transpose},
  });
  const auto found = std::ranges::find(kListers, op, &Row::first);
  return found == kListers.end() ? nullptr : found->second;
}

std::span<const OpDef> movement_ops() { return kOps; }

}  // namespace tiercel
