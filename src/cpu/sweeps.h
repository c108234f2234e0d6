// An elementwise node, or a chain of them, as a list of microkernel calls on one block.
#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "microkernels/microkernels.h"

namespace tiercel {

/// What a sweep reads.
struct Source {
  enum class Kind { kNumber, kArray, kResult };

  Kind kind = Kind::kNumber;
  /// Among the list's arrays, or its sweeps.
  int index = 0;
  float number = 0;

  bool is_result_of(size_t sweep) const {
    return kind == Kind::kResult && static_cast<size_t>(index) == sweep;
  }
};

/// One vector loop over a block.
struct Sweep {
  std::variant<Activation, UnaryKind, BinaryKind> function;
  std::array<Source, 3> sources;
  /// Of the result of a BinaryKind.
  Activation clamp = {};
  /// Which of the thread's buffers gets the result. The last sweep writes the output instead.
  int buffer = 0;
};

struct SweepList {
  static constexpr size_t kMaxArrays = 6;

  /// The node's inputs that are not constants of one element.
  std::vector<size_t> arrays;
  std::vector<Sweep> sweeps;
  int buffers = 0;
};

/// Nothing unless every link is float32 and has a microkernel.
std::optional<SweepList> find_sweeps(const Graph& graph, const Node& node);

}  // namespace tiercel
