// A window is one thread's if it is small. A large one is shared among threads of a block, and a
// vast one among blocks too, whose results a second kernel combines. The order is always the same.
#include <algorithm>

#include "cuda/kernels/divisor.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/numbers.cuh"
#include "cuda/kernels/pool.h"

namespace tiercel::cuda {
namespace {

constexpr int kBlockThreads = 256;
/// The loads that a thread has in flight.
constexpr int kTapsAtOnce = 5;
/// The shares that one thread combines between two barriers.
constexpr uint32_t kJoinedAtOnce = 8;

/// It passes over NaN, as fmaxf does.
struct Maximum {
  using Total = float;
  static constexpr bool kDivides = false;
  __device__ static float start() { return -INFINITY; }
  __device__ static float term(float x, double /*order*/) { return x; }
  __device__ static float combine(float a, float b) { return fmaxf(a, b); }
  __device__ static float finish(float total, double /*order*/) { return total; }
};

struct Mean {
  using Total = float;
  static constexpr bool kDivides = true;
  __device__ static float start() { return 0; }
  __device__ static float term(float x, double /*order*/) { return x; }
  __device__ static float combine(float a, float b) { return a + b; }
  __device__ static float finish(float total, double /*order*/) { return total; }
};

/// In double, since the powers leave the range of float long before the norm does.
struct Norm {
  using Total = double;
  static constexpr bool kDivides = false;
  __device__ static double start() { return 0; }
  __device__ static double term(float x, double order) {
    const double size = fabsf(x);
    return order == 2 ? size * size : pow(size, order);
  }
  __device__ static double combine(double a, double b) { return a + b; }
  __device__ static float finish(double total, double order) {
    return static_cast<float>(pow(total, 1 / order));
  }
};

/// How the work is shared out. An item is a pack of channels at one pixel of the output.
struct Division {
  int pack_size;
  Divisor packs;
  Divisor outputs[kPoolAxes];
  /// The most taps that lie inside the input, along each axis and in all.
  Divisor reaches[kPoolAxes];
  uint32_t taps;
  uint32_t items;
  /// The threads of a block that share an item, and how far apart they are. Powers of two.
  Divisor shares;
  Divisor share_distance;
  /// The blocks that share an item.
  uint32_t slices;
};

Division divide(const Queue& queue, const Pool& pool) {
  const int widest = pool.dtype == DType::kFloat16 ? kWidest<__half> : kWidest<float>;
  Division division{};
  division.pack_size = pool.inner % widest == 0 && pool.kind != PoolKind::kNorm ? widest : 1;
  const int64_t packs = pool.inner / division.pack_size;
  int64_t items = pool.outer * packs;
  int64_t taps = 1;
  for (int i = 0; i < kPoolAxes; ++i) {
    const int64_t reach = std::min(pool.axes[i].kernel, pool.axes[i].input);
    division.outputs[i] = Divisor(pool.axes[i].output);
    division.reaches[i] = Divisor(std::max<int64_t>(reach, 1));
    items *= pool.axes[i].output;
    taps *= reach;
  }
  // Neighbouring threads read neighbouring bytes: those of other items, or else of other taps.
  const bool runs_along_taps = packs == 1 && pool.axes[kPoolAxes - 1].output == 1;
  const int64_t neighbours = runs_along_taps ? 1 : std::min<int64_t>(items, 8);
  const int64_t enough_threads = int64_t{queue.multiprocessors} * 1024;
  int64_t shares = 1;
  while (2 * shares * neighbours <= kBlockThreads && taps > 2 * kTapsAtOnce * shares &&
         (items * shares < enough_threads || (runs_along_taps && shares < kWarpSize))) {
    shares *= 2;
  }
  // A second kernel costs about as much as this many taps.
  constexpr int64_t kLongRun = 64;
  const int64_t slices = taps / shares <= kLongRun ? 1
                                                   : std::min(taps / shares / (2 * kTapsAtOnce),
                                                              enough_threads / (items * shares));
  division.packs = Divisor(packs);
  division.taps = static_cast<uint32_t>(taps);
  division.items = static_cast<uint32_t>(items);
  division.shares = Divisor(shares);
  division.share_distance = Divisor(runs_along_taps ? 1 : kBlockThreads / shares);
  division.slices = static_cast<uint32_t>(std::clamp<int64_t>(slices, 1, 1024));
  return division;
}

/// The first tap of a window from `origin` that lies at `bound` or after it.
__device__ int64_t first_reaching(const PoolAxis& axis, int64_t origin, int64_t bound) {
  const int64_t distance = bound > origin ? bound - origin : 0;
  const int64_t taps =
      axis.dilation == 1 ? distance : (distance + axis.dilation - 1) / axis.dilation;
  return taps < axis.kernel ? taps : axis.kernel;
}

/// The part of a window that lies inside the input. Offsets, in elements, may wrap round where
/// there is no tap for them to lead to.
struct Cover {
  uint32_t first = 0;
  uint32_t counts[kPoolAxes];
  uint32_t steps[kPoolAxes];
  float divisor = 1;
};

template <class T, int kCount, class Reducer>
struct PoolWindows {
  static constexpr int kThreads = kBlockThreads;
  using Total = typename Reducer::Total;

