// The two products of attention for one warp's tile of 16 queries by 32 keys, with tensor cores and
// without. Operands go from memory straight to registers.
//
// The warp is 8 quads of 4 members. Quad g has the rows g and g + 8. Of these, member t has the
// scores of the keys 8t to 8t + 7, and the sums of the columns 16t to 16t + 15 of every 64.
#pragma once

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/numbers.cuh"
#include "cuda/kernels/tensor_core.cuh"

namespace tiercel::cuda {

inline constexpr uint32_t kTileRows = 16;
inline constexpr uint32_t kTileKeys = 32;
inline constexpr int kOwnRows = 2;
inline constexpr int kOwnKeys = 8;
inline constexpr int kOwnColumns = 16;
inline constexpr int kPanelColumns = 64;

using OwnScores = float[kOwnRows][kOwnKeys];

/// Entry [panel][column % 8][2 * row + column / 8], which is how tensor cores hold them.
template <int kPanels>
struct OwnSums {
  float fragments[kPanels][8][4] = {};

  __device__ float& at(int row, int panel, int column) {
    return fragments[panel][column % 8][2 * row + column / 8];
  }
};

__device__ inline uint32_t own_quad() { return threadIdx.x % kWarpSize / 4; }
__device__ inline uint32_t own_member() { return threadIdx.x % 4; }

/// What one thread reads.
template <class T>
struct TileOperands {
  const T* queries[kOwnRows];
  const T* keys;
  /// From the block's first column.
  const T* values;
  uint32_t key_stride;
  uint32_t value_stride;
  uint32_t depth;
  uint32_t columns;
  /// Keys and values from this one on count as zeros.
  uint32_t end;
};

/// For float16 in aligned runs of 8, and no more than `kPanelCount` panels of depth. A sum does not
/// depend on the order of its terms, so keys and depth are numbered in the fragments such that each
/// thread's share is whole runs.
template <int kPanelCount>
class TensorProducts {
 public:
  using Element = __half;
  static constexpr int kPanels = kPanelCount;
  static constexpr int kWidth = 8;

  __device__ explicit TensorProducts(const TileOperands<__half>& operands) : operands_(operands) {
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) {
      load_line(operands.queries[row], true, queries_[row]);
    }
  }

  /// Starts all reads of a tile, so that they wait together.
  __device__ void fetch(uint32_t first_key) {
#pragma unroll
    for (int pair = 0; pair < kOwnKeys / 2; ++pair) {
      // A fragment's columns 2t and 2t + 1 end up with member t.
      const uint32_t key = first_key + own_quad() / 2 * kOwnKeys + 2 * pair + own_quad() % 2;
      load_line(operands_.keys + key * operands_.key_stride, key < operands_.end, keys_[pair]);
    }
#pragma unroll
    for (int own = 0; own < kOwnKeys; ++own) {
      const uint32_t key = first_key + own_member() * kOwnKeys + own;
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        const uint32_t column = panel * kPanelColumns + own_quad() * kWidth;
        values_[own][panel] = load_run(operands_.values + key * operands_.value_stride + column,
                                       key < operands_.end && column < operands_.columns);
      }
    }
  }

  __device__ void score(OwnScores& scores) const {
#pragma unroll
    for (int pair = 0; pair < kOwnKeys / 2; ++pair) {
      float sums[4] = {};
#pragma unroll
      for (int step = 0; step < 2 * kRuns; ++step) {
        const uint32_t* upper = queries_[0][step / 2].items + step % 2 * 2;
        const uint32_t* lower = queries_[1][step / 2].items + step % 2 * 2;
        const uint32_t* key = keys_[pair][step / 2].items + step % 2 * 2;
        multiply_fragments(sums, {upper[0], lower[0], upper[1], lower[1]}, {key[0], key[1]});
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        scores[i / 2][2 * pair + i % 2] = sums[i];
      }
    }
  }

  __device__ void add_values(const OwnScores& weights, OwnSums<kPanels>& sums) const {
#pragma unroll
    for (int key = 0; key < kOwnKeys; key += 4) {
      const uint32_t left[4] = {narrow_pair(weights[0] + key), narrow_pair(weights[1] + key),
                                narrow_pair(weights[0] + key + 2),
                                narrow_pair(weights[1] + key + 2)};
#pragma unroll
      for (int index = 0; index < kPanels * kWidth; ++index) {
        const int panel = index / kWidth;
        const int column = index % kWidth;
        multiply_fragments(sums.fragments[panel][column], left,
                           {value_pair(key, panel, column), value_pair(key + 2, panel, column)});
      }
    }
  }

 private:
  using Run = Pack<uint32_t, 4>;
  /// Of a query or a key, for each member.
  static constexpr int kRuns = kPanels * kPanelColumns / (4 * kWidth);

  __device__ static Run load_run(const __half* address, bool exists) {
    Run run{};
    if (exists) {
      run = load_pack<4>(reinterpret_cast<const uint32_t*>(address));
    }
    return run;
  }

  __device__ void load_line(const __half* line, bool exists, Run (&runs)[kRuns]) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const uint32_t first = (4 * run + own_member()) * kWidth;
      runs[run] = load_run(line + first, exists && first < operands_.depth);
    }
  }

  __device__ static uint32_t narrow_pair(const float* numbers) {
    const __half2_raw pair = __floats2half2_rn(numbers[0], numbers[1]);
    return pair.x | (static_cast<uint32_t>(pair.y) << 16U);
  }

  /// One column of the values of `key` and the next.
  __device__ uint32_t value_pair(int key, int panel, int column) const {
    const uint32_t first = values_[key][panel].items[column / 2];
    const uint32_t second = values_[key + 1][panel].items[column / 2];
    return column % 2 == 0 ? (first & 0xFFFFU) | (second << 16U)
                           : (first >> 16U) | (second & 0xFFFF0000U);
  }

  TileOperands<__half> operands_;
  Run queries_[kOwnRows][kRuns];
  Run keys_[kOwnKeys / 2][kRuns];
  Run values_[kOwnKeys][kPanels];
};

