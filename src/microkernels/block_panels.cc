// Products with panels of quantised weights: cutting the input into chunks, and the order in which
// those meet the weights.
#include <cfloat>
#include <cmath>

#include "microkernels/by_name.h"
#include "microkernels/panels.h"
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/block_panels.cc"
#include <hwy/foreach_target.h>

#include "microkernels/block_steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

/// Up to so many rows, memory is slower than arithmetic, and several panels are read at once.
constexpr int64_t kMostStreamedRows = 8;
constexpr int64_t kStreams = 6;
static_assert(kStreams * kMostStreamedRows <= kMostBlockRows);

/// Zeros follow the row.
HWY_INLINE Vector read_padded(std::span<const float> row, int64_t at) {
  const int64_t left = std::ssize(row) - at;
  if (left >= kLanes) {
    return load(row.data() + at);
  }
  return left > 0 ? Part{left}.read(row.data() + at) : hn::Zero(Floats());
}

void prepare_floats(const BlockFormat& format, std::span<const float> row, FloatChunk* chunks,
                    int64_t stride) {
  const int64_t length = format.chunk();
  float factors[kLongestChunk];
  for (int64_t i = 0; i < length; ++i) {
    factors[i] = 1.0F / static_cast<float>(1 << excess_bits(format.bits, i));
  }
  for (int64_t first = 0; first < std::ssize(row); first += length, chunks += stride) {
    Vector sum = hn::Zero(Floats());
    for (int64_t i = 0; i < length; i += kLanes) {
      const Vector values = read_padded(row, first + i);
      store(hn::Mul(values, load(factors + i)), chunks->values + i);
      sum = hn::Add(sum, values);
    }
    chunks->sum = hn::GetLane(hn::SumOfLanes(Floats(), sum));
  }
}

/// Compared as integers, NaN is the largest of all.
HWY_INLINE float largest_magnitude(std::span<const float> values) {
  Words largest = hn::Zero(Ints());
  for (int64_t at = 0; at < std::ssize(values); at += kLanes) {
    largest = hn::Max(largest, hn::BitCast(Ints(), hn::Abs(read_padded(values, at))));
  }
  return hn::GetLane(hn::BitCast(Floats(), hn::MaxOfLanes(Ints(), largest)));
}