  Pool job;
  Division division;
  Total* partials;

  __device__ Cover locate(uint32_t item) const {
    Cover cover;
    cover.first = division.packs.split(item) * kCount;
    auto stride = static_cast<uint32_t>(job.inner);
#pragma unroll
    for (int i = kPoolAxes - 1; i >= 0; --i) {
      const PoolAxis& axis = job.axes[i];
      const int64_t origin = division.outputs[i].split(item) * axis.stride - axis.pad_begin;
      const int64_t begin = first_reaching(axis, origin, 0);
      cover.counts[i] = static_cast<uint32_t>(first_reaching(axis, origin, axis.input) - begin);
      cover.first += static_cast<uint32_t>(origin + begin * axis.dilation) * stride;
      cover.steps[i] = static_cast<uint32_t>(axis.dilation) * stride;
      stride *= static_cast<uint32_t>(axis.input);
      if constexpr (Reducer::kDivides) {
        cover.divisor *=
            static_cast<float>(job.kind == PoolKind::kMeanWithPads
                                   ? first_reaching(axis, origin, axis.input + axis.pad_end)
                                   : cover.counts[i]);
      }
    }
    cover.first += item * stride;
    return cover;
  }

  /// Takes in this thread's share of the taps.
  __device__ void accumulate(const Cover& cover, uint32_t share, Total (&totals)[kCount]) const {
    const uint32_t step = division.shares.value() * division.slices;
    constexpr int kAtOnce = std::is_same_v<Reducer, Norm> ? 1 : kTapsAtOnce;
#pragma unroll 1
    for (uint32_t tap = share; tap < division.taps; tap += kAtOnce * step) {
      Pack<T, kCount> values[kAtOnce];
      bool is_inside[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        uint32_t z = min(tap + i * step, division.taps);
        const uint32_t x = division.reaches[2].split(z);
        const uint32_t y = division.reaches[1].split(z);
        is_inside[i] = z < cover.counts[0] && y < cover.counts[1] && x < cover.counts[2];
        const uint32_t offset =
            cover.first + z * cover.steps[0] + y * cover.steps[1] + x * cover.steps[2];
        // Behind a branch, each load might wait for the one before it.
        values[i] =
            load_pack<kCount>(static_cast<const T*>(job.input) + (is_inside[i] ? offset : 0));
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
#pragma unroll
        for (int j = 0; j < kCount; ++j) {
          const Total term = Reducer::term(to_float(values[i].items[j]), job.order);
          totals[j] = is_inside[i] ? Reducer::combine(totals[j], term) : totals[j];
        }
      }
    }
  }

  /// Leaves the totals of all shares with the first.
  __device__ void join_shares(uint32_t share, Total (&totals)[kCount]) const {
    __shared__ Total offered[kCount][kThreads];
#pragma unroll 1
    for (uint32_t left = division.shares.value(); left > 1; left /= kJoinedAtOnce) {
      const uint32_t kept = max(left / kJoinedAtOnce, 1U);
      // A thread offers once, so nothing is overwritten and one barrier a round is enough.
      if (share >= kept && share < left) {
#pragma unroll
        for (int j = 0; j < kCount; ++j) {
          offered[j][threadIdx.x] = totals[j];
        }
      }
      __syncthreads();
#pragma unroll
      for (uint32_t i = 1; i < kJoinedAtOnce; ++i) {
        if (share < kept && i * kept < left) {
          const uint32_t other = threadIdx.x + i * kept * division.share_distance.value();
#pragma unroll
          for (int j = 0; j < kCount; ++j) {
            totals[j] = Reducer::combine(totals[j], offered[j][other]);
          }
        }
      }
    }
  }

