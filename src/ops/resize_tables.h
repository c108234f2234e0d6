// Which positions of its input a Resize reads along each axis, for any device to follow.
#pragma once

#include <span>

#include "ops/kernel.h"
#include "ops/resize_shape.h"

namespace tiercel::resize {

struct Tap {
  int64_t position;  ///< Negative for an output outside the region.
  double weight;
};

/// How positions of the output map to the input along one axis.
struct AxisMapping {
  int64_t source_length = 0;
  int64_t target_length = 0;
  Scale scale;
  double region_begin = 0;
  double region_end = 1;

  double coordinate(Mapping mapping, int64_t position) const;
};

/// Of the inputs it reads only the parameters. The context must outlive it, and tables lie in its
/// scratch memory.
class Resampling {
 public:
  explicit Resampling(const KernelContext& context);

  const Settings& settings() const { return settings_; }

  /// The axes that change, in order.
  Sizes axes() const;

  /// For each position of the output, that of the input, or -1 for `outside_element`.
  std::span<const int64_t> nearest(size_t axis) const;
  DoubleWord outside_element() const;

  /// The same even number of taps for each position of the output.
  std::span<const Tap> taps(size_t axis) const;

 private:
  const KernelContext& context_;
  Settings settings_;
  SmallVector<AxisMapping> mappings_;
};

}  // namespace tiercel::resize
