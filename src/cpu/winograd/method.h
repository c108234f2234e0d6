// How a convolution is cast for Winograd's method. That needs a stride of 1, few taps and channels
// enough to fill vectors, and any convolution has them once neighbouring pixels are taken together
// as the channels of one cell. A 7x7 kernel with stride 2 is a 4x4 one that reads cells of 2x2; a
// transposed convolution writes such cells; and one with three output channels may do both.
#pragma once

#include <optional>

#include "cpu/conv_kernel.h"
#include "microkernels/winograd.h"

namespace tiercel {

struct WinogradAxis {
  WindowKind kind;
  int64_t kernel;
  int64_t stride;
  /// The pixels in a cell.
  int64_t input_cell;
  int64_t output_cell;
  /// Of the convolution between cells.
  int64_t taps;
  const WinogradTransform* transform;

  int64_t size() const { return transform->size; }
  /// The cells in a tile.
  int64_t outputs() const { return size() - taps + 1; }
  /// The pixels from one tile to the next.
  int64_t input_step() const { return outputs() * input_cell; }
  int64_t output_step() const { return outputs() * output_cell; }
  /// The input pixels that a tile shares with the next.
  int64_t overlap() const { return (taps - 1) * input_cell; }

  /// The model's tap that joins these pixels of two cells `tap` apart. It may be beyond the kernel.
  int64_t model_tap(int64_t tap, int64_t input_pixel, int64_t output_pixel) const {
    const int64_t input = tap * input_cell + input_pixel;
    return kind == WindowKind::kForward ? input - output_pixel * stride
                                        : output_pixel - (input - overlap()) * stride;
  }
};

struct WinogradMethod {
  WinogradAxis y;
  WinogradAxis x;
  /// The channels of a cell, by row, column and channel of its pixels.
  int64_t depth;
  int64_t columns;  ///< Padded to whole vectors.

  int64_t coefficients() const { return y.size() * x.size(); }
  int64_t weight_count() const { return coefficients() * depth * columns; }
};

/// The fastest that is accurate enough, unless the plain convolution is likely to be as fast.
std::optional<WinogradMethod> choose_winograd_method(const KernelRequest& request,
                                                     const Filter& filter);

/// Writes the weights of each coefficient's WinogradProduct, one after another.
void transform_filter(const WinogradKernels& kernels, const WinogradMethod& method,
                      const Filter& filter, float* packed);

}  // namespace tiercel
