#include "ops/vision/sampler.h"

#include <array>
#include <limits>

namespace tiercel {

template <class T>
void Sampler<T>::grow(size_t count) {
  taps_.resize(2 * count);
}

template <class T>
template <int kChannels>
void Sampler<T>::sum_from(const SampledChannels<T>& channels, int64_t first) const {
  const T* source = channels.source + first * channels.source_step;
  T* target = channels.target + first * channels.target_step;
  size_t index = 0;
  for (const size_t end : ends_) {
    std::array<T, kChannels> sums{};
    for (; index < end; ++index) {
      const Tap tap = taps_[index];
#pragma GCC unroll 8
      for (int i = 0; i < kChannels; ++i) {
        sums[i] += tap.weight * source[i * channels.source_step + tap.offset];
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kChannels; ++i) {
      target[i * channels.target_step] = sums[i];
    }
    target += channels.sample_step;
  }
}

template <class T>
void Sampler<T>::sum(const SampledChannels<T>& channels) const {
  // Channels taken together share the loads of the taps, and their sums do not wait on each other.
  int64_t first = 0;
  for (; first + 8 <= channels.count; first += 8) {
    sum_from<8>(channels, first);
  }
  for (; first + 3 <= channels.count; first += 3) {
    sum_from<3>(channels, first);
  }
  for (; first < channels.count; ++first) {
    sum_from<1>(channels, first);
  }
}

template <class T>
void Sampler<T>::maximum(const SampledChannels<T>& channels) const {
  for (int64_t channel = 0; channel < channels.count; ++channel) {
    const T* source = channels.source + channel * channels.source_step;
    T* target = channels.target + channel * channels.target_step;
    size_t index = 0;
    for (const size_t end : ends_) {
      T best = index < end ? -std::numeric_limits<T>::infinity() : 0;
      for (; index < end; ++index) {
        best = std::max(best, taps_[index].weight * source[taps_[index].offset]);
      }
      *target = best;
      target += channels.sample_step;
    }
  }
}

template class Sampler<float>;
template class Sampler<double>;

}  // namespace tiercel