/// Puts 16 bytes in the order of the planes that they are multiplied by.
HWY_INLINE void order_like_planes(int bits, int8_t* values) {
  using Bytes = int8_t __attribute__((vector_size(16)));
  Bytes x;
  hwy::CopyBytes<sizeof(x)>(values, &x);
  if (bits == 4) {
    x = __builtin_shufflevector(x, x, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
  } else if (bits == 2) {
    x = __builtin_shufflevector(x, x, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  }
  hwy::CopyBytes<sizeof(x)>(&x, values);
}

void prepare_rounded(const BlockFormat& format, std::span<const float> row, RoundedChunk* chunks,
                     int64_t stride) {
  const hn::Rebind<int8_t, Floats> bytes;
  const int64_t length = format.chunk();
  for (int64_t start = 0; start < std::ssize(row); start += format.block) {
    const auto block = row.subspan(start, HWY_MIN(format.block, std::ssize(row) - start));
    const float largest = largest_magnitude(block);
    // No multiple of an infinite step is right, so that spoils the row as NaN does.
    const float scale = largest <= FLT_MAX ? largest / 127 : NAN;
    const Vector inverse = splat(scale >= FLT_MIN ? 127 / largest : 0);
    for (int64_t first = 0; first < std::ssize(block); first += length, chunks += stride) {
      Words sum = hn::Zero(Ints());
      for (int64_t i = 0; i < length; i += kLanes) {
        const Words whole = hn::NearestInt(hn::Mul(read_padded(block, first + i), inverse));
        hn::StoreU(hn::DemoteTo(bytes, whole), bytes, chunks->values + i);
        sum = hn::Add(sum, whole);
      }
      for (int64_t i = 0; i < length; i += 16) {
        order_like_planes(format.bits, chunks->values + i);
      }
      chunks->sum = static_cast<float>(hn::GetLane(hn::SumOfLanes(Ints(), sum)));
      chunks->scale = scale;
    }
  }
}

HWY_NOINLINE void write_panel(const float* sums, const PanelRun& run, int64_t panel) {
  const Epilogue& epilogue = run.epilogue;
  const Vector low = splat(epilogue.low);
  const Vector high = splat(epilogue.high);
  for (int64_t row = 0; row < run.rows; ++row) {
    for (int64_t at = 0; at < kPanelWidth; at += kLanes) {
      const int64_t column = panel * kPanelWidth + at;
      Vector sum = hn::Add(load(sums + row * kPanelWidth + at), load_bias(epilogue, column));
      if (epilogue.addend != nullptr) {
        sum = hn::Add(sum, load(epilogue.addend + row * epilogue.addend_stride + column));
      }
      store(clamp(sum, low, high), run.output + row * run.output_stride + column);
    }
  }
}

/// The processor's prefetcher brings weights only as far as the level 2 cache, and a chunk has too
/// many instructions for the loads of the next to be started meanwhile.
template <int kChunkBits>
HWY_INLINE void prefetch_next_chunk(const std::byte* words) {
  constexpr int64_t kBytes = kChunkBits / 8 * kPanelWidth + kWordRowBytes;
  TIERCEL_UNROLL
  for (int64_t at = 0; at < kBytes; at += kFloatsPerLine * sizeof(float)) {
    __builtin_prefetch(words + kBytes + at);
  }
}

/// Calls `add(weights, chunk, sums)` for each chunk of each panel, and writes the sums out. A
/// column has at most kChunkBits in a chunk.
template <int kChunkBits, class Add>
HWY_INLINE void sum_panels(const BlockFormat& format, const PanelRun& run, const Add& add) {
  const int64_t chunks = (run.depth + format.chunk() - 1) / format.chunk();
  const int64_t chunks_per_block = format.block / format.chunk();
  const int64_t chunk_bytes = format.chunk() / 8 * format.bits * kPanelWidth;
  const int64_t parameter_bytes = format.parameter_bytes() * kPanelWidth;
  const ZeroPoints zero_points = format.zero_points;
  const int64_t length =
      run.rows <= kMostStreamedRows ? (run.panels + kStreams - 1) / kStreams : run.panels;
  const int64_t spacing = length * run.panel_bytes;
  const int64_t tile = run.rows * kPanelWidth;
  HWY_ALIGN float sums[kMostBlockRows * kPanelWidth];
  for (int64_t first = 0; first < length; ++first) {
    const int64_t streams = (run.panels - first + length - 1) / length;
    float* const end = std::fill_n(sums, streams * tile, 0.0F);
    const std::byte* parameters = nullptr;
    const std::byte* words = run.weights + first * run.panel_bytes;
    for (int64_t chunk = 0, next_block = 0; chunk < chunks; ++chunk, words += chunk_bytes) {
      if (chunk == next_block) {
        parameters = words;
        words += parameter_bytes;
        next_block += chunks_per_block;
      }
      int64_t offset = 0;
      for (float* target = sums; target != end; target += tile, offset += spacing) {
        prefetch_next_chunk<kChunkBits>(words + offset);
        add(WeightChunk{parameters + offset, words + offset, zero_points}, chunk, target);
      }
    }
    for (int64_t stream = 0; stream < streams; ++stream) {
      write_panel(sums + stream * tile, run, first + stream * length);
    }
  }
}

template <int kBits>
void multiply_floats_as(const BlockFormat& format, const FloatChunk* chunks, int64_t stride,
                        const PanelRun& run) {
  const int64_t length = format.chunk();
  const int64_t count = run.rows;
  sum_panels<kLongestChunk * kBits>(
      format, run, [&](const WeightChunk& weights, int64_t chunk, float* sums) HWY_ATTR {
        const FloatChunk* rows = chunks + chunk * stride;
        int64_t row = 0;
        for (; row + 4 <= count; row += 4) {
          add_float_chunk<kBits, 4>(weights, length, rows + row, sums + row * kPanelWidth);
        }
        if (row + 2 <= count) {
          add_float_chunk<kBits, 2>(weights, length, rows + row, sums + row * kPanelWidth);
          row += 2;
        }
        if (row < count) {
          add_float_chunk<kBits, 1>(weights, length, rows + row, sums + row * kPanelWidth);
        }
      });
}

template <int kBits, int kLength, bool kHasOneRow>
void multiply_rounded_rows(const BlockFormat& format, const RoundedChunk* chunks, int64_t stride,
                           const PanelRun& run) {
  const int64_t count = run.rows;
  sum_panels<kLength * kBits>(format, run,
                              [&](const WeightChunk& weights, int64_t chunk, float* sums) HWY_ATTR {
                                add_rounded_chunk<kBits, kLength>(weights, chunks + chunk * stride,
                                                                  kHasOneRow ? 1 : count, sums);
                              });
}

template <int kBits>
void multiply_rounded_as(const BlockFormat& format, const RoundedChunk* chunks, int64_t stride,
                         const PanelRun& run) {
  constexpr int kUsual = kBits == 8 ? 16 : 32;
  if (format.chunk() != kUsual) {
    multiply_rounded_rows<kBits, 16, false>(format, chunks, stride, run);
  } else if (run.rows == 1) {
    multiply_rounded_rows<kBits, kUsual, true>(format, chunks, stride, run);
  } else {
    multiply_rounded_rows<kBits, kUsual, false>(format, chunks, stride, run);
  }
}

template <int kBits>
void widen_as(const BlockFormat& format, const std::byte* panel, int64_t depth, int64_t columns,
              float* target) {
  constexpr int kPerWord = 32 / kBits;
  const int64_t vectors = (columns + kLanes - 1) / kLanes;
  const int64_t width = vectors * kLanes;
  for (int64_t start = 0; start < depth; start += format.block) {
    const WeightChunk block{panel, panel + format.parameter_bytes() * kPanelWidth,
                            format.zero_points};
    const int64_t words = (HWY_MIN(format.block, depth - start) + kPerWord - 1) / kPerWord;
    for (int v = 0; v < vectors; ++v) {
      const Vector scale = block.scale(v);
      const Vector zero_point = block.zero_point<kBits>(v);
      float* line = target + start * width + v * kLanes;
      for (int64_t index = 0; index < words; ++index) {
        const Words word = block.word(index, v);
        TIERCEL_UNROLL
        for (int element = 0; element < kPerWord; ++element) {
          const Vector factor = splat(1.0F / static_cast<float>(1 << excess_bits(kBits, element)));
          const Vector steps = hn::MulSub(masked_element<kBits>(word, element), factor, zero_point);
          store(hn::Mul(steps, scale), line);
          advance(line, width);
        }
      }
    }
    panel += format.block_bytes() * kPanelWidth;
  }
}

/// Calls the first, second or third function for weights of 2, 4 or 8 bits.
template <auto kTwo, auto kFour, auto kEight, class... Arguments>
void by_bits(const BlockFormat& format, Arguments... arguments) {
  (format.bits == 2 ? kTwo : format.bits == 4 ? kFour : kEight)(format, arguments...);
}

}  // namespace

const BlockPanelKernels& block_panel_table() {
  static constexpr BlockPanelKernels kTable{
      {prepare_rounded,
       by_bits<multiply_rounded_as<2>, multiply_rounded_as<4>, multiply_rounded_as<8>>},
      {prepare_floats,
       by_bits<multiply_floats_as<2>, multiply_floats_as<4>, multiply_floats_as<8>>},
      by_bits<widen_as<2>, widen_as<4>, widen_as<8>>};
  return kTable;
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
const BlockPanelKernels& block_panel_kernels(const Microkernels& kernels) {
  return TIERCEL_FOR_TARGET_OF(kernels, block_panel_table)();
}
}  // namespace tiercel
#endif
