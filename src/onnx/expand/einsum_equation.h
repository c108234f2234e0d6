// Reads the equation of an Einsum.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tensor/sizes.h"

namespace tiercel {

/// Names of axes. A letter is its own code, and the axes of the ellipsis count up from 0.
using Labels = Sizes;

/// What the equation says of one tensor.
struct Subscripts {
  Labels letters;
  /// How many letters come before the ellipsis, if there is one.
  std::optional<int64_t> ellipsis;

  /// The labels if the ellipsis stands for the last `count` of `total` broadcast axes.
  Labels with_ellipsis(int64_t count, int64_t total) const;
};

struct Equation {
  std::vector<Subscripts> inputs;
  Subscripts output;
};

/// Works out the output where the text leaves it implicit.
Equation parse_equation(std::string_view text);

}  // namespace tiercel