/// For any depth, in aligned runs of `kRunLength`.
template <class T, int kRunLength>
class PlainProducts {
 public:
  using Element = T;
  static constexpr int kPanels = 1;
  static constexpr int kWidth = kRunLength;

  __device__ explicit PlainProducts(const TileOperands<T>& operands) : operands_(operands) {}

  __device__ void fetch(uint32_t first_key) { first_key_ = first_key; }

  /// The scores of keys beyond the end are those of the last.
  __device__ void score(OwnScores& scores) const {
#pragma unroll 2
    for (uint32_t first = 0; first < operands_.depth; first += kWidth) {
      const Run upper = load_pack<kWidth>(operands_.queries[0] + first);
      const Run lower = load_pack<kWidth>(operands_.queries[1] + first);
#pragma unroll
      for (int own = 0; own < kOwnKeys; ++own) {
        const uint32_t key = min(first_key_ + own_member() * kOwnKeys + own, operands_.end - 1);
        const Run run = load_pack<kWidth>(operands_.keys + key * operands_.key_stride + first);
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          scores[0][own] += to_float(upper.items[i]) * to_float(run.items[i]);
          scores[1][own] += to_float(lower.items[i]) * to_float(run.items[i]);
        }
      }
    }
  }

  __device__ void add_values(const OwnScores& weights, OwnSums<1>& sums) const {
#pragma unroll 1
    for (uint32_t member = 0; member < 4 && first_key_ + member * kOwnKeys < operands_.end;
         ++member) {
#pragma unroll
      for (int own = 0; own < kOwnKeys; ++own) {
        const float upper = __shfl_sync(kWholeWarp, weights[0][own], member, 4);
        const float lower = __shfl_sync(kWholeWarp, weights[1][own], member, 4);
        add_value(first_key_ + member * kOwnKeys + own, upper, lower, sums);
      }
    }
  }

 private:
  using Run = Pack<T, kWidth>;

  __device__ void add_value(uint32_t key, float upper, float lower, OwnSums<1>& sums) const {
#pragma unroll
    for (int first = 0; first < kOwnColumns; first += kWidth) {
      const uint32_t column = own_member() * kOwnColumns + first;
      Run run{};
      if (key < operands_.end && column < operands_.columns) {
        run = load_pack<kWidth>(operands_.values + key * operands_.value_stride + column);
      }
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        sums.at(0, 0, first + i) += upper * to_float(run.items[i]);
        sums.at(1, 0, first + i) += lower * to_float(run.items[i]);
      }
    }
  }

  TileOperands<T> operands_;
  uint32_t first_key_ = 0;
};

}  // namespace tiercel::cuda
