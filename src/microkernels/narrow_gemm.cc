// A product with very few columns. Its vectors run along the depth, and are summed up at the end.
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/narrow_gemm.cc"
#include <hwy/foreach_target.h>

#include "microkernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
#if HWY_TARGET == HWY_SCALAR

// No product is narrow for vectors of one lane.
void install_narrow_gemm(Microkernels& /*table*/) {}

#else
namespace {

template <int kRows, int kColumns, class Access>
HWY_INLINE void add_step(const float* const (&rows)[kRows], int64_t at, const float* weights,
                         int64_t column_stride, Vector (&sums)[kRows][kColumns], Access access) {
  Vector weight[kColumns];
  TIERCEL_UNROLL
  for (int column = 0; column < kColumns; ++column) {
    weight[column] = access.read(weights + column * column_stride);
  }
  TIERCEL_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const Vector input = access.read(rows[row] + at);
    TIERCEL_UNROLL
    for (int column = 0; column < kColumns; ++column) {
      multiply_into(sums[row][column], input, weight[column]);
    }
  }
}

using Quad = hn::FixedTag<float, kNarrowColumns>;

/// Adds up the vector's blocks of four lanes.
template <class Tag>
HWY_INLINE hn::Vec<Quad> fold_to_quad(Tag /*tag*/, hn::Vec<Tag> value) {
  if constexpr (hn::MaxLanes(Tag()) == kNarrowColumns) {
    return value;
  } else {
    const hn::Half<Tag> half;
    return fold_to_quad(half, hn::Add(LowerHalf(half, value), UpperHalf(half, value)));
  }
}

/// Lane i of the result is the sum of all lanes of `sums[i]`.
template <int kColumns>
HWY_INLINE hn::Vec<Quad> add_across(const Vector (&sums)[kColumns]) {
  const auto mix = [](Vector a, Vector b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(Floats(), a, b), hn::InterleaveUpper(Floats(), a, b));
  };
  const auto column = [&](int index) HWY_ATTR { return sums[HWY_MIN(index, kColumns - 1)]; };
  return fold_to_quad(Floats(), mix(mix(column(0), column(2)), mix(column(1), column(3))));
}

template <int kColumns>
HWY_INLINE void write_row(const GemmBlock& block, int64_t row, const Vector (&sums)[kColumns]) {
  const Epilogue& epilogue = block.epilogue;
  float values[kNarrowColumns];
  hn::StoreU(add_across(sums), Quad(), values);
  TIERCEL_UNROLL
  for (int column = 0; column < kColumns; ++column) {
    float value = values[column] + (epilogue.bias != nullptr ? epilogue.bias[column] : 0);
    if (epilogue.addend != nullptr) {
      value += epilogue.addend[row * epilogue.addend_stride + column];
    }
    value = value < epilogue.low ? epilogue.low : value;
    block.output[row * block.output_stride + column] =
        value > epilogue.high ? epilogue.high : value;
  }
}

template <int kRows, int kColumns>
void multiply_narrow(const GemmBlock& given) {
  const GemmBlock block = given;
  const int64_t column_stride = block.segments * block.depth;
  for (int64_t first = 0; first < block.row_count; first += kRows) {
    const float* rows[kRows];
    Vector sums[kRows][kColumns];
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      rows[row] = block.rows[HWY_MIN(first + row, block.row_count - 1)];
      TIERCEL_UNROLL
      for (Vector& sum : sums[row]) {
        sum = hn::Zero(Floats());
      }
    }
    const float* weights = block.weights;
    for (int64_t segment = 0; segment < block.segments; ++segment) {
      int64_t at = block.offsets[segment];
      const int64_t end = at + block.depth;
      for (; at + kLanes <= end; advance(at, kLanes), advance(weights, kLanes)) {
        add_step(rows, at, weights, column_stride, sums, Whole{});
      }
      if (at < end) {
        add_step(rows, at, weights, column_stride, sums, Part{end - at});
        weights += end - at;
      }
    }
    TIERCEL_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (first + row < block.row_count) {
        write_row(block, first + row, sums[row]);
      }
    }
  }
}

// Sums, weights and one input fill the registers at most: 32 of AVX-512's, or else 16. NEON has 32
// too, but more than two columns are not narrow for its vectors.
void multiply(const GemmBlock& block) {
  constexpr bool kHasRoom = HWY_TARGET == HWY_AVX3;
  constexpr int kRowsOfThree = kHasRoom ? 6 : 4;
  constexpr int kRowsOfFour = kHasRoom ? 6 : 2;
  constexpr std::array kByColumns{multiply_narrow<6, 1>, multiply_narrow<6, 2>,
                                  multiply_narrow<kRowsOfThree, 3>,
                                  multiply_narrow<kRowsOfFour, 4>};
  kByColumns[block.columns - 1](block);
}

}  // namespace

void install_narrow_gemm(Microkernels& table) { table.narrow_gemm = multiply; }

#endif
}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
TIERCEL_DEFINE_INSTALLER(install_narrow_gemm)
}
#endif
