// Folds axes of a dense array into totals, on threads. The order of operations follows from the
// shape alone, so the totals have the same bits for any number of threads.
#pragma once

#include <cstdint>
#include <type_traits>

#include "ops/kernel.h"

namespace tiercel {

enum class Fold { kSum, kSumOfMagnitudes, kSumOfSquares, kProduct, kMax, kMin, kLogSumExp };

/// The type in which totals of the compute type T are kept.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

struct FoldInput {
  DType dtype;  ///< A compute type; a float for kLogSumExp.
  const void* values;
  Sizes shape;  ///< Must not be empty of elements.
};

/// The shape with neighbouring axes merged, so that folded ones stand at the odd places.
Sizes alternating_shape(const Sizes& shape, const Sizes& axes);

size_t longest_folded_axis(const Sizes& alternating);

/// Writes one `Total` for each position along the axes that are not among `axes`.
void fold_axes(KernelContext& context, Fold fold, const FoldInput& input, const Sizes& axes,
               void* totals);

}  // namespace tiercel
