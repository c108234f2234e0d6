// Attention. A warp takes 16 queries that share a head of keys, and passes over those in tiles.
// Where that makes too few warps, the keys are dealt out among the warps of a block, and then among
// blocks, whose parts a second kernel merges.
#include <algorithm>

#include "cuda/kernels/attention_scores.cuh"
#include "cuda/kernels/divisor.h"

namespace tiercel::cuda {
namespace {

constexpr uint32_t kWarps = 4;
constexpr int64_t kMostSplits = 32;
/// Fewer keys for a block would not pay for the second kernel.
constexpr int64_t kFewestSplitKeys = 256;

/// Rows count the heads of a group within each position, so that a tile's see nearly the same keys.
struct Tiling {
  Divisor column_blocks;
  Divisor row_blocks;
  Divisor key_heads;
  Divisor group;
  uint32_t rows;
  /// Whether a block's warps have the same rows and different keys, rather than the reverse.
  bool shares_rows;
  uint32_t blocks;
  uint32_t splits;
  uint32_t keys_per_split;
};

/// Each split's sums, laid out as the result is, and the softmax of each of their rows.
struct Splits {
  float* sums;
  PartialSoftmax* softmaxes;
  uint32_t result_size;
  uint32_t result_rows;
  Divisor value_depth;
};

struct BlockTask {
  uint32_t item;
  uint32_t key_head;
  uint32_t first_row;
  uint32_t first_column;
};

template <class Products>
struct Attend {
  using T = typename Products::Element;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kPanels = Products::kPanels;
  static constexpr int kColumns = kPanels * kPanelColumns;
  static constexpr int kWidth = Products::kWidth;

  /// What the warps have found. Rows are padded against conflicts between banks.
  struct alignas(16) Findings {
    float sums[kWarps * kTileRows][kColumns + 4];
    float tops[kWarps * kTileRows];
    float totals[kWarps * kTileRows];
  };

  Attention attention;
  Tiling tiling;
  Splits splits;

  __device__ void operator()() const {
    __shared__ Findings findings;
    const uint32_t block_rows = tiling.shares_rows ? kTileRows : kWarps * kTileRows;
    uint32_t index = blockIdx.x;
    BlockTask task{};
    task.first_column = tiling.column_blocks.split(index) * kColumns;
    task.first_row = tiling.row_blocks.split(index) * block_rows;
    task.key_head = tiling.key_heads.split(index);
    task.item = index;
    attend(task, findings);
    __syncthreads();
    constexpr uint32_t kRuns = kColumns / kWidth;
    for (uint32_t run = threadIdx.x; run < block_rows * kRuns; run += kThreads) {
      const uint32_t row = run / kRuns;
      const uint32_t column = run % kRuns * kWidth;
      if (task.first_row + row < tiling.rows &&
          task.first_column + column < attention.value_depth) {
        write(task, findings, row, column);
      }
    }
  }

  __device__ uint32_t offset_of(const RowStrides& strides, const BlockTask& task,
                                uint32_t row) const {
    const uint32_t head = task.key_head * tiling.group.value() + tiling.group.split(row);
    return strides.offset(task.item, head, row);
  }

  __device__ TileOperands<T> shared_operands(const BlockTask& task) const {
    const auto head_of = [&](const HeadRows& rows) {
      return static_cast<const T*>(rows.data) + rows.strides.offset(task.item, task.key_head, 0);
    };
    TileOperands<T> operands{};
    operands.keys = head_of(attention.keys);
    operands.values = head_of(attention.values) + task.first_column;
    operands.key_stride = attention.keys.strides.position;
    operands.value_stride = attention.values.strides.position;
    operands.depth = attention.depth;
    operands.columns = attention.value_depth - task.first_column;
    return operands;
  }

  /// The warp's first tile of keys. It passes over whole steps that lie before the window.
  __device__ uint32_t first_tile(uint32_t window_start, uint32_t step) const {
    const uint32_t first = max(blockIdx.y * tiling.keys_per_split, window_start / step * step);
    return first + (tiling.shares_rows ? threadIdx.x / kWarpSize * kTileKeys : 0);
  }

  /// Of all the threads that share a row, one starts with its sink.
  __device__ PartialSoftmax first_softmax(const BlockTask& task, uint32_t row) const {
    PartialSoftmax softmax;
    if (attention.sinks.data != nullptr && blockIdx.y == 0 &&
        (!tiling.shares_rows || threadIdx.x < kWarpSize)) {
      const uint32_t head = offset_of({0, attention.sinks.head_stride, 0}, task, row);
      softmax.top = to_float(static_cast<const T*>(attention.sinks.data)[head]);
      softmax.add(softmax.top, own_member() == 0 ? 1 : 0);
    }
    return softmax;
  }

