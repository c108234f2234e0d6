// DFT and STFT. The last axis of a signal holds its real part and, if it has one, its imaginary.
#include <optional>
#include <tuple>

#include "ops/op_def.h"
#include "ops/shape_checks.h"
#include "ops/signal/fft.h"

namespace tiercel {
namespace {

enum DftInput : size_t { kDftSignal, kDftLength, kDftAxis };
enum StftInput : size_t { kStftSignal, kStftStep, kStftWindow, kStftLength };

constexpr int64_t kDefaultAxis = -2;

size_t signal_axis(int64_t given, size_t rank) {
  const size_t axis = normalize_axis(given, rank);
  require(axis + 1 < rank, "expected an axis before the last, which holds the parts, found {}",
          given);
  return axis;
}

void require_parts(Dim parts, const Dims& shape) {
  require(may_equal(parts, 1) || parts == 2, "expected a last axis of size 1 or 2, found {}",
          shape);
}

void infer_dft(ShapeContext& context) {
  context.require_float(kDftSignal);
  context.require_rank_at_least(kDftSignal, 2);
  Dims shape = context.shape(kDftSignal);
  require_parts(shape.back(), shape);
  const bool one_sided = context.attributes.flag("onesided");
  const bool to_real = one_sided && context.attributes.flag("inverse");
  require(!one_sided || may_equal(shape.back(), to_real ? 2 : 1),
          "expected {} input for this one-sided transform, found the shape {}",
          to_real ? "complex" : "real", shape);
  const Dim given_axis =
      context.has(kDftAxis) ? integer_parameter(context, kDftAxis) : kDefaultAxis;
  if (given_axis.is_number()) {
    Dim& size = shape[signal_axis(given_axis.number(), shape.size())];
    if (context.has(kDftLength)) {
      size = integer_parameter(context, kDftLength);
    } else if (to_real) {
      size = (size - 1) * 2;
    }
    require(may_be_at_least(size, one_sided || context.has(kDftLength) ? 1 : 0),
            "expected a positive length to transform, found {}", size);
    size = one_sided && !to_real ? floor_div(size, 2) + 1 : size;
  } else {
    shape = context.late_dims(shape.size());
  }
  shape.back() = to_real ? 1 : 2;
  context.output().shape = shape;
}

void infer_stft(ShapeContext& context) {
  context.require_float(kStftSignal);
  const Dims& signal = context.shape(kStftSignal);
  // PyTorch leaves out the last axis of a real signal.
  require(signal.size() == 2 || signal.size() == 3,
          "expected a signal of shape [batch, length, 1 or 2], found {}", signal);
  require_parts(signal.size() == 3 ? signal[2] : 1, signal);
  Dim length = context.has(kStftLength) ? integer_parameter(context, kStftLength) : signal[1];
  if (context.has(kStftWindow)) {
    context.require_like_first(kStftWindow);
    const Dim window = product(context.shape(kStftWindow));
    context.require_shape(kStftWindow, {context.has(kStftLength) ? length : window});
    length = window;
  }
  const Dim step = integer_parameter(context, kStftStep);
  require(may_be_at_least(step, 1), "expected a positive frame_step, found {}", step);
  require(may_be_at_least(length, 1) && may_be_at_least(signal[1] - length, 0),
          "expected a frame length from 1 to {}, found {}", signal[1], length);
  const Dim bins = context.attributes.flag("onesided", true) ? floor_div(length, 2) + 1 : length;
  context.output().shape = Dims{signal[0], floor_div(signal[1] - length, step) + 1, bins, 2};
}

/// Signals in a tensor. Steps count elements of it, of which a complex sample has two.
struct SignalLayout {
  int64_t outer_step;
  int64_t inner_step;
  int64_t sample_step;
  int64_t samples;
  int64_t parts;

  /// Those along `axis`.
  static SignalLayout along(const Sizes& shape, size_t axis) {
    const AroundAxis around = around_axis(shape, axis);
    return {around.length * around.inner, shape.back(), around.inner, around.length, shape.back()};
  }
};

/// The transforms of `outer` times `inner` signals.
struct Job {
  int64_t outer;
  int64_t inner;
  int64_t length;
  bool inverse;
  SignalLayout source;
  SignalLayout target;
  /// The input that weights the samples, if there is one.
  std::optional<size_t> window = {};

  bool is_real() const { return source.parts == 1 || target.parts == 1; }
};

/// Transforms one signal at a time. It is kept from run to run.
template <class T>
class Transformer {
 public:
  void plan(const Job& job) {
    if (length_ != job.length) {
      real_.reset();
      complex_.reset();
      length_ = 0;
      // A prime length needs three tables of about twice as many elements, and as much to make
      // them.
      MemoryBudget::require_room(checked_multiply(job.length, 8 * sizeof(Complex<T>)));
      length_ = job.length;
    }
    if (job.is_real() && !real_) {
      real_.emplace(length_);
    } else if (!job.is_real() && !complex_) {
      complex_.emplace(length_);
    }
  }

  int64_t work_size(const Job& job) const {
    return length_ + (job.is_real() ? real_->work_size() : complex_->work_size());
  }

