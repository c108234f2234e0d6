// Softmax and layer norms over rows that a team of threads can hold, so that each is read once.
#include <algorithm>
#include <bit>

#include "cuda/kernels/any_number.cuh"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/normalize.h"

namespace tiercel::cuda {
namespace {

constexpr int kRowThreads = 256;
constexpr int kWidePack = 8;

/// How many packs a thread holds.
constexpr int held_packs(int pack) { return pack == 1 ? 16 : 4; }

/// Gives every member of each team its total. `team` is a power of two, and all threads of the
/// block come here.
template <class T, class Combine>
__device__ T team_total(uint32_t team, T value, Combine combine) {
  __shared__ T of_warps[kRowThreads / kWarpSize];
  for (uint32_t distance = 1; distance < team && distance < kWarpSize; distance *= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  if (team > kWarpSize) {
    if (threadIdx.x % kWarpSize == 0) {
      of_warps[threadIdx.x / kWarpSize] = value;
    }
    __syncthreads();
    const uint32_t first = (threadIdx.x & ~(team - 1)) / kWarpSize;
    value = of_warps[first];
    for (uint32_t warp = 1; warp < team / kWarpSize; ++warp) {
      value = combine(value, of_warps[first + warp]);
    }
    __syncthreads();
  }
  return value;
}

/// One thread's part of a row.
template <int kCount>
class RowShare {
 public:
  __device__ RowShare(const Norm& norm, uint32_t team)
      : team_(team), row_(blockIdx.x * (kRowThreads / team) + threadIdx.x / team) {
    length_ = row_ < norm.lines.outer ? static_cast<uint32_t>(norm.lines.length) : 0;
    for_each_pack([&](Floats<kCount>& pack, uint32_t column) {
      pack = load_floats<kCount>(norm.lines.dtype, norm.lines.values, offset(column));
      if (norm.addend != nullptr) {
        const Floats<kCount> addend =
            load_floats<kCount>(norm.lines.dtype, norm.addend, offset(column));
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          pack.items[i] += addend.items[i];
        }
      }
    });
  }

  __device__ uint32_t row() const { return row_; }
  __device__ uint32_t offset(uint32_t column) const { return row_ * length_ + column; }
  __device__ bool leads() const { return length_ > 0 && threadIdx.x % team_ == 0; }

  template <class Visit>
  __device__ void for_each_pack(Visit visit) {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const uint32_t column = (i * team_ + (threadIdx.x & (team_ - 1))) * kCount;
      if (column < length_) {
        visit(packs_[i], column);
      }
    }
  }

  template <class Visit>
  __device__ void for_each(Visit visit) {
    for_each_pack([&](Floats<kCount>& pack, uint32_t /*column*/) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        visit(pack.items[i]);
      }
    });
  }

  /// Over the whole row. `term` may change the element.
  template <class T, class Term>
  __device__ T sum(Term term) {
    T own = 0;
    for_each([&](float& x) { own += term(x); });
    return team_total(team_, own, [](T a, T b) { return a + b; });
  }

  /// Leaves NaN out.
  __device__ float maximum() {
    float own = -kInfinity;
    for_each([&](float x) { own = fmaxf(own, x); });
    return team_total(team_, own, [](float a, float b) { return fmaxf(a, b); });
  }

 private:
  static constexpr int kPacks = held_packs(kCount);

  uint32_t team_;
  uint32_t row_;
  /// 0 beyond the last row.
  uint32_t length_;
  Floats<kCount> packs_[kPacks];
};

template <int kCount>
struct SoftmaxRows {
  static constexpr int kThreads = kRowThreads;
  Norm norm;
  uint32_t team;

  __device__ void operator()() const {
    RowShare<kCount> share(norm, team);
    const bool is_logarithm = norm.kind == NormKind::kLogSoftmax;
    const float maximum = share.maximum();
    const float sum = share.template sum<float>([&](float& x) {
      const float power = expf(x - maximum);
      x = is_logarithm ? x - maximum : power;
      return power;
    });
    const float factor = is_logarithm ? 1 : 1 / sum;
    const float shift = is_logarithm ? logf(sum) : 0;
    share.for_each([&](float& x) { x = x * factor - shift; });
    share.for_each_pack([&](const Floats<kCount>& pack, uint32_t column) {
      store_floats(norm.output.dtype, norm.output.values, share.offset(column), pack);
    });
  }
};

