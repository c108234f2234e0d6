// What a program may take for granted about its inputs' sizes, because each run checks it first.
//
// Exporters take a size from whichever input has it, and a Reshape gives a size of 0 a meaning of
// its own. Rewrites that hold for all sizes then cannot see that two shapes are the same.
#pragma once

#include <vector>

#include "base/function_ref.h"
#include "ir/graph.h"

namespace tiercel {

/// The flag of a Reshape that changes no size, and only gives the sizes simpler expressions.
inline constexpr std::string_view kKeepsShape = "tiercel.keeps_shape";

struct SizeAssumptions {
  struct Axis {
    size_t input;
    size_t axis;
  };

  /// An axis that has each symbol, by the index of the symbol's expression.
  std::vector<Axis> symbols;
  std::vector<std::pair<Axis, Axis>> equal;
  /// Short sums and products, which must be greater than 0.
  std::vector<Dim> positive;

  bool empty() const { return equal.empty() && positive.empty(); }
  /// It does not allocate.
  bool hold(FunctionRef<int64_t(Axis)> size_of) const;
};

/// Rewrites a graph for the usual runs, in which sizes that have one name in several inputs are
/// equal, a Reshape's target has no size of 0, and a Slice of a table stays within it. Each such
/// assumption is added to `made` before the graph relies on it.
void assume_usual_sizes(Graph& graph, SizeAssumptions& made);

/// Calls `build` with assumptions to make. The model may work only for sizes that differ although
/// it names them alike, so if that fails after making some, it is called again with null.
template <class Build>
auto assuming_if_possible(const Build& build) {
  SizeAssumptions assumptions;
  try {
    return build(&assumptions);
  } catch (const Error&) {
    if (assumptions.empty()) {
      throw;
    }
  }
  return build(nullptr);
}

}  // namespace tiercel