  void run(const Job& job, const T* source, const T* window, T* target, Complex<T>* work) const {
    // An inverse is a forward transform between conjugates, except the one that RealFft has.
    const T sign = job.inverse && job.target.parts == 2 ? -1 : 1;
    const int64_t given = std::min(job.source.samples, length_);
    for (int64_t i = 0; i < given; ++i, source += job.source.sample_step) {
      const Complex<T> sample{source[0], job.source.parts == 2 ? sign * source[1] : 0};
      work[i] = window != nullptr ? sample * window[i] : sample;
    }
    std::fill(work + given, work + length_, Complex<T>{});
    if (job.target.parts == 1) {
      real_->inverse(work, work + length_);
    } else if (job.source.parts == 1) {
      real_->forward(work, work + length_);
      for (int64_t i = length_ / 2 + 1; i < job.target.samples; ++i) {
        work[i] = work[length_ - i].conjugate();
      }
    } else {
      complex_->transform(work, work + length_);
    }
    const T scale = job.inverse ? 1 / static_cast<T>(length_) : 1;
    for (int64_t i = 0; i < job.target.samples; ++i, target += job.target.sample_step) {
      target[0] = work[i].real * scale;
      if (job.target.parts == 2) {
        target[1] = work[i].imaginary * (sign * scale);
      }
    }
  }

 private:
  int64_t length_ = 0;
  std::optional<RealFft<T>> real_;
  std::optional<Fft<T>> complex_;
};

/// In float32, the few terms of a short and nearly constant frame often cancel to exactly zero.
/// Vocoders find each bin's phase by dividing its parts, and one NaN spoils all their output.
DType working_dtype(const Job& job, DType given) {
  constexpr int64_t kLongestShortFrame = 64;
  return job.window && job.length <= kLongestShortFrame ? DType::kFloat64 : given;
}

void run_job(KernelContext& context, const Job& job) {
  with_float_type(working_dtype(job, context.output().dtype), [&]<class T>(T) {
    using Transformers = std::tuple<Transformer<float>, Transformer<double>>;
    auto& transformer = std::get<Transformer<T>>(context.state<Transformers>());
    transformer.plan(job);
    const T* source = context.read<T>(0);
    const T* window = job.window ? context.read<T>(*job.window) : nullptr;
    T* target = context.stage<T>();
    const int64_t count = job.outer * job.inner;
    ThreadPool& pool = count > 1 ? context.pool : ThreadPool::serial();
    const int64_t work_size = transformer.work_size(job);
    auto* work = context.scratch<Complex<T>>(checked_multiply(work_size, pool.size()));
    pool.run_ranges(count, 16 * job.length, [&](Range range, int thread) {
      for (int64_t signal = range.begin; signal < range.end; ++signal) {
        const auto start = [&](const SignalLayout& layout) {
          const int64_t offset =
              signal / job.inner * layout.outer_step + signal % job.inner * layout.inner_step;
          return layout.samples > 0 ? offset : 0;
        };
        transformer.run(job, source + start(job.source), window, target + start(job.target),
                        work + thread * work_size);
      }
    });
    context.commit(target);
  });
}

void run_dft(KernelContext& context) {
  const Sizes& input = context.input(kDftSignal).shape;
  const Sizes& output = context.output().shape;
  const size_t axis = signal_axis(
      context.has(kDftAxis) ? context.values<int64_t>(kDftAxis)[0] : kDefaultAxis, input.size());
  const AroundAxis around = around_axis(output, axis);
  const int64_t own_length = output.back() == 1 ? output[axis] : input[axis];
  run_job(context,
          {.outer = around.outer,
           .inner = around.inner / output.back(),
           .length = context.has(kDftLength) ? context.values<int64_t>(kDftLength)[0] : own_length,
           .inverse = context.attributes.flag("inverse"),
           .source = SignalLayout::along(input, axis),
           .target = SignalLayout::along(output, axis)});
}

void run_stft(KernelContext& context) {
  const Sizes& input = context.input(kStftSignal).shape;
  const int64_t parts = input.size() == 3 ? input[2] : 1;
  const int64_t frames = context.output().shape[1];
  const int64_t bins = context.output().shape[2];
  int64_t length = context.has(kStftWindow) ? context.input(kStftWindow).size() : input[1];
  length = context.has(kStftLength) ? context.values<int64_t>(kStftLength)[0] : length;
  const int64_t step = std::min(context.values<int64_t>(kStftStep)[0], input[1]);
  run_job(context, {.outer = input[0],
                    .inner = frames,
                    .length = length,
                    .inverse = false,
                    .source = {input[1] * parts, step * parts, parts, length, parts},
                    .target = {frames * bins * 2, bins * 2, 2, bins, 2},
                    .window = kStftWindow});
}

constexpr auto kOps = std::to_array<OpDef>({
    {"DFT", {1, 3}, infer_dft, run_dft, 0, 1},
    {"STFT", {2, 4}, infer_stft, run_stft, 0, 1},
});

}  // namespace

std::span<const OpDef> dft_ops() { return kOps; }

}  // namespace tiercel
