// Division by a number that is fixed at launch, as a multiplication. A GPU has no integer divider.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace tiercel::cuda {

/// For a divisor from 1 to 2^31, and numbers below 2^31.
class Divisor {
 public:
  Divisor() = default;

  explicit Divisor(int64_t divisor) : divisor_(static_cast<uint32_t>(divisor)) {
    while ((int64_t{1} << shift_) < divisor) {
      ++shift_;
    }
    const auto excess = static_cast<uint64_t>((int64_t{1} << shift_) - divisor);
    multiplier_ = static_cast<uint32_t>((excess << 32U) / divisor_ + 1);
  }

  __host__ __device__ uint32_t value() const { return divisor_; }

  __host__ __device__ uint32_t quotient(uint32_t number) const {
    const auto high = static_cast<uint32_t>((uint64_t{number} * multiplier_) >> 32U);
    return (high + number) >> shift_;
  }

  /// Gives the remainder, and leaves the quotient in `number`.
  __host__ __device__ uint32_t split(uint32_t& number) const {
    const uint32_t whole = number;
    number = quotient(whole);
    return whole - number * divisor_;
  }

 private:
  uint32_t divisor_ = 1;
  uint32_t multiplier_ = 1;
  uint32_t shift_ = 0;
};

}  // namespace tiercel::cuda
