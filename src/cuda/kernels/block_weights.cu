// Weights that are quantised in blocks become floats in registers, a run at a time.
#include <algorithm>

#include "cuda/kernels/any_number.cuh"
#include "cuda/kernels/block_weights.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/words.cuh"

namespace tiercel::cuda {
namespace {

/// A product's blocks consist of whole runs of this many weights.
constexpr int kRun = 16;

__device__ float read_real(const Reals& reals, int64_t index) {
  return load_floats<1>(reals.dtype, reals.data, static_cast<uint32_t>(index)).items[0];
}

__device__ float read_packed(const BlockLines& lines, const uint8_t* bytes, int64_t index) {
  const int64_t position = index * lines.bits;
  const uint32_t byte = bytes[position / 8];
  return static_cast<float>(((byte >> (position % 8)) & ((1U << lines.bits) - 1)) ^ lines.sign);
}

/// What turns the integers of one block into the numbers that they stand for.
struct Scaling {
  float zero;
  float scale;

  __device__ float operator()(float number) const { return (number - zero) * scale; }
};

__device__ Scaling scaling_at(const BlockLines& lines, int64_t line, uint32_t position) {
  const uint32_t block = lines.block.quotient(position);
  Scaling scaling{lines.default_zero, read_real(lines.scales, line * lines.blocks + block)};
  if (lines.real_zeros.data != nullptr) {
    scaling.zero = read_real(lines.real_zeros, line * lines.blocks + block);
  } else if (lines.packed_zeros != nullptr) {
    scaling.zero = read_packed(lines, lines.packed_zeros, line * lines.zero_stride + block);
  }
  return scaling;
}

template <int kBits>
__device__ Floats<kRun> unpack_run(const uint8_t* bytes, const Scaling& scaling) {
  constexpr int kPerWord = 32 / kBits;
  const auto words = load_pack<kRun / kPerWord>(reinterpret_cast<const uint32_t*>(bytes));
  Floats<kRun> run;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const uint32_t number = words.items[i / kPerWord] >> (i % kPerWord * kBits);
    run.items[i] = scaling(static_cast<float>(number & ((1U << kBits) - 1)));
  }
  return run;
}

/// The weights of a product's column from `first` on, which is a multiple of kRun.
__device__ Floats<kRun> read_weights(const BlockLines& lines, uint32_t column, uint32_t first) {
  const uint8_t* bytes = lines.numbers + (column * lines.stride + first) / 8 * lines.bits;
  const Scaling scaling = scaling_at(lines, column, first);
  if (lines.bits == 4) {
    return unpack_run<4>(bytes, scaling);
  }
  return lines.bits == 8 ? unpack_run<8>(bytes, scaling) : unpack_run<2>(bytes, scaling);
}

/// Sums the products of a run of weights with a row of the left matrix.
__device__ float multiply_run(const BlockProduct& product, uint32_t row, uint32_t first,
                              const Floats<kRun>& weights) {
  const uint32_t start = row * product.depth + first;
  float sum = 0;
  if (product.depth % kRun == 0) {
    const Floats<kRun> left = load_floats<kRun>(product.dtype, product.left, start);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      sum += left.items[i] * weights.items[i];
    }
    return sum;
  }
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    if (first + i < product.depth) {
      sum += read_real({product.left, product.dtype}, start + i) * weights.items[i];
    }
  }
  return sum;
}

__device__ void finish(const BlockProduct& product, uint32_t row, uint32_t column, float sum) {
  const uint32_t index = row * product.columns + column;
  sum += product.bias.data != nullptr ? read_real(product.bias, column) : 0;
  sum += product.addend.data != nullptr ? read_real(product.addend, index) : 0;
  store_floats<1>(product.dtype, product.output, index, {activated(product.activation, sum)});
}

/// A warp takes a column, and its threads take that column's runs in turn.
struct MultiplyFewRows {
  static constexpr uint32_t kWarps = 4;
  static constexpr int kThreads = kWarps * kWarpSize;