  __device__ void operator()() const {
    uint32_t group = threadIdx.x;
    const uint32_t lane = division.share_distance.split(group);
    const uint32_t share = division.shares.split(group);
    const uint32_t item = blockIdx.x * division.shares.quotient(kThreads) +
                          group * division.share_distance.value() + lane;
    Total totals[kCount];
#pragma unroll
    for (int j = 0; j < kCount; ++j) {
      totals[j] = Reducer::start();
    }
    // Threads beyond the last item repeat it, since all must reach the barriers.
    const Cover cover = locate(min(item, division.items - 1));
    accumulate(cover, blockIdx.y * division.shares.value() + share, totals);
    join_shares(share, totals);
    if (share != 0 || item >= division.items) {
      return;
    }
    Pack<T, kCount> results;
#pragma unroll
    for (int j = 0; j < kCount; ++j) {
      const Total total = Reducer::kDivides ? totals[j] / cover.divisor : totals[j];
      if (division.slices > 1) {
        partials[(item * kCount + j) * division.slices + blockIdx.y] = total;
      }
      results.items[j] = from_float<T>(Reducer::finish(total, job.order));
    }
    if (division.slices == 1) {
      store_pack(static_cast<T*>(job.output) + item * kCount, results);
    }
  }
};

/// A warp combines the slices of one element.
template <class T, class Reducer>
struct JoinSlices {
  static constexpr int kThreads = kWarpSize;
  using Total = typename Reducer::Total;

  const Total* partials;
  uint32_t slices;
  double order;
  T* output;

  __device__ void operator()() const {
    Total total = Reducer::start();
    for (uint32_t slice = threadIdx.x; slice < slices; slice += kThreads) {
      total = Reducer::combine(total, partials[blockIdx.x * slices + slice]);
    }
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      total = Reducer::combine(total, __shfl_xor_sync(kWholeWarp, total, distance));
    }
    if (threadIdx.x == 0) {
      output[blockIdx.x] = from_float<T>(Reducer::finish(total, order));
    }
  }
};

template <class T, int kCount, class Reducer>
void launch_windows(const Queue& queue, const Pool& pool, const Division& division, void* scratch) {
  auto* partials = static_cast<typename Reducer::Total*>(scratch);
  const uint32_t blocks = blocks_for(division.items, kBlockThreads / division.shares.value());
  launch(queue, dim3(blocks, division.slices),
         PoolWindows<T, kCount, Reducer>{pool, division, partials});
  if (division.slices > 1) {
    launch(queue, dim3(division.items * kCount),
           JoinSlices<T, Reducer>{partials, division.slices, pool.order,
                                  static_cast<T*>(pool.output)});
  }
}

template <class T, int kCount>
void launch_maximum_or_mean(const Queue& queue, const Pool& pool, const Division& division,
                            void* scratch) {
  if (pool.kind == PoolKind::kMaximum) {
    launch_windows<T, kCount, Maximum>(queue, pool, division, scratch);
  } else {
    launch_windows<T, kCount, Mean>(queue, pool, division, scratch);
  }
}

template <class T>
struct NormalizeLocally {
  LocalResponse job;
  Divisor inner;
  Divisor channels;

  __device__ void operator()(uint32_t index) const {
    uint32_t rest = inner.quotient(index);
    const int64_t channel = channels.split(rest);
    const T* own = static_cast<const T*>(job.input) + index;
    const int64_t last = min(job.size / 2, job.channels - 1 - channel);
    float squares = 0;
    for (int64_t near = -min((job.size - 1) / 2, channel); near <= last; ++near) {
      const float value = to_float(own[near * job.inner]);
      squares += value * value;
    }
    static_cast<T*>(job.output)[index] =
        from_float<T>(to_float(*own) / powf(job.bias + job.alpha * squares, job.beta));
  }
};

}  // namespace

int64_t pool_scratch_bytes(const Queue& queue, const Pool& pool) {
  const Division division = divide(queue, pool);
  const int64_t partials = int64_t{division.items} * division.pack_size * division.slices;
  return division.slices > 1 ? partials * static_cast<int64_t>(sizeof(Norm::Total)) : 0;
}

void launch_pool(const Queue& queue, const Pool& pool, void* scratch) {
  const Division division = divide(queue, pool);
  with_stored_float(pool.dtype, [&]<class T>(T) {
    if (pool.kind == PoolKind::kNorm) {
      launch_windows<T, 1, Norm>(queue, pool, division, scratch);
    } else if (division.pack_size == 1) {
      launch_maximum_or_mean<T, 1>(queue, pool, division, scratch);
    } else {
      launch_maximum_or_mean<T, kWidest<T>>(queue, pool, division, scratch);
    }
  });
}

void launch_local_response(const Queue& queue, const LocalResponse& response) {
  with_stored_float(response.dtype, [&]<class T>(T) {
    launch_each(queue, response.outer * response.channels * response.inner,
                NormalizeLocally<T>{response, Divisor(response.inner), Divisor(response.channels)});
  });
}

}  // namespace tiercel::cuda
