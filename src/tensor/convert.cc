#include "tensor/convert.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "tensor/dtype.h"

namespace tiercel {
namespace {

/// Any byte but zero is true, whatever a caller's buffer holds.
struct Bool {
  uint8_t byte;
};

float widen(Float16 half) {
  const uint32_t sign = (half.bits & 0x8000U) << 16;
  const uint32_t magnitude = half.bits & 0x7FFFU;
  uint32_t bits = (magnitude << 13) + ((127U - 15U) << 23);
  if (magnitude >= 0x7C00U) {
    bits |= 0x7F800000U;
  } else if (magnitude < 0x0400U) {
    bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return std::bit_cast<float>(sign | bits);
}

float widen(BFloat16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }
uint8_t widen(Bool value) { return static_cast<uint8_t>(value.byte != 0); }

template <class T>
T widen(T value) {
  return value;
}

/// Drops the low `shift` bits, rounding to nearest even.
uint32_t shift_rounded(uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1U + ((bits >> shift) & 1U)) >> shift;
}

Float16 to_float16(float value) {
  const float magnitude = std::fabs(value);
  uint32_t bits = 0x7E00;  // NaN fails all the comparisons below.
  if (magnitude >= 65520.0F) {
    bits = 0x7C00;
  } else if (magnitude >= 0x1p-14F) {
    bits = shift_rounded(std::bit_cast<uint32_t>(magnitude) - ((127U - 15U) << 23), 13);
  } else if (magnitude >= 0) {
    // Floats near one half are 2^-24 apart, as subnormal halves are, so the sum rounds for us.
    bits = std::bit_cast<uint32_t>(magnitude + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  }
  return {static_cast<uint16_t>(bits | (std::signbit(value) ? 0x8000U : 0U))};
}

BFloat16 to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return {
      static_cast<uint16_t>(std::isnan(value) ? (bits >> 16) | 0x40U : shift_rounded(bits, 16))};
}

/// Rounds to the neighbour whose last bit is odd, so that rounding once more stays correct.
template <class T>
float round_to_odd(T exact) {
  const auto nearest = static_cast<float>(exact);
  if constexpr (!std::is_same_v<T, float>) {
    const double excess =
        std::fabs(static_cast<double>(nearest)) - std::fabs(static_cast<double>(exact));
    if (excess > 0 || excess < 0) {
      return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - (excess > 0 ? 1U : 0U)) | 1U);
    }
  }
  return nearest;
}

template <class To, class From>
To float_to_integer(From value) {
  using Wide = std::conditional_t<std::is_same_v<To, uint64_t>, uint64_t, int64_t>;
  if (value >= static_cast<From>(std::numeric_limits<Wide>::max())) {
    return std::numeric_limits<To>::max();
  }
  if (value > static_cast<From>(std::numeric_limits<int64_t>::min())) {
    return value < 0 ? static_cast<To>(static_cast<int64_t>(value))
                     : static_cast<To>(static_cast<Wide>(value));
  }
  return std::isnan(value) ? To{0} : std::numeric_limits<To>::min();
}

template <class To, class From>
To narrow(From value) {
  if constexpr (std::is_same_v<To, Bool>) {
    return {static_cast<uint8_t>(value != 0)};
  } else if constexpr (std::is_same_v<To, Float16>) {
    return to_float16(round_to_odd(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return to_bfloat16(round_to_odd(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return float_to_integer<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class Function>
void with_storage_type(DType dtype, const Function& function) {
  const auto visit = [&](auto... zeros) {
    return ((dtype == dtype_of<decltype(zeros)>() && (function(zeros), true)) || ...);
  };
  if (!visit(float{}, double{}, Float16{}, BFloat16{}, int8_t{}, int16_t{}, int32_t{}, int64_t{},
             uint8_t{}, uint16_t{}, uint32_t{}, uint64_t{})) {
    function(Bool{});
  }
}

template <class From, class Compute>
void load(const std::byte* source, Compute* target, int64_t count) {
  if constexpr (std::is_floating_point_v<decltype(widen(From{}))> ==
                std::is_floating_point_v<Compute>) {
    for (int64_t i = 0; i < count; ++i) {
      From value;
      std::memcpy(&value, source + i * sizeof(From), sizeof(From));
      target[i] = static_cast<Compute>(widen(value));  // NOLINT(bugprone-signed-char-misuse)
    }
  }
}

template <class Compute, class To>
void store(const Compute* source, To* target, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    target[i] = narrow<To>(source[i]);
  }
}

}  // namespace

void convert(DType from, const void* source, DType to, void* target, int64_t count) {
  const int64_t from_size = element_size(from);
  const int64_t to_size = element_size(to);
  if (count == 0) {
    return;
  }
  if (from == to) {
    std::memmove(target, source, count * from_size);
    return;
  }
  // The source's compute type holds it exactly, so the value is rounded only once.
  with_compute_type(from, [&]<class Compute>(Compute) {
    constexpr int64_t kBlock = 256;
    std::array<Compute, kBlock> block;
    for (int64_t first = 0; first < count; first += kBlock) {
      const int64_t length = std::min(kBlock, count - first);
      with_storage_type(from, [&]<class From>(From) {
        load<From>(static_cast<const std::byte*>(source) + first * from_size, block.data(), length);
      });
      void* destination = static_cast<std::byte*>(target) + first * to_size;
      with_storage_type(
          to, [&]<class To>(To) { store(block.data(), static_cast<To*>(destination), length); });
    }
  });
}

}  // namespace tiercel
