#include "tensor/convert.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "tensor/dtype.h"
#include "tensor/minifloat.h"
#include "tensor/strings.h"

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

constexpr int64_t kBlock = 256;

bool is_narrow(DType dtype) { return is_minifloat(dtype) || is_packed(dtype); }

/// Floats hold every value of a narrow type.
void load_narrow(DType dtype, const uint8_t* source, float* target, int64_t count) {
  const int bits = bit_width(dtype);
  const float* values = is_minifloat(dtype) ? minifloat_values(dtype).data() : nullptr;
  const int sign = dtype == DType::kInt4 || dtype == DType::kInt2 ? 1 << (bits - 1) : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int pattern = (source[i * bits >> 3] >> (i * bits & 7)) & ((1 << bits) - 1);
    target[i] = values != nullptr ? values[pattern] : static_cast<float>((pattern ^ sign) - sign);
  }
}

template <class Compute>
void store_narrow(const Compute* source, DType dtype, uint8_t* target, int64_t count,
                  CastMode mode) {
  std::array<uint8_t, kBlock> patterns;
  if (is_minifloat(dtype)) {
    std::array<float, kBlock> values;
    std::transform(source, source + count, values.begin(), round_to_odd<Compute>);
    encode_minifloats(values.data(), dtype, patterns.data(), count, mode);
  } else if constexpr (std::is_floating_point_v<Compute>) {
    std::transform(source, source + count, patterns.begin(),
                   [](Compute value) { return narrow<uint8_t>(std::nearbyint(value)); });
  } else {
    store(source, patterns.data(), count);
  }
  const int bits = bit_width(dtype);
  std::fill_n(target, bytes_of(dtype, count), 0);
  for (int64_t i = 0; i < count; ++i) {
    target[i * bits >> 3] |= (patterns[i] & ((1U << bits) - 1)) << (i * bits & 7);
  }
}

template <class Compute>
void load_block(DType dtype, const std::byte* source, Compute* target, int64_t count) {
  if (dtype == DType::kString) {
    for (int64_t i = 0; i < count; ++i) {
      parse_number(reinterpret_cast<const StringRef*>(source)[i].view(), dtype_of<Compute>(),
                   target + i);
    }
  } else if (!is_narrow(dtype)) {
    with_storage_type(dtype, [&]<class From>(From) { load<From>(source, target, count); });
  } else if constexpr (std::is_same_v<Compute, float>) {
    load_narrow(dtype, reinterpret_cast<const uint8_t*>(source), target, count);
  }
}

/// A type that holds the source exactly, so that a value is rounded only once.
DType intermediate_dtype(DType from, DType to) {
  if (from == DType::kString) {
    return is_integer(to) || to == DType::kFloat32 ? compute_dtype(to) : DType::kFloat64;
  }
  return is_narrow(from) ? DType::kFloat32 : compute_dtype(from);
}

}  // namespace

void convert(DType from, const void* source, DType to, void* target, int64_t count, CastMode mode) {
  if (count == 0) {
    return;
  }
  if (from == to) {
    std::memmove(target, source, bytes_of(from, count));
    return;
  }
  require(is_numeric(to) && (is_numeric(from) || from == DType::kString), "cannot convert {} to {}",
          from, to);
  with_compute_type(intermediate_dtype(from, to), [&]<class Compute>(Compute) {
    std::array<Compute, kBlock> block;
    for (int64_t first = 0; first < count; first += kBlock) {
      const int64_t length = std::min(kBlock, count - first);
      load_block(from, static_cast<const std::byte*>(source) + bytes_of(from, first), block.data(),
                 length);
      void* destination = static_cast<std::byte*>(target) + bytes_of(to, first);
      if (is_narrow(to)) {
        store_narrow(block.data(), to, static_cast<uint8_t*>(destination), length, mode);
      } else {
        with_storage_type(
            to, [&]<class To>(To) { store(block.data(), static_cast<To*>(destination), length); });
      }
    }
  });
}

}  // namespace tiercel
