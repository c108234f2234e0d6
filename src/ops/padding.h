// Where a Pad takes each position of its output from, for any device to follow.
#pragma once

#include <span>

#include "ops/kernel.h"

namespace tiercel {

/// Of the inputs it reads only the parameters. The context must outlive it.
class Padding {
 public:
  explicit Padding(const KernelContext& context);

  /// The axes that have pads.
  const Sizes& axes() const { return axes_; }

  /// For each position of the output, that of the input, or -1 for `fill`. In scratch memory.
  std::span<const int64_t> positions(size_t axis) const;

  /// An element, or null for zero.
  const void* fill() const;

 private:
  const KernelContext& context_;
  Sizes before_;
  Sizes after_;
  Sizes axes_;
};

}  // namespace tiercel
