#include "passes/rearrangement.h"

#include <algorithm>

#include "ops/movement.h"
#include "ops/shape_context.h"
#include "passes/views.h"

namespace tiercel {
namespace {

Dims permuted(const Dims& shape, const Sizes& order) {
  Dims result;
  for (const int64_t axis : order) {
    result.push_back(shape[axis]);
  }
  return result;
}

/// Drops axes of size 1, and joins those that stay neighbours. Free sizes are joined only on
/// request, since their products are hard to take apart again.
Rearrangement coalesced(const Rearrangement& given, bool joins_free_sizes) {
  Sizes order;
  for (const int64_t axis : given.order) {
    if (given.shape[axis] != 1) {
      order.push_back(axis);
    }
  }
  Rearrangement result;
  Sizes numbers(given.shape.size(), -1);
  const int64_t* previous = nullptr;
  for (int64_t axis = 0; axis < std::ssize(given.shape); ++axis) {
    const int64_t* place = std::find(order.begin(), order.end(), axis);
    if (place == order.end()) {
      continue;
    }
    const Dim size = given.shape[axis];
    if (previous != nullptr && place == previous + 1 &&
        (joins_free_sizes || all_numbers({result.shape.back(), size}))) {
      result.shape.back() = result.shape.back() * size;
    } else {
      numbers[axis] = std::ssize(result.shape);
      result.shape.push_back(size);
    }
    previous = place;
  }
  for (const int64_t axis : order) {
    if (numbers[axis] >= 0) {
      result.order.push_back(numbers[axis]);
    }
  }
  return result;
}

/// A factor that two shapes have in common, and the axis of each that it is part of.
struct Factor {
  Dim size;
  std::array<int64_t, 2> axes;
};

using Factors = SmallVector<Factor>;

/// Takes the first of the sizes `own` out of `size`, if it is a factor. Of a free size it is one if
/// some of the first sizes multiply to that.
std::optional<Dim> without_factor(Dim size, std::span<const Dim> own) {
  if (size.is_number() && own[0].is_number()) {
    const bool divides = own[0].number() > 0 && size.number() % own[0].number() == 0;
    return divides ? std::optional<Dim>(size.number() / own[0].number()) : std::nullopt;
  }
  for (size_t count = 1; count <= own.size(); ++count) {
    if (product(own.first(count)) == size) {
      return product(own.subspan(1, count - 1));
    }
  }
  return std::nullopt;
}

/// The axes into which both shapes can be cut.
std::optional<Factors> common_factors(std::array<Dims, 2> shapes) {
  Factors factors;
  std::array<int64_t, 2> at{};
  while (true) {
    size_t ended = 0;
    for (size_t side = 0; side < 2; ++side) {
      while (at[side] < std::ssize(shapes[side]) && shapes[side][at[side]] == 1) {
        ++at[side];
      }
      ended += at[side] == std::ssize(shapes[side]) ? 1 : 0;
    }
    if (ended > 0) {
      return ended == 2 ? std::optional(factors) : std::nullopt;
    }
    const auto rest_beside = [&](size_t side) {
      return without_factor(shapes[1 - side][at[1 - side]],
                            shapes[side].slice(at[side], shapes[side].size()));
    };
    const size_t side = rest_beside(0) ? 0 : 1;
    const std::optional<Dim> rest = rest_beside(side);
    if (!rest) {
      return std::nullopt;
    }
    factors.push_back({std::exchange(shapes[side][at[side]], 1), at});
    shapes[1 - side][at[1 - side]] = *rest;
  }
}

}  // namespace

std::optional<Rearrangement> Rearrangement::of(const Graph& graph, const Node& node) {
  const bool is_one =
      node.op == "Transpose" || node.op == "DepthToSpace" || node.op == "SpaceToDepth";
  if (!is_one || !graph.type(node.inputs[0]).is_early() ||
      !graph.type(node.outputs[0]).is_early()) {
    return std::nullopt;
  }
  const Dims& x = *graph.type(node.inputs[0]).shape;
  const Dims& y = *graph.type(node.outputs[0]).shape;
  if (std::ranges::count(x, Dim(0)) > 0) {
    return std::nullopt;
  }
  if (node.op == "Transpose") {
    return Rearrangement{x, permutation(node.attributes, x.size())};
  }
  const Dim block = node.attributes.get<int64_t>("blocksize");
  Rearrangement result;
  if (node.op == "SpaceToDepth") {
    result = {{x[0], x[1], y[2], block, y[3], block}, space_to_depth_order(node.attributes)};
  } else if (node.attributes.choice("mode", {"DCR", "CRD"}) == 0) {
    result = {{x[0], block, block, y[1], x[2], x[3]}, {0, 3, 4, 1, 5, 2}};
  } else {
    result = {{x[0], y[1], block, block, x[2], x[3]}, {0, 1, 4, 2, 5, 3}};
  }
  return are_equally_large(x, result.shape) ? std::optional(result) : std::nullopt;
}

std::optional<Rearrangement> Rearrangement::then(const Rearrangement& next) const {
  const Rearrangement first = coalesced(*this, false);
  const Rearrangement second = coalesced(next, false);
  const std::optional<Factors> factors =
      common_factors({permuted(first.shape, first.order), second.shape});
  if (!factors || factors->size() > kMaxRank) {
    return std::nullopt;
  }
  Rearrangement both;
  Sizes places(factors->size());
  for (int64_t axis = 0; axis < std::ssize(first.shape); ++axis) {
    for (size_t i = 0; i < factors->size(); ++i) {
      if (first.order[(*factors)[i].axes[0]] == axis) {
        places[i] = std::ssize(both.shape);
        both.shape.push_back((*factors)[i].size);
      }
    }
  }
  for (const int64_t axis : second.order) {
    for (size_t i = 0; i < factors->size(); ++i) {
      if ((*factors)[i].axes[1] == axis) {
        both.order.push_back(places[i]);
      }
    }
  }
  return coalesced(both, false);
}

bool Rearrangement::moves_elements() const { return coalesced(*this, true).shape.size() > 1; }

ValueId Rearrangement::apply(Builder& builder, ValueId input, const Dims& result_shape) const {
  if (moves_elements()) {
    input =
        builder.add("Transpose", {reshape_to(builder, input, shape)}, {{"perm", to_shape(order)}});
  }
  return reshape_to(builder, input, result_shape);
}

bool are_equally_large(const Dims& first, const Dims& second) {
  return product(first) == product(second) || common_factors({first, second});
}

}  // namespace tiercel
