#include "ops/quantized/row_block.h"

namespace tiercel {
namespace {

/// Runs leave the weights' zero points to a second pass, which only a long product makes up for.
constexpr int64_t kLeastDepthWithZeroPoints = 192;
/// In a short product, changing between runs costs more than the longest ones save.
constexpr int64_t kLeastDepthForLongRuns = 256;

/// The longest run that is certain to be exact, in steps, or 0 if there is none. By the
/// Cauchy-Schwarz inequality, no sum of products exceeds the product of the factors' norms.
int64_t longest_run(const RunNorms& row_norms, int32_t zero_point, const IntegerPanel& panel) {
  constexpr int64_t kLimit = std::numeric_limits<int16_t>::max();
  const auto fits = [&](size_t run, int64_t room) {
    return room >= 0 && int64_t{row_norms[run]} * panel.norms[run] <= room * room;
  };
  // The instruction sees the rows with their zero point, and saturates a pair that does not fit.
  if (255 * panel.pair_reach > kLimit && !fits(0, kLimit - zero_point * panel.pair_reach)) {
    return 0;
  }
  for (size_t run = kRunSteps.size(); run-- > 0;) {
    if (fits(run, kLimit)) {
      return kRunSteps[run];
    }
  }
  return 0;
}

}  // namespace

RowBlock::RowBlock(const KernelContext& context, const IntegerLoops& loops, const Shape& shape)
    : loops_(loops),
      depth_(shape.depth),
      tries_runs_(loops.runs != nullptr &&
                  depth_ >= (shape.has_zero_points ? kLeastDepthWithZeroPoints : kRunDepth)),
      stride_(round_up(depth_, tries_runs_ ? kRunDepth : 4)),
      buffer_(context.scratch<uint8_t>(checked_multiply(shape.height, stride_))) {
  const int64_t panel_size = round_up(depth_, kPanelDepthStep) * loops.panel_width;
  // Widening a panel does not pay for one tile.
  if (loops.multiply_pairs != nullptr && shape.height > kIntegerTileRows) {
    wide_rows_ = context.scratch<int16_t>(shape.height * stride_);
    wide_panel_ = context.scratch<int16_t>(panel_size);
  }
  if (tries_runs_) {
    run_offsets_ = context.scratch<int16_t>(panel_size / 4 + 2 * loops.panel_width);
  }
}

void RowBlock::take(const ByteRows& rows) {
  rows_ = rows;
  has_row_sums_ = false;
  for (int64_t row = 0; row < rows.count; row += kIntegerTileRows) {
    const Range tile{row, std::min(row + kIntegerTileRows, rows.count)};
    tiles_[row / kIntegerTileRows] = {
        tries_runs_ ? loops_.runs->measure_rows(part(tile)) : RunNorms{}, false};
  }
}

void RowBlock::multiply(const IntegerPanel& panel, int32_t* sums) {
  if (tries_runs_) {
    multiply_tiles(panel, sums);
  } else {
    multiply_without_runs(panel, {0, rows_.count}, sums);
  }
}

ByteRows RowBlock::part(Range rows) const {
  return {rows_.data + rows.begin * rows_.stride, rows_.stride, rows.size(), depth_,
          rows_.zero_point};
}

void RowBlock::multiply_tiles(const IntegerPanel& panel, int32_t* sums) {
  const int64_t depth = round_up(depth_, kPanelDepthStep);
  // The tiles share the work of fetching the next panel.
  const int64_t tiles = ceil_div(rows_.count, kIntegerTileRows);
  RunPlan plan{.ahead = panel.weights() + depth * loops_.panel_width,
               .ahead_step = std::min<int64_t>(ceil_div(4 * loops_.panel_width, tiles), 16)};
  const auto run_of = [&](int64_t tile) {
    return std::min(longest_run(tiles_[tile].norms, rows_.zero_point, panel),
                    depth < kLeastDepthForLongRuns ? kRunSteps[1] : kRunSteps.back());
  };
  for (int64_t first = 0, end = 0, next_run = run_of(0); first < tiles; first = end) {
    // Neighbours with the same runs go together.
    plan.steps = next_run;
    do {
      next_run = ++end < tiles ? run_of(end) : 0;
    } while (next_run == plan.steps && next_run != 0);
    const Range rows{first * kIntegerTileRows, std::min(end * kIntegerTileRows, rows_.count)};
    int32_t* const own_sums = sums + rows.begin * kIntegerColumns;
    if (plan.steps == 0) {
      multiply_without_runs(panel, rows, own_sums);
      continue;
    }
    if (rows_.zero_point != 0 && plan.offsets == nullptr) {
      loops_.runs->sum_zero_point(panel, depth, rows_.zero_point, run_offsets_);
      plan.offsets = run_offsets_;
    }
    loops_.runs->multiply({part(rows), &panel, own_sums}, plan);
    plan.ahead += (end - first) * plan.ahead_step * (depth / 4);
    take_off_zero_points(panel, rows, own_sums);
  }
}

/// `rows` are one tile or, if runs are not tried, all.
void RowBlock::multiply_without_runs(const IntegerPanel& panel, Range rows, int32_t* sums) {
  if (wide_rows_ == nullptr) {
    loops_.multiply_quads({part(rows), &panel, sums});
    take_off_zero_points(panel, rows, sums);
    return;
  }
  int16_t* const wide = wide_rows_ + rows.begin * stride_;
  if (!std::exchange(tiles_[rows.begin / kIntegerTileRows].is_widened, true)) {
    loops_.widen_rows(part(rows), wide, stride_);
  }
  if (std::exchange(widened_panel_, &panel) != &panel) {
    loops_.widen_panel(panel, round_up(depth_, 4), wide_panel_);
  }
  loops_.multiply_pairs({wide, stride_, rows.size(), (depth_ + 1) / 2, wide_panel_, sums});
}

void RowBlock::take_off_zero_points(const IntegerPanel& panel, Range rows, int32_t* sums) {
  if (!panel.has_zero_points) {
    return;
  }
  if (!std::exchange(has_row_sums_, true)) {
    loops_.sum_rows(rows_, row_sums_.data());
  }
  loops_.take_off_zero_points({part(rows), &panel, sums}, row_sums_.data() + rows.begin);
}

}  // namespace tiercel
