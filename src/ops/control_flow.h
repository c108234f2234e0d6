// How If and Loop nodes are laid out. The executor implements both.
//
// If:   inputs (condition, captures of the first branch, captures of the second).
// Loop: inputs (trip count, condition, carried..., captures...), outputs (carried..., stacked...).
//       Its body takes (iteration, condition, carried..., captures...) and gives
//       (condition, carried..., stacked...). Import fills in a trip count or condition left out.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "ir/attributes.h"

namespace tiercel {

/// The attribute of a Loop that counts its carried values.
inline constexpr std::string_view kCarriedCount = "tiercel.carried";

/// The flag of a Loop that was given a trip count but no condition, and so runs that many times.
inline constexpr std::string_view kIgnoresCondition = "tiercel.ignores_condition";

/// A list with a flag for each carried value, set if the body hands it on as it is. The body gives
/// a scalar in place of such a value, so that no iteration has to copy it.
inline constexpr std::string_view kUnchanged = "tiercel.unchanged";

/// The list that holds the shape which the body declares for stacked output `index`, with 0 for
/// sizes that it leaves open. It may be left out, and counts only if there is no iteration.
/// The name is short enough that making it allocates nothing.
inline std::string declared_shape_name(size_t index) {
  return "tiercel.shape" + std::to_string(index);
}

/// Lists with an entry for each stacked output: the axis that the iterations become, and whether
/// the last comes first. Both may be left out for zeros.
inline constexpr std::string_view kStackAxes = "tiercel.stack_axes";
inline constexpr std::string_view kStackReversed = "tiercel.stack_reversed";

/// The flag of a Loop whose stacked outputs are sequences.
inline constexpr std::string_view kStacksSequences = "tiercel.stacks_sequences";

struct Stacking {
  /// Of stacked output `index`.
  static Stacking of(const Attributes& attributes, size_t index);

  int64_t axis = 0;
  bool reversed = false;
  bool as_sequence = false;
};

/// `items` with `item` put in at `axis`.
template <class T>
SmallVector<T> with_axis(const SmallVector<T>& items, size_t axis, T item) {
  auto result = SmallVector<T>::from(items.slice(0, axis));
  result.push_back(item);
  result.append(items.slice(axis, items.size()));
  return result;
}

/// Gives the length that all its inputs must share: a sequence's, or a tensor's along its entry of
/// the attribute `axes`.
inline constexpr std::string_view kLengthOp = "tiercel.Length";

/// Stands in a subgraph for a node whose shape rule failed, and fails with the attribute `message`
/// if it is ever run. Its outputs have the element types in the attribute `dtypes`.
inline constexpr std::string_view kFailOp = "tiercel.Fail";

/// Where carried values start among the inputs of a Loop and of its body.
inline constexpr size_t kFirstCarried = 2;

}  // namespace tiercel
