// DeformConv is the product of its weights and columns of samples, which both its kernels take from
// here.
#pragma once

#include <cstdint>

#include "ops/vision/sampler.h"
#include "ops/window.h"

namespace tiercel {

/// The first two inputs are as for Conv.
enum DeformInput : size_t { kDeformOffsets = 2, kDeformBias, kDeformMask };

/// A part of the matrix that has a row for each input channel and tap, and a column for each output
/// pixel.
struct ColumnBlock {
  int64_t item;
  Range channels;
  Range pixels;
  /// From one row to the next, in elements.
  int64_t stride;
};

/// For float and double.
template <class T>
class DeformedColumns {
 public:
  explicit DeformedColumns(const KernelContext& context);

  void write(const ColumnBlock& block, Sampler<T>& sampler, T* target) const;

 private:
  /// `line` counts the taps of all items and offset groups.
  void add_samples(int64_t line, Range pixels, Sampler<T>& sampler) const;

  WindowAxes axes_;
  int64_t channels_;
  int64_t offset_groups_;
  int64_t plane_ = 1;
  int64_t taps_ = 1;
  int64_t pixels_ = 1;
  const T* image_;
  const T* offsets_;
  const T* mask_;
};

}  // namespace tiercel
