// A total order of numbers, as sorting needs: both zeros are equal, and so are all NaNs, which
// come after infinity.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace tiercel {

/// An integer that compares as `value`, of a compute type, does in that order.
template <class T>
uint64_t order_key(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63U;
  if constexpr (std::is_floating_point_v<T>) {
    // Adding zero drops the sign of a zero.
    const auto bits = std::bit_cast<uint64_t>(static_cast<double>(value) + 0.0);
    const uint64_t flipped = static_cast<uint64_t>(static_cast<int64_t>(bits) >> 63) | kSign;
    return value != value ? ~uint64_t{0} : bits ^ flipped;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

}  // namespace tiercel