template <int kCount>
struct StandardizeRows {
  static constexpr int kThreads = kRowThreads;
  Norm norm;
  uint32_t team;

  /// Gives the mean that it has subtracted.
  __device__ float center(RowShare<kCount>& share) const {
    const float mean = share.template sum<float>([](float x) { return x; }) /
                       static_cast<float>(norm.lines.length);
    share.for_each([&](float& x) { x -= mean; });
    return mean;
  }

  /// The squares of large float32 numbers fit only a double.
  template <class T>
  __device__ float factor_of(RowShare<kCount>& share) const {
    const T squares = share.template sum<T>([](T x) { return x * x; });
    return static_cast<float>(
        1 / std::sqrt(squares / static_cast<T>(norm.lines.length) + norm.epsilon));
  }

  __device__ void operator()() const {
    RowShare<kCount> share(norm, team);
    const bool is_half = norm.lines.dtype == DType::kFloat16;
    float mean = 0;
    if (norm.kind == NormKind::kStandard) {
      mean = center(share);
      // A mean that is rounded to float32 is not good enough for elements of that very type.
      mean += is_half ? mean - mean : center(share);
    }
    const float factor = is_half ? factor_of<float>(share) : factor_of<double>(share);
    share.for_each_pack([&](Floats<kCount>& pack, uint32_t column) {
      const Floats<kCount> scale = load_floats<kCount>(norm.scale.dtype, norm.scale.values, column);
      Floats<kCount> bias{};
      if (norm.bias.values != nullptr) {
        bias = load_floats<kCount>(norm.bias.dtype, norm.bias.values, column);
      }
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        pack.items[i] = pack.items[i] * factor * scale.items[i] + bias.items[i];
      }
      store_floats(norm.output.dtype, norm.output.values, share.offset(column), pack);
    });
    if (norm.means != nullptr && share.leads()) {
      norm.means[share.row()] = mean;
    }
    if (norm.factors != nullptr && share.leads()) {
      norm.factors[share.row()] = factor;
    }
  }
};

/// Whether it has one element for each column.
bool is_row(const NormOperand& operand, int64_t length) {
  const Spread::Run& run = operand.spread.runs[0];
  return operand.spread.run_count == 1 && run.period.value() == 1 && run.count.value() == length;
}

/// A warp for each row waits at no barrier. Where the rows are few, more threads load sooner.
uint32_t choose_team(const Queue& queue, int64_t rows, uint32_t packs, int pack) {
  const uint32_t most = std::min<uint32_t>(std::bit_ceil(packs), kRowThreads);
  uint32_t team = std::max(std::bit_ceil(blocks_for(packs, held_packs(pack))),
                           std::min<uint32_t>(most, kWarpSize));
  while (team < most && rows * team < int64_t{queue.multiprocessors} * kRowThreads) {
    team *= 2;
  }
  return team;
}

template <int kCount>
bool try_rows(const Queue& queue, const Norm& norm, bool is_softmax) {
  const auto packs = static_cast<uint32_t>(norm.lines.length / kCount);
  if (packs == 0 || packs > kRowThreads * held_packs(kCount)) {
    return false;
  }
  const uint32_t team = choose_team(queue, norm.lines.outer, packs, kCount);
  const dim3 grid(blocks_for(norm.lines.outer, kRowThreads / team));
  if (is_softmax) {
    launch(queue, grid, SoftmaxRows<kCount>{norm, team});
  } else {
    launch(queue, grid, StandardizeRows<kCount>{norm, team});
  }
  return true;
}

}  // namespace

bool try_norm_in_registers(const Queue& queue, const Norm& norm) {
  const int64_t length = norm.lines.length;
  const bool is_softmax = norm.kind == NormKind::kSoftmax || norm.kind == NormKind::kLogSoftmax;
  const bool is_layer_norm =
      (norm.kind == NormKind::kStandard || norm.kind == NormKind::kRootMeanSquare) &&
      is_row(norm.scale, length) && (norm.bias.values == nullptr || is_row(norm.bias, length));
  if (norm.lines.inner != 1 || !norm.activation.is_identity() || !(is_softmax || is_layer_norm)) {
    return false;
  }
  return length % kWidePack == 0 ? try_rows<kWidePack>(queue, norm, is_softmax)
                                 : try_rows<1>(queue, norm, is_softmax);
}

}  // namespace tiercel::cuda
