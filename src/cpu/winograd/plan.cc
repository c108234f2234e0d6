#include "cpu/winograd/plan.h"

#include "base/processor.h"

namespace tiercel {
namespace {

/// Blocks are cut at multiples of the rows that a product takes at once.
constexpr int64_t kTileGroup = 6;

/// An odd number of cache lines, which puts rows that are used together in different cache sets.
int64_t odd_lines(int64_t floats) { return round_up(floats, 2 * kFloatsPerLine) + kFloatsPerLine; }

/// A block should stay in the cache. But each block reads all the weights, and the further away
/// they are, the more tiles it takes to hide that.
int64_t groups_in_block(const WinogradMethod& method) {
  const int64_t cache = cache_sizes().level2 / static_cast<int64_t>(sizeof(float));
  const int64_t tile =
      method.y.size() * method.x.outputs() * std::max(method.depth, method.columns) +
      method.x.size() * (method.depth + method.columns);
  const int64_t weights = method.weight_count();
  const int64_t least = weights > 4 * cache ? 9 : (weights > cache / 2 ? 4 : 2);
  return std::clamp<int64_t>(cache / 4 / tile / kTileGroup, least, 32);
}

}  // namespace

TiledAxis::TiledAxis(const WinogradAxis& method, const WindowAxis& axis)
    : input{-axis.pad_begin, axis.dilation, axis.input},
      output{0, axis.dilation, axis.output},
      input_step(method.input_step()),
      output_step(method.output_step()),
      phases(std::min(axis.dilation, axis.output)) {
  if (method.kind == WindowKind::kTransposed) {
    const int64_t cropped_cells = floor_div(axis.pad_begin, method.output_cell);
    input.origin = cropped_cells * method.input_cell - method.overlap();
    output.origin = cropped_cells * method.output_cell - axis.pad_begin;
  }
  tiles = ceil_div(ceil_div(axis.output - output.origin, axis.dilation), output_step);
}

void WinogradPlan::update(const WinogradMethod& method, const Window& window, int64_t lanes,
                          int threads) {
  y = TiledAxis(method.y, window.y());
  x = TiledAxis(method.x, window.x());
  in_channels = window.in_channels;
  out_channels = window.out_channels;
  tiles = window.batch * y.phases * x.phases * y.tiles * x.tiles;
  const int64_t groups = std::max<int64_t>(ceil_div(tiles, kTileGroup), 1);
  blocks = ceil_div(groups, groups_in_block(method));
  shares_blocks = blocks < threads;
  if (!shares_blocks) {
    blocks = std::min(round_up(blocks, threads), groups);
  }
  const int64_t block_tiles = std::min(ceil_div(groups, blocks) * kTileGroup, tiles);
  strip_tiles = std::min(block_tiles, x.tiles);

  // Each strip is followed by a cache line, for the vector that may be written past its end.
  const int64_t strips = ceil_div(block_tiles, std::max<int64_t>(x.tiles, 1)) + 1;
  input_plane = (block_tiles * x.input_step + strips * method.x.overlap()) * in_channels +
                strips * kFloatsPerLine;
  output_plane = block_tiles * x.output_step * out_channels + strips * kFloatsPerLine;
  planes_stride =
      odd_lines(std::max(input_plane * method.y.input_cell, output_plane * method.y.output_cell));

  const int64_t overshoot = std::max<int64_t>(lanes - method.x.input_cell * in_channels, 0);
  const auto layout = [&](int64_t tile_stride) {
    return CoefficientLayout{tile_stride,
                             odd_lines((block_tiles + kWinogradSpareRows) * tile_stride)};
  };
  inputs = layout(round_up(method.depth + overshoot, lanes));
  products = layout(method.columns);
}

Range WinogradPlan::block(int64_t index) const {
  const Range groups = split_evenly(ceil_div(tiles, kTileGroup), blocks, index);
  return {groups.begin * kTileGroup, std::min(groups.end * kTileGroup, tiles)};
}

}  // namespace tiercel
