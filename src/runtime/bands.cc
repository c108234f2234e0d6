#include "runtime/bands.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/processor.h"

namespace tiercel {
namespace {

// Fewer pixels leave the tiles of a product ragged.
constexpr int64_t kMinBandPixels = 48;
// After each band, the lines that a window still needs are moved.
constexpr int64_t kMinBandLines = 4;
// A share of a picture computes again the lines that it has in common with the one before. Bands
// are worth this much of that, and more shares than threads, which even out their work, far less.
constexpr double kMostRepeated = 0.08;
constexpr double kMostRepeatedForBalance = 0.03;
// Buffers that overflow the level 2 cache pay only if they are this much smaller than a picture.
constexpr int64_t kLeastShrinkage = 4;
constexpr int64_t kMostSharesPerThread = 4;
constexpr int64_t kBufferStagger = 5 * kAlignment / sizeof(float);

template <class T>
using PerStep = std::array<T, kMaxBandedSteps>;

/// Floats from one line of a picture to the next.
int64_t line_size(const Operand& picture) {
  return picture.shape[picture.shape.size() - 2] * picture.row_stride();
}

int64_t reached_lines(const WindowAxis& axis, int64_t lines) {
  return std::min(axis.locate(lines - 1, axis.kernel - 1) + axis.pad_begin + 1, axis.input);
}

Range lines_read(const WindowAxis& axis, Range lines) {
  if (lines.size() <= 0) {
    return {};
  }
  const int64_t end = std::min(axis.locate(lines.end - 1, axis.kernel - 1) + 1, axis.input);
  return {std::max<int64_t>(axis.locate(lines.begin, 0), 0), end};
}

class Bands {
 public:
  explicit Bands(std::span<const BandedStep> steps) : steps_(steps), last_(steps.size() - 1) {
    for (size_t i = 0; i < steps.size(); ++i) {
      axes_[i] = steps[i].kernel->line_window(steps[i].context);
      line_sizes_[i] = line_size(steps[i].context.output());
    }
    const Sizes& shape = steps.back().context.output().shape;
    band_ = std::min(std::max(ceil_div(kMinBandPixels, shape[shape.size() - 2]), kMinBandLines),
                     lines());
    const int64_t room = cache_sizes().level2 * 3 / 4 / sizeof(float);
    const int64_t least = lay_out(band_);
    const int64_t for_each_more = std::max<int64_t>(lay_out(band_ + 1) - least, 1);
    band_ = std::min(band_ + std::max<int64_t>(room - least, 0) / for_each_more, lines());
    scratch_size_ = lay_out(band_);
  }

  int64_t lines() const { return axes_[last_].output; }
  int64_t scratch_size() const { return scratch_size_; }

  /// The work that is done twice if a picture is cut into `shares`, as a part of the whole.
  double repeated_part(int64_t shares) const {
    double done = 0;
    double whole = 0;
    int64_t share = ceil_div(lines(), shares);
    for (size_t i = last_ + 1; i-- > 0;) {
      done += static_cast<double>(share * shares) * static_cast<double>(line_sizes_[i]);
      whole += static_cast<double>(axes_[i].output * line_sizes_[i]);
      share = std::max<int64_t>(reached_lines(axes_[i], share), 1);
    }
    return (done / whole - 1) * static_cast<double>(shares - 1) / static_cast<double>(shares);
  }

  void run_share(int64_t picture, Range lines, float* scratch) const {
    PerStep<Range> held{};
    const int64_t count = ceil_div(lines.size(), band_);
    for (int64_t index = 0; index < count; ++index) {
      const Range band = split_evenly(lines.size(), count, index);
      run_band(picture, {lines.begin + band.begin, lines.begin + band.end}, scratch, held);
    }
  }

