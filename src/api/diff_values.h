// Judging one value from the fast path against its twin from the portable kernels.
#pragma once

#include <optional>
#include <string>

#include "tiercel/diff.h"

namespace tiercel {

struct ValuePair {
  std::string name;
  Value fast;
  Value portable;
};

struct Allowance {
  /// For floats, as in DiffOptions.
  double tolerance;
  /// By how much integers may differ.
  double steps = 0;
};

enum class Oddity { kNan, kInfinity };

/// Whether the type is a real floating-point type of any width.
bool is_any_float(DType dtype);

/// The finding's `count` is 0 if the two agree.
ValueFinding compare_values(const ValuePair& pair, const Allowance& allowance);

/// Either side may hold nothing.
std::optional<ValueFinding> find_oddity(const ValuePair& pair, Oddity oddity);

}  // namespace tiercel
