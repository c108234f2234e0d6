// The input and output transforms of Winograd's minimal filtering, a vector of channels at a time.
// Each is a one-dimensional transform, applied to the columns of a square and then to its rows.
#include "microkernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels/winograd.cc"
#include <hwy/foreach_target.h>

#include "microkernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiercel::HWY_NAMESPACE {
namespace {

/// F(2, 3), from the points 0, 1, -1 and infinity.
struct SmallTile {
  static constexpr int kOutputs = 2;
  static constexpr int kInputs = 4;
  static constexpr std::array<std::array<float, 3>, kInputs> kFilter{
      {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};

  static HWY_INLINE void spread(const Vector (&d)[kInputs], Vector (&v)[kInputs]) {
    v[0] = hn::Sub(d[0], d[2]);
    v[1] = hn::Add(d[1], d[2]);
    v[2] = hn::Sub(d[2], d[1]);
    v[3] = hn::Sub(d[3], d[1]);
  }

  static HWY_INLINE void gather(const Vector (&m)[kInputs], Vector (&y)[kOutputs]) {
    y[0] = hn::Add(hn::Add(m[0], m[1]), m[2]);
    y[1] = hn::Add(hn::Sub(m[1], m[2]), m[3]);
  }
};

/// F(4, 3), from the points 0, a, -a, b, -b and infinity. The textbook takes 1 and 2 for a and b;
/// points on either side of 1 keep the coefficients, and so the rounding error, smaller.
struct LargeTile {
  static constexpr int kOutputs = 4;
  static constexpr int kInputs = 6;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kAA = kA * kA;
  static constexpr float kBB = kB * kB;
  static constexpr float kNormA = 2 * kAA * (kAA - kBB);
  static constexpr float kNormB = 2 * kBB * (kBB - kAA);
  static constexpr std::array<std::array<float, 3>, kInputs> kFilter{{
      {1 / (kAA * kBB), 0, 0},
      {1 / kNormA, kA / kNormA, kAA / kNormA},
      {1 / kNormA, -kA / kNormA, kAA / kNormA},
      {1 / kNormB, kB / kNormB, kBB / kNormB},
      {1 / kNormB, -kB / kNormB, kBB / kNormB},
      {0, 0, 1},
  }};

  static HWY_INLINE void spread(const Vector (&d)[kInputs], Vector (&v)[kInputs]) {
    const Vector even_a = hn::NegMulAdd(splat(kBB), d[2], d[4]);
    const Vector odd_a = hn::NegMulAdd(splat(kBB), d[1], d[3]);
    const Vector even_b = hn::NegMulAdd(splat(kAA), d[2], d[4]);
    const Vector odd_b = hn::NegMulAdd(splat(kAA), d[1], d[3]);
    v[0] = hn::NegMulAdd(splat(kAA), hn::NegMulAdd(splat(kBB), d[0], d[2]), even_a);
    v[1] = hn::MulAdd(splat(kA), odd_a, even_a);
    v[2] = hn::NegMulAdd(splat(kA), odd_a, even_a);
    v[3] = hn::MulAdd(splat(kB), odd_b, even_b);
    v[4] = hn::NegMulAdd(splat(kB), odd_b, even_b);
    v[5] = hn::NegMulAdd(splat(kAA), odd_a, hn::NegMulAdd(splat(kBB), d[3], d[5]));
  }

