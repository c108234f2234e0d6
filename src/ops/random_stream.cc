#include "ops/random_stream.h"

#include <cmath>

namespace tiercel {

RandomStream::RandomStream(std::optional<uint32_t> seed) : engine_(seed.value_or(0)) {
  if (!seed) {
    std::random_device device;
    std::seed_seq entropy{device(), device(), device(), device()};
    engine_.seed(entropy);
  }
}

// All 53 bits of a double, from two draws.
double RandomStream::next() const {
  const uint64_t high = engine_() >> 5U;
  const uint64_t low = engine_() >> 6U;
  return static_cast<double>(static_cast<int64_t>((high << 26U) | low)) * 0x1p-53;
}

void RandomStream::fill_uniform(std::span<double> values) const {
  const std::lock_guard lock(mutex_);
  for (double& value : values) {
    value = next();
  }
}

// Marsaglia's polar method: a point in the unit disc gives two values.
void RandomStream::fill_normal(std::span<double> values) const {
  const std::lock_guard lock(mutex_);
  for (size_t filled = 0; filled < values.size();) {
    const double x = 2 * next() - 1;
    const double y = 2 * next() - 1;
    const double square = x * x + y * y;
    if (square > 0 && square < 1) {
      const double factor = std::sqrt(-2 * std::log(square) / square);
      values[filled++] = factor * y;
      if (filled < values.size()) {
        values[filled++] = factor * x;
      }
    }
  }
}

}  // namespace tiercel