 private:
  /// Places a buffer for each result but the last, and then the kernels' scratch. Gives their size.
  int64_t lay_out(int64_t lines) {
    int64_t total = 0;
    int64_t most_scratch = 0;
    for (size_t i = last_ + 1; i-- > 0;) {
      offsets_[i] = total;
      const int64_t size = i < last_ ? lines * line_sizes_[i] + kBufferStagger : 0;
      total += round_up(size, kAlignment / sizeof(float));
      most_scratch =
          std::max(most_scratch, steps_[i].kernel->line_scratch(steps_[i].context, lines));
      lines = std::max<int64_t>(reached_lines(axes_[i], lines), 1);
    }
    kernel_offset_ = total;
    return round_up(checked_add(total, most_scratch), kAlignment / sizeof(float));
  }

  /// `held` are the lines in each buffer, of which a window may still need the last few.
  void run_band(int64_t picture, Range band, float* scratch, PerStep<Range>& held) const {
    PerStep<Range> fresh{};
    fresh[last_] = band;
    for (size_t i = last_; i-- > 0;) {
      const Range needed = lines_read(axes_[i + 1], fresh[i + 1]);
      if (needed.size() <= 0) {
        continue;
      }
      const int64_t kept = std::max<int64_t>(held[i].end - needed.begin, 0);
      float* buffer = scratch + offsets_[i];
      if (kept > 0) {
        std::memmove(buffer, buffer + (needed.begin - held[i].begin) * line_sizes_[i],
                     kept * line_sizes_[i] * sizeof(float));
      }
      fresh[i] = {needed.begin + kept, needed.end};
      held[i] = needed;
    }
    const Operand& first = steps_[0].context.input(0);
    const float* input = steps_[0].kernel->reads_lines()
                             ? first.as<float>() + picture * axes_[0].input * line_size(first)
                             : nullptr;
    for (size_t i = 0; i <= last_; ++i) {
      const KernelContext& context = steps_[i].context;
      float* output = i < last_ ? scratch + offsets_[i] - held[i].begin * line_sizes_[i]
                                : context.output().as<float>() + picture * lines() * line_sizes_[i];
      if (fresh[i].size() > 0) {
        steps_[i].kernel->run_lines(
            context, {picture, fresh[i], input, output, scratch + kernel_offset_, i > 0});
      }
      input = output;
    }
  }

  std::span<const BandedStep> steps_;
  size_t last_;
  PerStep<WindowAxis> axes_{};
  PerStep<int64_t> line_sizes_{};
  /// The most lines of the last result in one band.
  int64_t band_ = 0;
  PerStep<int64_t> offsets_{};
  int64_t kernel_offset_ = 0;
  int64_t scratch_size_ = 0;
};

}  // namespace

bool run_in_bands(std::span<const BandedStep> steps) {
  int64_t largest = 0;
  for (const BandedStep& step : steps.first(steps.size() - 1)) {
    largest = std::max(largest, step.context.output().byte_size());
  }
  if (largest <= cache_sizes().level2 / 2) {
    return false;
  }
  const Bands bands(steps);
  const int64_t buffer_bytes = checked_multiply(bands.scratch_size(), sizeof(float));
  if (buffer_bytes > cache_sizes().level2 && largest / kLeastShrinkage < buffer_bytes) {
    return false;
  }
  const KernelContext& context = steps.back().context;
  const int64_t batch = context.output().shape[0];
  const int64_t threads = context.pool.size();
  int64_t shares = threads / std::gcd(threads, batch);
  if (shares > bands.lines() || bands.repeated_part(shares) > kMostRepeated) {
    return false;
  }
  while (threads > 1 && batch * shares < threads * kMostSharesPerThread &&
         2 * shares <= bands.lines() &&
         bands.repeated_part(2 * shares) <= kMostRepeatedForBalance) {
    shares *= 2;
  }
  auto* scratch = context.scratch<float>(checked_multiply(bands.scratch_size(), threads));
  context.pool.run(batch * shares, [&](int64_t task, int thread) {
    bands.run_share(task / shares, split_evenly(bands.lines(), shares, task % shares),
                    scratch + thread * bands.scratch_size());
  });
  return true;
}

}  // namespace tiercel
