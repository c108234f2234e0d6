// Finds where a Session's results depart from those of the portable kernels, or turn into NaN.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tiercel/export.h"
#include "tiercel/model.h"
#include "tiercel/session.h"

namespace tiercel {

struct DiffOptions {
  /// The largest error allowed, as a share of the largest finite magnitude in the portable value.
  /// By default 1e-3, and 1e-2 for a model that computes floats of 16 bits or fewer, or in TF32.
  std::optional<double> tolerance = {};
  /// About how many bytes of intermediate values to hold at once. Fewer take more runs.
  size_t memory = size_t{512} << 20U;
  RunOptions run = {};
};

/// What is remarkable about one value.
struct ValueFinding {
  std::string name;
  /// How many elements are wrong, or are NaN or infinite where that is what was looked for.
  int64_t count = 0;
  /// The largest error, measured as the tolerance is. It is infinite if the two sides disagree on a
  /// NaN, an infinity, a string or a shape.
  double error = 0;
  /// Of the worst element, or the first of those looked for.
  std::vector<int64_t> position = {};
  /// All of this for people, with the element on either side.
  std::string text = {};
};

struct NodeFinding {
  NodeInfo node;
  /// The nodes that run as one, in order and `node` among them. Empty if it runs alone.
  std::vector<NodeInfo> fused;
  /// The output of `node` that shows it.
  ValueFinding value;
};

enum class DiffVerdict {
  kAgree,
  /// Given the same inputs, a node's results differ.
  kNodeDiverges,
  /// No node does that, but small differences grow until the outputs differ.
  kErrorGrows,
  /// As above, but it starts where a number is quantised to the neighbouring step. Both are right.
  kQuantizationDrifts,
  /// The outputs differ, but not once intermediate values are asked for.
  kOnlyUnobserved,
};

/// "agree", "node_diverges".
TIERCEL_API std::string_view to_string(DiffVerdict verdict);

struct DiffReport {
  DiffVerdict verdict = DiffVerdict::kAgree;
  /// The first node past the tolerance.
  std::optional<NodeFinding> divergence;
  /// The first nodes with such a result, on either side or on both.
  std::optional<NodeFinding> first_nan;
  std::optional<NodeFinding> first_infinity;
  /// The model's outputs, from runs in which nothing else is asked for.
  std::vector<ValueFinding> outputs;
  /// Whether an output holds a NaN or an infinity, on either side.
  bool has_non_finite_output = false;
  double tolerance = 0;
  /// How many nodes, or fused groups of them, were compared.
  int64_t compared = 0;

  bool agrees() const {
    return verdict == DiffVerdict::kAgree || verdict == DiffVerdict::kQuantizationDrifts;
  }
};

/// Compares the model as `session` runs it, fusions included, with unoptimised portable kernels on
/// the CPU. Random operators draw the same numbers on both sides. It takes at least two runs of the
/// portable kernels, which are slow.
TIERCEL_API DiffReport diff(const Session& session, const std::vector<NamedValue>& inputs,
                            const DiffOptions& options = {});

}  // namespace tiercel
