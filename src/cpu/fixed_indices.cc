// Gather and ScatterND with constant indices that are regular enough to be strided copies. That is
// how exporters write unfolding, and reading and updating part of a state.
#include <algorithm>
#include <optional>

#include "cpu/kernels.h"
#include "cpu/listed_copies.h"
#include "ops/indexing.h"
#include "ops/shape_context.h"

namespace tiercel {
namespace {

/// Keeps the arithmetic on a grid far from overflow.
constexpr int64_t kLargestIndex = int64_t{1} << 31;

/// An array of numbers that change by a fixed step along each of its axes.
struct Grid {
  Sizes shape;
  int64_t first;
  Sizes steps = {};
};

/// `numbers` are not empty, and none is beyond kLargestIndex.
std::optional<Grid> find_grid(const Integers& numbers, const Sizes& shape) {
  Grid grid{shape, numbers[0]};
  const Sizes strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t stride = strides[axis];
    const int64_t step = shape[axis] > 1 ? numbers[stride] - numbers[0] : 0;
    // The axes after this one are checked for its first position, and carry over from there.
    for (int64_t i = stride; i < stride * shape[axis]; ++i) {
      if (numbers[i] != numbers[i - stride] + step) {
        return std::nullopt;
      }
    }
    grid.steps.push_back(step);
  }
  return grid;
}

Sizes times(Sizes items, int64_t factor) {
  std::ranges::transform(items, items.begin(), [&](int64_t item) { return item * factor; });
  return items;
}

class GridGather final : public ListedCopies {
 public:
  GridGather(Grid indices, Range bounds) : indices_(std::move(indices)), bounds_(bounds) {}

  std::string_view name() const override { return "strided_gather"; }
  KernelTraits traits() const override {
    return {.packed_inputs = 1U << 1, .pitched_inputs = 1, .pitched_output = true};
  }

 private:
  void list(const KernelContext& context, CopyVisitor visit) const override {
    const Operand& data = context.input(0);
    const Operand& output = context.output();
    const size_t axis = normalize_axis(context.attributes.integer("axis", 0), data.shape.size());
    const int64_t first = normalize_index(indices_.first, data.shape[axis]);
    normalize_index(bounds_.begin, data.shape[axis]);
    normalize_index(bounds_.end - 1, data.shape[axis]);
    const Sizes own = data.strides();
    Sizes strides = Sizes::from(own.slice(0, axis));
    strides.append(times(indices_.steps, own[axis]));
    strides.append(own.slice(axis + 1, own.size()));
    visit({output.shape, {data.at(first * own[axis]), strides}, {output.data, output.strides()}});
  }

  Grid indices_;
  Range bounds_;
};

/// Copies the data, unless the output has taken its place, and then the updates over it.
class GridScatter final : public ListedCopies {
 public:
  explicit GridScatter(Grid slices) : slices_(std::move(slices)) {}

  std::string_view name() const override { return "strided_scatter"; }
  KernelTraits traits() const override {
    return {.packed_inputs = 1U << 1, .overwritable_inputs = 1};
  }

 private:
  void list(const KernelContext& context, CopyVisitor visit) const override {
    const Operand& output = context.output();
    const Operand& updates = context.input(2);
    visit({{output.size()}, {context.input(0).data, {1}}, {output.data, {1}}});
    const int64_t slice_size = updates.size() / element_count(slices_.shape);
    Sizes shape = slices_.shape;
    shape.push_back(slice_size);
    Sizes strides = times(slices_.steps, slice_size);
    strides.push_back(1);
    visit({shape,
           {updates.data, dense_strides(shape)},
           {output.at(slices_.first * slice_size), strides}});
  }

  Grid slices_;
};

std::unique_ptr<Kernel> make_gather(const Tensor& indices) {
  const Integers numbers = to_vector<int64_t>(indices);
  const auto [least, most] = std::ranges::minmax(numbers);
  // Those that count from the end are a grid only among themselves.
  if ((least < 0) != (most < 0) || least < -kLargestIndex || most > kLargestIndex) {
    return nullptr;
  }
  const std::optional<Grid> grid = find_grid(numbers, Sizes::from(indices.shape()));
  return grid ? std::make_unique<GridGather>(*grid, Range{least, most + 1}) : nullptr;
}

/// The slice that each tuple names. Empty unless all are known to be in range.
Integers find_slices(const Tensor& indices, const Dims& data) {
  const Dims sizes = Dims::from(data.slice(0, indices.shape().back()));
  if (!all_numbers(sizes) || product(sizes).number() > kLargestIndex) {
    return {};
  }
  const Integers numbers = to_vector<int64_t>(indices);
  Integers slices(numbers.size() / sizes.size());
  auto number = numbers.begin();
  for (int64_t& slice : slices) {
    for (const Dim dim : sizes) {
      const int64_t index = *number++;
      if (index < -dim.number() || index >= dim.number()) {
        return {};
      }
      slice = slice * dim.number() + normalize_index(index, dim.number());
    }
  }
  return slices;
}

std::unique_ptr<Kernel> make_scatter(const Tensor& indices, const Dims& data) {
  const Integers slices = find_slices(indices, data);
  // Rising slices are distinct, and give strides that do not grow.
  if (slices.empty() || std::ranges::adjacent_find(slices, std::greater_equal()) != slices.end()) {
    return nullptr;
  }
  Sizes shape = Sizes::from(indices.shape());
  shape.pop_back();
  const std::optional<Grid> grid = find_grid(slices, shape);
  return grid ? std::make_unique<GridScatter>(*grid) : nullptr;
}

}  // namespace

std::unique_ptr<Kernel> make_fixed_indexing(const KernelRequest& request) {
  const Node& node = request.node;
  const Tensor* indices = request.graph.constant(node.input(1));
  if (indices == nullptr || indices->size() == 0) {
    return nullptr;
  }
  if (node.op == "Gather") {
    return make_gather(*indices);
  }
  const bool replaces =
      node.op == "ScatterND" && node.attributes.text("reduction", "none") == "none";
  const std::optional<Dims>& data = request.graph.type(node.outputs[0]).shape;
  return replaces && data ? make_scatter(*indices, *data) : nullptr;
}

}  // namespace tiercel
