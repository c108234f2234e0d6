// How If and Loop nodes are laid out. The executor implements both.
//
// If:   inputs (condition, captures of the first branch, captures of the second).
// Loop: inputs (trip count, condition, carried..., captures...), outputs (carried..., stacked...).
//       Its body takes (iteration, condition, carried..., captures...) and gives
//       (condition, carried..., stacked...). Import fills in a trip count or condition left out.
#pragma once

#include <cstddef>
#include <string_view>

namespace tiercel {

/// The attribute of a Loop that counts its carried values.
inline constexpr std::string_view kCarriedCount = "tiercel.carried";

/// The flag of a Loop that was given a trip count but no condition, and so runs that many times.
inline constexpr std::string_view kIgnoresCondition = "tiercel.ignores_condition";

/// Stands in a subgraph for a node whose shape rule failed, and fails with the attribute `message`
/// if it is ever run. Its outputs have the element types in the attribute `dtypes`.
inline constexpr std::string_view kFailOp = "tiercel.Fail";

/// Where carried values start among the inputs of a Loop and of its body.
inline constexpr size_t kFirstCarried = 2;

}  // namespace tiercel
