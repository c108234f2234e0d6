// Any norm, in two steps: the statistics of the lines in float64, and then each element.
#include "cuda/kernels/fold_lines.cuh"
#include "cuda/kernels/normalize.h"

namespace tiercel::cuda {
namespace {

/// An element becomes (x - center - residue) * factor. One float would lose the digits that tell
/// elements apart when they lie close together and far from zero.
struct alignas(16) Statistics {
  float center;
  float residue;
  double factor;
};

struct SoftmaxStatistics : SumOfExponentials {
  Statistics* statistics;

  __device__ void finish(uint32_t index, Partial total) const {
    // An infinite maximum makes the whole line NaN.
    const double log_sum = log(total.sum) + (total.maximum - total.maximum);
    statistics[index] = {static_cast<float>(total.maximum), static_cast<float>(log_sum), 1};
  }
};

/// Sums are taken about the first element, so that the variance is no small difference of two
/// large numbers.
struct MomentStatistics {
  using Wide = double;
  struct Partial {
    double sum;
    double squares;
  };

  NormKind kind;
  Lines lines;
  Divisor bundle;
  float epsilon;
  Statistics* statistics;
  float* means;
  float* factors;

  __device__ Partial start() const { return {0, 0}; }

  __device__ Wide pivot(uint32_t outer, uint32_t column) const {
    if (kind != NormKind::kStandard || lines.length == 0) {
      return 0;
    }
    const uint32_t first = outer * static_cast<uint32_t>(lines.length * lines.inner);
    return load_wide<double>(lines.dtype, lines.values,
                             first + bundle.quotient(column) * bundle.value());
  }

  __device__ Partial term(Wide value, uint32_t /*position*/, Wide pivot) const {
    const double offset = value - pivot;
    return {kind == NormKind::kL1 ? fabs(offset) : offset, offset * offset};
  }

  __device__ Partial combine(Partial a, Partial b) const {
    return {a.sum + b.sum, a.squares + b.squares};
  }

  __device__ void finish(uint32_t index, Partial total) const {
    if (kind == NormKind::kL1 || kind == NormKind::kL2) {
      const double norm = kind == NormKind::kL1 ? total.sum : sqrt(total.squares);
      statistics[index] = {0, 0, norm == 0 ? 0 : 1 / norm};
      return;
    }
    const auto count = static_cast<double>(lines.length * bundle.value());
    const double shift = kind == NormKind::kStandard ? total.sum / count : 0;
    const double variance = total.squares / count - shift * shift;
    const uint32_t line = index * bundle.value();
    const auto inner = static_cast<uint32_t>(lines.inner);
    const double mean = pivot(line / inner, line % inner) + shift;
    const auto center = static_cast<float>(mean);
    const double factor = 1 / sqrt((variance < 0 ? 0 : variance) + epsilon);
    statistics[index] = {center, static_cast<float>(mean - center), factor};
    if (means != nullptr) {
      means[index] = isfinite(mean) ? center : NAN;
    }
    if (factors != nullptr) {
      factors[index] = static_cast<float>(factor);
    }
  }
};

__device__ float element_for(const NormOperand& operand, uint32_t index) {
  uint32_t at = 0;
#pragma unroll 1
  for (int i = 0; i < operand.spread.run_count; ++i) {
    const Spread::Run& run = operand.spread.runs[i];
    uint32_t periods = run.period.quotient(index);
    at += run.count.split(periods) * run.stride;
  }
  return load_floats<1>(operand.dtype, operand.values, at).items[0];
}

struct SpreadSum {
  NormOperand first;
  NormOperand second;
  Totals sums;

  __device__ void operator()(uint32_t index) const {
    store_floats<1>(sums.dtype, sums.values, index,
                    {{element_for(first, index) + element_for(second, index)}});
  }
};

template <int kCount>
struct Rescale {
  Norm norm;
  const Statistics* statistics;
  Divisor inner;
  Divisor length;
  Divisor bundle;

  __device__ float normalized(float x, uint32_t index) const {
    if (norm.kind == NormKind::kGiven) {
      return (x - element_for(norm.mean, index)) /
             sqrtf(element_for(norm.variance, index) + norm.epsilon);
    }
    const uint32_t column = inner.split(index);
    const Statistics line =
        statistics[bundle.quotient(length.quotient(index) * inner.value() + column)];
    if (norm.kind == NormKind::kL1 || norm.kind == NormKind::kL2) {
      return static_cast<float>(x * line.factor);
    }
    const float deviation = x - line.center - line.residue;
    return norm.kind == NormKind::kSoftmax ? expf(deviation)
                                           : deviation * static_cast<float>(line.factor);
  }

  __device__ void operator()(uint32_t pack) const {
    const uint32_t first = pack * kCount;
    Floats<kCount> values = load_floats<kCount>(norm.lines.dtype, norm.lines.values, first);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      float value = normalized(values.items[i], first + i);
      value *= norm.scale.values != nullptr ? element_for(norm.scale, first + i) : 1;
      value += norm.bias.values != nullptr ? element_for(norm.bias, first + i) : 0;
      values.items[i] = activated(norm.activation, value);
    }
    store_floats(norm.output.dtype, norm.output.values, first, values);
  }
};

const Statistics* take_statistics(const Queue& queue, const Norm& norm, const Scratch& scratch) {
  if (norm.kind == NormKind::kGiven) {
    return nullptr;
  }
  const Lines& lines = norm.lines;
  const int64_t count = lines.outer * lines.inner / norm.bundle;
  auto* statistics =
      static_cast<Statistics*>(scratch(count * static_cast<int64_t>(sizeof(Statistics))));
  if (norm.kind == NormKind::kSoftmax || norm.kind == NormKind::kLogSoftmax) {
    fold_lines(queue, lines, SoftmaxStatistics{{}, statistics}, scratch);
  } else {
    const MomentStatistics folder{norm.kind,  lines,      Divisor(norm.bundle), norm.epsilon,
                                  statistics, norm.means, norm.factors};
    fold_lines(queue, lines, folder, scratch, norm.bundle);
  }
  return statistics;
}

template <int kCount>
void rescale(const Queue& queue, const Norm& norm, const Statistics* statistics, int64_t size) {
  launch_each(queue, size / kCount,
              Rescale<kCount>{norm, statistics, Divisor(norm.lines.inner),
                              Divisor(norm.lines.length), Divisor(norm.bundle)});
}

}  // namespace

void launch_spread_sum(const Queue& queue, const NormOperand& first, const NormOperand& second,
                       const Totals& sums, int64_t size) {
  launch_each(queue, size, SpreadSum{first, second, sums});
}

void launch_norm(const Queue& queue, const Norm& norm, const Scratch& scratch) {
  if (try_norm_in_registers(queue, norm)) {
    return;
  }
  const int64_t size = norm.lines.outer * norm.lines.length * norm.lines.inner;
  Norm summed = norm;
  if (norm.addend != nullptr && size > 0) {
    void* sums = scratch(size * (norm.lines.dtype == DType::kFloat16 ? 2 : 4));
    const Spread whole{{{Divisor(1), Divisor(size)}}, 1};
    launch_spread_sum(queue, {norm.lines.dtype, norm.lines.values, whole},
                      {norm.lines.dtype, norm.addend, whole}, {norm.lines.dtype, sums}, size);
    summed.lines.values = sums;
  }
  const Statistics* statistics = take_statistics(queue, summed, scratch);
  if (size % 4 != 0) {
    rescale<1>(queue, summed, statistics, size);
  } else if (size > 0) {
    rescale<4>(queue, summed, statistics, size);
  }
}

}  // namespace tiercel::cuda
