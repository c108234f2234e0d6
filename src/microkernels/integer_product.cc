// The vector loops that multiply 8-bit integers, into exact sums of 32 bits.
#include <algorithm>

#include "microkernels/integer.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/integer_product.cc"
#include <hwy/foreach_target.h>

#include "microkernels/integer_runs-inl.h"
#include "microkernels/integer_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
namespace {

/// Of products of pairs of int16.
struct PairSum {
  Words value;
  /// Only NEON uses it.
  Words other_half;

  HWY_INLINE void clear() { value = other_half = hn::Zero(WordTag()); }
  HWY_INLINE void add(Words row, Words weights) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // As in `multiply_into`, this keeps the sum in its own register.
    auto sums = value.raw;
    decltype(sums) products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sums), "=&v"(products)
        : "v"(row.raw), "v"(weights.raw));
    value.raw = sums;
#else
    value = hn::ReorderWidenMulAccumulate(WordTag(), as_halves(row), as_halves(weights), value,
                                          other_half);
#endif
  }
  HWY_INLINE Words total() const { return hn::RearrangeToOddPlusEven(value, other_half); }
};

/// Of products of quads, as VNNI's instruction makes them, for a processor without it.
struct EmulatedQuadSum : PairSum {
  /// What `add` takes off each byte of a row.
  static constexpr int32_t kRowOffset = 0;

  HWY_INLINE void add(Words row, Words weights) {
    const Words mask = hn::Set(WordTag(), 0x00FF00FF);
    PairSum::add(hn::And(row, mask), as_words(even_weights(weights)));
    PairSum::add(hn::And(hn::ShiftRight<8>(row), mask), as_words(odd_weights(weights)));
  }
};

#if HWY_TARGET != HWY_SSE4
/// The same by the instruction. It is written out, since Highway has no target with it, and GCC
/// would not inline its intrinsic into code for a lesser one.
struct QuadSum {
  static constexpr int32_t kRowOffset = HWY_TARGET == HWY_NEON ? 128 : 0;
  Words value;

  HWY_INLINE void clear() { value = hn::Zero(WordTag()); }
  HWY_INLINE void add(Words row, Words weights) {
    auto sums = value.raw;
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(row.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(row.raw), "x"(weights.raw));
#else
    const Words signed_row = hn::Xor(row, hn::Set(WordTag(), static_cast<int32_t>(0x80808080)));
    asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums)
        : "w"(signed_row.raw), "w"(weights.raw));
#endif
    value.raw = sums;
  }
  HWY_INLINE Words total() const { return value; }
};

bool has_quad_instruction() {
#if HWY_TARGET == HWY_AVX3
  return __builtin_cpu_supports("avx512vnni");
#elif HWY_TARGET == HWY_AVX2
  std::array<unsigned, 4> words{};
  constexpr unsigned kAvxVnni = 1U << 4;
  return __get_cpuid_count(7, 1, &words[0], &words[1], &words[2], &words[3]) != 0 &&
         (words[0] & kAvxVnni) != 0;
#else
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
}
#endif

/// Rows times a panel, for any kind of sum.
struct Steps {
  const uint8_t* rows;
  int64_t stride;
  int64_t count;
  const int8_t* weights;
  int32_t* sums;
  /// Added to the sums of every row, unless they are of pairs.
  Words shifts[kPanelVectors];
};

template <class Sum, int kRows>
HWY_NOINLINE void multiply_tiles(const Steps& steps, int64_t first_row, int64_t end_row) {
  for (int64_t row = first_row; row < end_row; row += kRows) {
    Sum sums[kRows][kPanelVectors];
    TIERCEL_UNROLL
    for (int i = 0; i < kRows * kPanelVectors; ++i) {
      sums[i / kPanelVectors][i % kPanelVectors].clear();
    }
    TileRows rows(steps.rows + row * steps.stride, steps.stride);
    const int8_t* const end = steps.weights + steps.count * kStepBytes;
    for (const int8_t* weights = steps.weights; weights != end; advance(weights, kStepBytes)) {
      multiply_step(sums, rows, weights);
      rows.move_on(1);
    }
    int32_t* const output = steps.sums + row * kIntegerColumns;
    const Words shifts[kPanelVectors] = {steps.shifts[0], steps.shifts[1]};
    TIERCEL_UNROLL
    for (int i = 0; i < kRows * kPanelVectors; ++i) {
      const int vector = i % kPanelVectors;
      const Words total = sums[i / kPanelVectors][vector].total();
      hn::StoreU(std::is_same_v<Sum, PairSum> ? total : hn::Add(total, shifts[vector]), WordTag(),
                 output + place_in_tile(i));
    }
  }
}

template <class Sum>
void multiply_rows(const Steps& steps, int64_t rows) {
  const int64_t whole = rows - rows % kIntegerTileRows;
  multiply_tiles<Sum, kIntegerTileRows>(steps, 0, whole);
  with_count<kIntegerTileRows - 1>(
      rows - whole, [&](auto rest) HWY_ATTR { multiply_tiles<Sum, rest>(steps, whole, rows); });
}