  __device__ void attend(const BlockTask& task, Findings& findings) const {
    const KeyLimits& limits = attention.limits;
    const uint32_t first_row =
        task.first_row + (tiling.shares_rows ? 0 : threadIdx.x / kWarpSize * kTileRows);
    ItemKeys keys = keys_of_item(attention, task.item);
    keys.limit = min(keys.limit, (blockIdx.y + 1) * tiling.keys_per_split);
    TileOperands<T> operands = shared_operands(task);
    const uint32_t last_row = min(first_row + kTileRows, tiling.rows) - 1;
    operands.end = first_row < tiling.rows ? keys.end(limits, tiling.group.quotient(last_row)) : 0;
    MaskRows mask{};
    PartialSoftmax softmaxes[kOwnRows];
#pragma unroll
    for (int own = 0; own < kOwnRows; ++own) {
      // Rows beyond the last repeat it, and are not written.
      const uint32_t row = min(first_row + own_quad() + own * 8, tiling.rows - 1);
      operands.queries[own] = static_cast<const T*>(attention.queries.data) +
                              offset_of(attention.queries.strides, task, row);
      mask.offsets[own] = offset_of(attention.mask.rows.strides, task, row);
      mask.starts[own] = keys.start(limits, tiling.group.quotient(row));
      mask.limits[own] = keys.end(limits, tiling.group.quotient(row));
      softmaxes[own] = first_softmax(task, row);
    }
    Products products(operands);
    OwnSums<kPanels> sums;
    const uint32_t step = tiling.shares_rows ? kWarps * kTileKeys : kTileKeys;
    uint32_t key = first_tile(keys.start(limits, tiling.group.quotient(first_row)), step);
    for (; key < operands.end; key += step) {
      OwnScores scores = {};
      OwnScores entries = {};
      const uint32_t first = key + own_member() * kOwnKeys;
      products.fetch(key);
      read_mask(attention.mask, mask, first, entries);
      __syncwarp();  // Threads read the mask in different ways, but multiply as one.
      products.score(scores);
#pragma unroll
      for (int own = 0; own < kOwnRows; ++own) {
        finish_scores(attention, entries[own], mask.seen(own, first), scores[own]);
        rescale(sums, own, weigh(softmaxes[own], scores[own]));
      }
      products.add_values(scores, sums);
    }
#pragma unroll
    for (int own = 0; own < kOwnRows; ++own) {
      hand_in(softmaxes[own], sums, own, findings);
    }
  }

  /// Turns scores into weights, and gives the factor for the earlier sums. A quad shares its top,
  /// but each member has its own total.
  __device__ static float weigh(PartialSoftmax& softmax, float (&scores)[kOwnKeys]) {
    float top = -INFINITY;
#pragma unroll
    for (int own = 0; own < kOwnKeys; ++own) {
      top = fmaxf(top, scores[own]);
    }
    top = fmaxf(top, __shfl_xor_sync(kWholeWarp, top, 1));
    top = fmaxf(top, __shfl_xor_sync(kWholeWarp, top, 2));
    const float factor = softmax.raise_to(top);
#pragma unroll
    for (int own = 0; own < kOwnKeys; ++own) {
      scores[own] = softmax.add(scores[own]);
    }
    return factor;
  }

  __device__ static void rescale(OwnSums<kPanels>& sums, int own, float factor) {
#pragma unroll
    for (int i = 0; i < kPanels * kOwnColumns; ++i) {
      sums.at(own, i / kOwnColumns, i % kOwnColumns) *= factor;
    }
  }

  __device__ static void hand_in(const PartialSoftmax& softmax, OwnSums<kPanels>& sums, int own,
                                 Findings& findings) {
    const uint32_t row = threadIdx.x / kWarpSize * kTileRows + own_quad() + own * 8;
    float total = softmax.total + __shfl_xor_sync(kWholeWarp, softmax.total, 1);
    total += __shfl_xor_sync(kWholeWarp, total, 2);
    if (own_member() == 0) {
      findings.tops[row] = softmax.top;
      findings.totals[row] = total;
    }
#pragma unroll
    for (int i = 0; i < kPanels * kOwnColumns; ++i) {
      const int panel = i / kOwnColumns;
      const int column = i % kOwnColumns;
      findings.sums[row][panel * kPanelColumns + own_member() * kOwnColumns + column] =
          sums.at(own, panel, column);
    }
  }

  __device__ void write(const BlockTask& task, const Findings& findings, uint32_t row,
                        uint32_t column) const {
    PartialSums<kWidth> merged;
#pragma unroll
    for (uint32_t warp = 0; warp < kWarps; ++warp) {
      const uint32_t part = row + warp * kTileRows;
      if (warp == 0 || tiling.shares_rows) {
        merged.merge({findings.tops[part], findings.totals[part]}, &findings.sums[part][column]);
      }
    }
    const uint32_t start = offset_of(attention.result_strides, task, task.first_row + row);
    const uint32_t offset = start + task.first_column + column;
    if (tiling.splits == 1) {
      const float factor = merged.softmax.final_factor(attention);
      Pack<T, kWidth> run;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        run.items[i] = from_float<T>(merged.sums[i] * factor);
      }
      store_pack(static_cast<T*>(attention.result) + offset, run);
      return;
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      splits.sums[blockIdx.y * splits.result_size + offset + i] = merged.sums[i];
    }
    if (offset == start) {
      splits.softmaxes[blockIdx.y * splits.result_rows + splits.value_depth.quotient(start)] =
          merged.softmax;
    }
  }
};

struct MergeSplits {
  Attention attention;
  Splits splits;
  uint32_t count;

