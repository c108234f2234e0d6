// Turns a model's filter into the weights of Winograd's products, a piece that fits the level 1
// cache at a time.
#include "cpu/winograd/method.h"

namespace tiercel {
namespace {

constexpr int64_t kChannelsAtOnce = 16;

/// The matrix that takes taps to coefficients: each row evaluates them as a polynomial at a point,
/// and divides by what the other two transforms leave over.
class TapTransform {
 public:
  explicit TapTransform(const WinogradAxis& axis) : taps_(axis.taps) {
    const std::span<const float> points(axis.transform->points.data(), axis.size() - 1);
    for (size_t row = 0; row < points.size(); ++row) {
      double factor = 1;
      for (const double other : points) {
        factor /= other == points[row] ? 1 : points[row] - other;
      }
      for (int64_t tap = 0; tap < taps_; ++tap) {
        rows_[row][tap] = static_cast<float>(factor);
        factor *= points[row];
      }
    }
    rows_[points.size()][taps_ - 1] = 1;
  }

  std::span<const float> row(int64_t index) const { return std::span(rows_[index]).first(taps_); }

 private:
  int64_t taps_;
  std::array<std::array<float, kMaxWinogradSize>, kMaxWinogradSize> rows_{};
};

/// Some channels of one pixel of the input cell, by the columns of one panel.
struct Piece {
  int64_t pixel;
  Range channels;
  Range columns;

  int64_t size() const { return channels.size() * columns.size(); }
};

/// Writes [tap][channel][column], for the taps between cells.
void read_piece(const WinogradMethod& method, const Filter& filter, const Piece& piece,
                float* taps) {
  const WinogradAxis& y = method.y;
  const WinogradAxis& x = method.x;
  const bool forward = x.kind == WindowKind::kForward;
  const int64_t input_stride = (forward ? 1 : filter.outputs) * filter.taps;
  const int64_t output_stride = (forward ? filter.inputs : 1) * filter.taps;
  const int64_t width = piece.columns.size();
  const int64_t count = piece.channels.size();
  const int64_t end = std::min(piece.columns.end, y.output_cell * x.output_cell * filter.outputs);
  std::fill_n(taps, y.taps * x.taps * piece.size(), 0.0F);
  for (int64_t column = piece.columns.begin; column < end; ++column) {
    const int64_t pixel = column / filter.outputs;
    const int64_t channel = column % filter.outputs;
    const float scale = filter.scales[channel];
    const int64_t origin = channel * output_stride + piece.channels.begin * input_stride;
    for (int64_t down = 0; down < y.taps; ++down) {
      const int64_t row = y.model_tap(down, piece.pixel / x.input_cell, pixel / x.output_cell);
      for (int64_t across = 0; across < x.taps; ++across) {
        const int64_t tap = x.model_tap(across, piece.pixel % x.input_cell, pixel % x.output_cell);
        if (row < 0 || row >= y.kernel || tap < 0 || tap >= x.kernel) {
          continue;
        }
        const int64_t first = origin + row * x.kernel + tap;
        float* target =
            taps + (down * x.taps + across) * piece.size() + column - piece.columns.begin;
        for (int64_t i = 0; i < count; ++i) {
          target[i * width] = read_float(filter.data, first + i * input_stride) * scale;
        }
      }
    }
  }
}

}  // namespace

void transform_filter(const WinogradKernels& kernels, const WinogradMethod& method,
                      const Filter& filter, float* packed) {
  const TapTransform down(method.y);
  const TapTransform across(method.x);
  std::vector<float> halfway(method.x.taps * kChannelsAtOnce * kernels.panel_width);
  std::vector<float> taps(method.y.taps * halfway.size());
  const auto transform = [&](const Piece& piece) {
    read_piece(method, filter, piece, taps.data());
    float* target = packed + piece.columns.begin * method.depth +
                    (piece.pixel * filter.inputs + piece.channels.begin) * piece.columns.size();
    for (int64_t row = 0; row < method.y.size(); ++row) {
      kernels.combine(down.row(row), taps.data(), method.x.taps * piece.size(), halfway.data());
      for (int64_t column = 0; column < method.x.size(); ++column) {
        const int64_t coefficient = row * method.x.size() + column;
        kernels.combine(across.row(column), halfway.data(), piece.size(),
                        target + coefficient * method.depth * method.columns);
      }
    }
  };
  for (int64_t column = 0; column < method.columns; column += kernels.panel_width) {
    const Range columns{column, std::min(column + kernels.panel_width, method.columns)};
    for (int64_t pixel = 0; pixel < method.y.input_cell * method.x.input_cell; ++pixel) {
      for (int64_t channel = 0; channel < filter.inputs; channel += kChannelsAtOnce) {
        transform({pixel, {channel, std::min(channel + kChannelsAtOnce, filter.inputs)}, columns});
      }
    }
  }
}

}  // namespace tiercel