  static HWY_INLINE void gather(const Vector (&m)[kInputs], Vector (&y)[kOutputs]) {
    const Vector sum_a = hn::Add(m[1], m[2]);
    const Vector sum_b = hn::Add(m[3], m[4]);
    const Vector difference_a = hn::Mul(splat(kA), hn::Sub(m[1], m[2]));
    const Vector difference_b = hn::Mul(splat(kB), hn::Sub(m[3], m[4]));
    y[0] = hn::Add(hn::Add(m[0], sum_a), sum_b);
    y[1] = hn::Add(difference_a, difference_b);
    y[2] = hn::MulAdd(splat(kAA), sum_a, hn::Mul(splat(kBB), sum_b));
    y[3] = hn::MulAdd(splat(kAA), difference_a, hn::MulAdd(splat(kBB), difference_b, m[5]));
  }
};

template <class Tile, class Access>
HWY_INLINE void spread_channels(const WinogradInput& tile, int64_t channel, Access access) {
  constexpr int kSide = Tile::kInputs;
  Vector halfway[kSide][kSide];
  TIERCEL_UNROLL
  for (int x = 0; x < kSide; ++x) {
    Vector column[kSide];
    TIERCEL_UNROLL
    for (int y = 0; y < kSide; ++y) {
      column[y] = access.read(tile.pixels[y * kSide + x] + channel);
    }
    Tile::spread(column, halfway[x]);
  }
  float* target = tile.coefficients + channel;
  TIERCEL_UNROLL
  for (int y = 0; y < kSide; ++y) {
    Vector row[kSide];
    Vector result[kSide];
    TIERCEL_UNROLL
    for (int x = 0; x < kSide; ++x) {
      row[x] = halfway[x][y];
    }
    Tile::spread(row, result);
    TIERCEL_UNROLL
    for (const Vector& coefficient : result) {
      store(coefficient, target);
      advance(target, tile.coefficient_stride);
    }
  }
}

template <class Tile>
void transform_input(const WinogradInput& given) {
  const WinogradInput tile = given;
  int64_t channel = 0;
  for (; channel + kLanes <= tile.channels; channel += kLanes) {
    spread_channels<Tile>(tile, channel, Whole{});
  }
  if (channel < tile.channels) {
    spread_channels<Tile>(tile, channel, Part{tile.channels - channel});
  }
}

/// The rest of the epilogue, for a sum that began with the bias. Pass a local copy of `epilogue`:
/// the compiler would read any other again after each store.
template <class Access>
HWY_INLINE void finish(Vector sum, const Epilogue& epilogue, int64_t addend_offset, float* target,
                       Access access) {
  if (epilogue.addend != nullptr) {
    sum = hn::Add(sum, access.read(epilogue.addend + addend_offset));
  }
  access.write(clamp(sum, splat(epilogue.low), splat(epilogue.high)), target);
}

template <class Tile, class Access>
HWY_INLINE void gather_channels(const WinogradOutput& tile, int64_t channel, Access access) {
  constexpr int kSide = Tile::kInputs;
  Vector halfway[kSide][Tile::kOutputs];
  const float* source = tile.coefficients + channel;
  TIERCEL_UNROLL
  for (int y = 0; y < kSide; ++y) {
    Vector row[kSide];
    TIERCEL_UNROLL
    for (Vector& coefficient : row) {
      coefficient = load(source);
      advance(source, tile.coefficient_stride);
    }
    Tile::gather(row, halfway[y]);
  }
  const Vector bias = load_bias(tile.epilogue, channel);
  TIERCEL_UNROLL
  for (int x = 0; x < Tile::kOutputs; ++x) {
    Vector column[kSide];
    Vector result[Tile::kOutputs];
    TIERCEL_UNROLL
    for (int y = 0; y < kSide; ++y) {
      column[y] = halfway[y][x];
    }
    Tile::gather(column, result);
    TIERCEL_UNROLL
    for (int y = 0; y < Tile::kOutputs; ++y) {
      if (HWY_LIKELY(x < tile.columns && y < tile.rows)) {
        const int64_t pixel = y * tile.image_width + x;
        finish(hn::Add(result[y], bias), tile.epilogue,
               pixel * tile.epilogue.addend_stride + channel,
               tile.output + pixel * tile.output_stride + channel, access);
      }
    }
  }
}

template <class Tile>
void transform_output(const WinogradOutput& given) {
  const WinogradOutput tile = given;
  int64_t channel = 0;
  for (; channel + kLanes <= tile.channels; channel += kLanes) {
    gather_channels<Tile>(tile, channel, Whole{});
  }
  if (channel < tile.channels) {
    gather_channels<Tile>(tile, channel, Part{tile.channels - channel});
  }
}

template <class Tile>
WinogradKernels describe() {
  return {Tile::kOutputs, Tile::kFilter.data(), transform_input<Tile>, transform_output<Tile>};
}

}  // namespace

void install_winograd(Microkernels& table) {
  table.winograd = {describe<SmallTile>(), describe<LargeTile>()};
}

}  // namespace tiercel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiercel {
TIERCEL_DEFINE_INSTALLER(install_winograd)
}
#endif