  __device__ void operator()(uint32_t index) const {
    const uint32_t row = splits.value_depth.quotient(index);
    PartialSums<1> merged;
#pragma unroll 4
    for (uint32_t split = 0; split < count; ++split) {
      merged.merge(splits.softmaxes[split * splits.result_rows + row],
                   splits.sums + split * splits.result_size + index);
    }
    const float result = merged.sums[0] * merged.softmax.final_factor(attention);
    if (attention.dtype == DType::kFloat16) {
      static_cast<__half*>(attention.result)[index] = from_float<__half>(result);
    } else {
      static_cast<float*>(attention.result)[index] = result;
    }
  }
};

/// Whether all rows consist of aligned runs of 16 bytes.
bool has_wide_runs(const Attention& attention) {
  const uint32_t width = attention.dtype == DType::kFloat16 ? kWidest<__half> : kWidest<float>;
  const auto is_aligned = [&](const HeadRows& rows) {
    return reinterpret_cast<uintptr_t>(rows.data) % 16 == 0 &&
           (rows.strides.item | rows.strides.head | rows.strides.position) % width == 0;
  };
  return (attention.depth | attention.value_depth) % width == 0 && is_aligned(attention.queries) &&
         is_aligned(attention.keys) && is_aligned(attention.values);
}

/// 0 if tensor cores cannot do the work.
uint32_t tensor_panels(const Attention& attention) {
  const uint32_t panels =
      blocks_for(std::max(attention.depth, attention.value_depth), kPanelColumns);
  return attention.dtype == DType::kFloat16 && has_wide_runs(attention) && panels <= 2 ? panels : 0;
}

Tiling choose_tiling(const Queue& queue, const Attention& attention) {
  Tiling tiling{};
  tiling.key_heads = Divisor(attention.key_heads);
  tiling.group = Divisor(attention.heads / attention.key_heads);
  tiling.rows = tiling.group.value() * attention.positions;
  tiling.column_blocks =
      Divisor(tensor_panels(attention) > 0 ? 1 : blocks_for(attention.value_depth, kPanelColumns));
  const uint32_t matrices = attention.batch * attention.key_heads * tiling.column_blocks.value();
  const uint32_t enough_blocks = 2 * queue.multiprocessors;
  const uint32_t tall_blocks = blocks_for(tiling.rows, kWarps * kTileRows);
  const uint32_t keys = std::max(attention.limits.visible, 1U);
  tiling.shares_rows =
      keys > kTileKeys && (tiling.rows <= 2 * kTileRows || matrices * tall_blocks < enough_blocks);
  tiling.row_blocks =
      Divisor(tiling.shares_rows ? blocks_for(tiling.rows, kTileRows) : tall_blocks);
  tiling.blocks = matrices * tiling.row_blocks.value();
  const int64_t wanted =
      std::min({int64_t{enough_blocks / tiling.blocks}, keys / kFewestSplitKeys, kMostSplits});
  const uint32_t steps = blocks_for(keys, std::max<int64_t>(wanted, 1) * kWarps * kTileKeys);
  tiling.keys_per_split = steps * kWarps * kTileKeys;
  tiling.splits = blocks_for(keys, tiling.keys_per_split);
  return tiling;
}

uint32_t result_rows(const Attention& attention) {
  return attention.batch * attention.heads * attention.positions;
}

}  // namespace

int64_t attention_scratch_size(const Queue& queue, const Attention& attention) {
  const int64_t splits = choose_tiling(queue, attention).splits;
  return splits == 1 ? 0 : splits * result_rows(attention) * (attention.value_depth + 2);
}

void launch_attention(const Queue& queue, const Attention& attention, float* scratch) {
  const Tiling tiling = choose_tiling(queue, attention);
  Splits splits{scratch, nullptr, result_rows(attention) * attention.value_depth,
                result_rows(attention), Divisor(attention.value_depth)};
  if (tiling.splits > 1) {
    splits.softmaxes =
        reinterpret_cast<PartialSoftmax*>(scratch + tiling.splits * splits.result_size);
  }
  const dim3 grid(tiling.blocks, tiling.splits);
  if (tensor_panels(attention) == 1) {
    launch(queue, grid, Attend<TensorProducts<1>>{attention, tiling, splits});
  } else if (tensor_panels(attention) == 2) {
    launch(queue, grid, Attend<TensorProducts<2>>{attention, tiling, splits});
  } else if (attention.dtype == DType::kFloat16) {
    launch(queue, grid, Attend<PlainProducts<__half, 1>>{attention, tiling, splits});
  } else if (has_wide_runs(attention)) {
    launch(queue, grid, Attend<PlainProducts<float, 4>>{attention, tiling, splits});
  } else {
    launch(queue, grid, Attend<PlainProducts<float, 1>>{attention, tiling, splits});
  }
  if (tiling.splits > 1) {
    launch_each(queue, splits.result_size, MergeSplits{attention, splits, tiling.splits});
  }
}

}  // namespace tiercel::cuda