template <class Sum>
void multiply_quads(const QuadProduct& product) {
  const ByteRows& rows = product.rows;
  const Words factor = hn::Set(WordTag(), Sum::kRowOffset - rows.zero_point);
  const int32_t* column_sums = product.panel->column_sums.data();
  multiply_rows<Sum>({rows.data,
                      rows.stride,
                      (rows.length + 3) / 4,
                      product.panel->weights(),
                      product.sums,
                      {hn::Mul(factor, load_words(column_sums)),
                       hn::Mul(factor, load_words(column_sums + kLanes))}},
                     rows.count);
}

void multiply_pairs(const PairProduct& product) {
  multiply_rows<PairSum>(
      {reinterpret_cast<const uint8_t*>(product.rows), product.stride * 2, product.pairs,
       reinterpret_cast<const int8_t*>(product.weights), product.sums},
      product.row_count);
}

template <class Tag>
void widen_by(Tag tag, ByteRows rows, int16_t* target, int64_t stride) {
  const auto zero_point = hn::Set(tag, static_cast<int16_t>(rows.zero_point));
  for (int64_t row = 0; row < rows.count; ++row, rows.data += rows.stride, target += stride) {
    cover(tag, rows.length, [&](int64_t at) HWY_ATTR {
      const auto wide = hn::PromoteTo(tag, hn::LoadU(hn::Rebind<uint8_t, Tag>(), rows.data + at));
      hn::StoreU(hn::Sub(wide, zero_point), tag, target + at);
    });
  }
}

void widen_rows(const ByteRows& given, int16_t* target, int64_t stride) {
  ByteRows rows = given;
  rows.length = (rows.length + 3) / 4 * 4;
  if (rows.length >= 2 * kLanes) {
    widen_by(HalfTag(), rows, target, stride);
  } else if (rows.length > 0) {
    widen_by(hn::CappedTag<int16_t, 4>(), rows, target, stride);
  }
}

void widen_panel(const IntegerPanel& panel, int64_t depth, int16_t* target) {
  for (int vector = 0; vector < kPanelVectors; ++vector) {
    const Words narrow = hn::PromoteTo(
        WordTag(), hn::LoadU(hn::Rebind<int16_t, WordTag>(), &panel.zero_points[vector * kLanes]));
    const Halves zero_points = hn::OddEven(as_halves(hn::ShiftLeft<16>(narrow)), as_halves(narrow));
    for (int64_t step = 0; step < depth / 4; ++step) {
      const Words quads = load_words(panel.weights() + step * kStepBytes + vector * kVectorBytes);
      const Halves even = hn::Sub(even_weights(quads), zero_points);
      const Halves odd = hn::Sub(odd_weights(quads), zero_points);
      int16_t* const pairs = target + step * kStepBytes + vector * 2 * kLanes;
      hn::StoreU(hn::OddEven(as_halves(hn::ShiftLeft<16>(as_words(odd))), even), HalfTag(), pairs);
      hn::StoreU(hn::OddEven(odd, as_halves(hn::ShiftRight<16>(as_words(even)))), HalfTag(),
                 pairs + 2 * kPanelColumns);
    }
  }
}

HWY_FLATTEN void take_off_panel_zeros(const QuadProduct& product, const int32_t* row_sums) {
  take_off_zero_points(product, row_sums, kPanelColumns);
}

HWY_FLATTEN void sum_rows(const ByteRows& rows, int32_t* sums) { sum_byte_rows(rows, sums); }

}  // namespace

void install_integer_products(IntegerLoops& loops) {
  loops.panel_width = kPanelColumns;
  loops.take_off_zero_points = take_off_panel_zeros;
  loops.sum_rows = sum_rows;
#if HWY_TARGET != HWY_SSE4
  static const bool has_instruction = has_quad_instruction();
  if (has_instruction) {
    loops.multiply_quads = multiply_quads<QuadSum>;
    return;
  }
#endif
  loops.multiply_quads = multiply_quads<EmulatedQuadSum>;
  loops.multiply_pairs = multiply_pairs;
  loops.widen_rows = widen_rows;
  loops.widen_panel = widen_panel;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  loops.runs = &runs::kLoops;
#endif
}

#endif
}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {

void install_integer_products(Target target, IntegerLoops& loops) {
  const std::array<void (*)(IntegerLoops&), 4> by_target{
      HWY_CHOOSE_AVX3(install_integer_products), HWY_CHOOSE_AVX2(install_integer_products),
      HWY_CHOOSE_SSE4(install_integer_products), HWY_CHOOSE_NEON(install_integer_products)};
  by_target.at(static_cast<size_t>(target))(loops);
}

}  // namespace tiercel
#endif