  BlockProduct product;

  __device__ void operator()() const {
    const uint32_t column = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
    const uint32_t lane = threadIdx.x % kWarpSize;
    if (column >= product.columns) {
      return;
    }
    float sums[kFewRows] = {};
    for (uint32_t first = lane * kRun; first < product.depth; first += kWarpSize * kRun) {
      const Floats<kRun> weights = read_weights(product.weights, column, first);
#pragma unroll
      for (uint32_t row = 0; row < kFewRows; ++row) {
        sums[row] += row < product.rows ? multiply_run(product, row, first, weights) : 0;
      }
    }
    float own = 0;
#pragma unroll
    for (uint32_t row = 0; row < kFewRows; ++row) {
      const float total = row < product.rows ? sum_over_warp(sums[row]) : 0;
      own = row == lane ? total : own;
    }
    if (lane < product.rows) {
      finish(product, lane, column, own);
    }
  }

  __device__ static float sum_over_warp(float value) {
#pragma unroll
    for (unsigned distance = kWarpSize / 2; distance > 0; distance /= 2) {
      value += __shfl_xor_sync(kWholeWarp, value, distance);
    }
    return value;
  }
};

struct ExpandSlab {
  BlockProduct product;
  Slab slab;
  Divisor runs;

  __device__ void operator()(uint32_t column) const {
    const uint32_t first = runs.split(column) * kRun;
    const Floats<kRun> weights = read_weights(product.weights, slab.first + column, first);
    const uint32_t start = column * product.depth + first;
    if (product.depth % kRun == 0) {
      store_floats(product.dtype, slab.data, start, weights);
      return;
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (first + i < product.depth) {
        store_floats<1>(product.dtype, slab.data, start + i, {weights.items[i]});
      }
    }
  }
};

struct FinishSlab {
  BlockProduct product;
  Slab slab;
  Divisor columns;

  __device__ void operator()(uint32_t index) const {
    uint32_t row = index;
    const uint32_t column = columns.split(row);
    finish(product, row, slab.first + column, read_real({slab.data, product.dtype}, index));
  }
};

struct LookUp {
  BlockGather gather;

  __device__ void operator()(uint32_t index) const {
    const BlockLines& table = gather.table;
    uint32_t rest = index;
    const uint32_t position = gather.line_length.split(rest);
    const uint32_t line_in_slice = gather.lines_per_slice.split(rest);
    const int64_t given = read_index(gather.indices, rest);
    float value = 0;
    if (given >= -gather.slices && given < gather.slices) {
      const int64_t slice = given < 0 ? given + gather.slices : given;
      const int64_t line = slice * gather.lines_per_slice.value() + line_in_slice;
      const float number = read_packed(table, table.numbers, line * table.stride + position);
      value = scaling_at(table, line, position)(number);
    } else if (gather.reporter.fault != nullptr && position == 0 && line_in_slice == 0) {
      report(gather.reporter, given, gather.slices);
    }
    store_floats<1>(table.scales.dtype, gather.output, index, {value});
  }
};

}  // namespace

void launch_block_product(const Queue& queue, const BlockProduct& product) {
  launch(queue, dim3(blocks_for(product.columns, MultiplyFewRows::kWarps)),
         MultiplyFewRows{product});
}

void launch_expand_slab(const Queue& queue, const BlockProduct& product, const Slab& slab) {
  const int64_t runs = blocks_for(product.depth, kRun);
  launch_each(queue, slab.columns * runs,
              ExpandSlab{product, slab, Divisor(std::max<int64_t>(runs, 1))});
}

void launch_finish_slab(const Queue& queue, const BlockProduct& product, const Slab& slab) {
  launch_each(queue, int64_t{product.rows} * slab.columns,
              FinishSlab{product, slab, Divisor(slab.columns)});
}

void launch_block_gather(const Queue& queue, const BlockGather& gather) {
  launch_each(queue, gather.output_size, LookUp{gather});
}

}  // namespace tiercel::cuda
