// Where the tiles of a Winograd convolution lie in the picture, how they are shared out, and how
// their coefficients are laid out in memory.
#pragma once

#include <vector>

#include "cpu/pixel_line.h"
#include "cpu/winograd/method.h"

namespace tiercel {

/// A dilated convolution is a plain one on each of several interleaved pictures, its phases.
struct TiledAxis {
  TiledAxis() = default;
  TiledAxis(const WinogradAxis& method, const WindowAxis& axis);

  PixelLine inputs(int64_t phase, int64_t tile) const {
    return {input.at(tile * input_step) + phase, input.step, input.length};
  }

  PixelLine outputs(int64_t phase, int64_t tile) const {
    return {output.at(tile * output_step) + phase, output.step, output.length};
  }

  PixelLine input{};
  PixelLine output{};
  int64_t input_step = 0;
  int64_t output_step = 0;
  int64_t phases = 0;
  int64_t tiles = 0;  ///< In one phase.
};

/// [coefficient of the row][tile][channel of the cell]
struct CoefficientLayout {
  int64_t tile_stride = 0;
  int64_t stride = 0;
};

/// Tiles go through all stages in blocks. A block is cut into strips, one for each row of tiles.
/// Between the transforms down and across, the strips lie in `planes`:
/// [coefficient of the column][row of the cell][strip][pixel][channel].
struct WinogradPlan {
  void update(const WinogradMethod& method, const Window& window, int64_t lanes, int threads);

  Range block(int64_t index) const;

  TiledAxis y;
  TiledAxis x;
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  int64_t tiles = 0;
  int64_t blocks = 0;
  /// Whether the threads work on each block together, for want of enough blocks.
  bool shares_blocks = false;
  /// The most in one strip.
  int64_t strip_tiles = 0;
  /// From one row of the cell to the next.
  int64_t input_plane = 0;
  int64_t output_plane = 0;
  /// From one coefficient to the next. Outputs take the place of the inputs that they come from.
  int64_t planes_stride = 0;
  CoefficientLayout inputs;
  CoefficientLayout products;
  /// A strip's row of padding, and one of the bias.
  std::vector<float> zeros;
  std::vector<float> bias;
};

}  // namespace tiercel
