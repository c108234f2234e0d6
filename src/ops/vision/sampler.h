// Interpolation at positions that all channels share. Each sample becomes a list of weighted
// elements once, and the lists are then applied to channel after channel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/kernel.h"

namespace tiercel {

template <class T>
struct SampleTap {
  int64_t offset;
  T weight;
};

/// Adds a tap to the `count` that an axis has, or its weight to a recent one of the same element.
/// That keeps a sample's taps fewer than the elements, however many axes there are.
template <class T>
void merge_tap(SampleTap<T>* taps, size_t& count, SampleTap<T> tap) {
  for (size_t i = count - std::min<size_t>(count, 3); i < count; ++i) {
    if (taps[i].offset == tap.offset) {
      taps[i].weight += tap.weight;
      return;
    }
  }
  taps[count++] = tap;
}

struct PlaneShape {
  int64_t height;
  int64_t width;
};

/// The channels to sample, and where their samples go. Steps are in elements.
template <class T>
struct SampledChannels {
  int64_t count;
  const T* source;
  int64_t source_step;
  T* target;
  int64_t target_step;
  int64_t sample_step = 1;
};

/// For float and double. Its memory only grows, so each thread keeps one from run to run.
template <class T>
class alignas(64) Sampler {
 public:
  using Tap = SampleTap<T>;

  void clear() { ends_.clear(); }
  int64_t sample_count() const { return std::ssize(ends_); }
  /// Whether it is time to apply the taps, so that they stay in the cache.
  bool is_full() const { return tap_count() >= 2048; }

  /// Starts a sample as the first element times `weight`.
  void add_sample(T weight = 1) {
    first_ = tap_count();
    reserve(first_ + 1);
    taps_[first_] = {0, weight};
    ends_.push_back(first_ + 1);
  }

  /// Spreads each tap of the newest sample over the taps of one more axis.
  void spread(std::span<const Tap> axis) {
    const size_t count = ends_.back() - first_;
    ends_.back() = first_ + count * axis.size();
    reserve(ends_.back());
    Tap* taps = taps_.data() + first_;
    for (size_t i = count; i-- > 0;) {
      const Tap old = taps[i];
      for (size_t j = 0; j < axis.size(); ++j) {
        taps[i * axis.size() + j] = {old.offset + axis[j].offset, old.weight * axis[j].weight};
      }
    }
  }

  /// Adds a whole bilinear sample at (y, x), times `weight`, if its four pixels are in the picture.
  /// That is the common case, and several times quicker than spreading.
  bool add_inner_sample(T y, T x, const PlaneShape& plane, T weight = 1) {
    if (!(y >= 0 && x >= 0 && y < static_cast<T>(plane.height - 1) &&
          x < static_cast<T>(plane.width - 1))) {
      return false;
    }
    const auto row = static_cast<int64_t>(y);
    const auto column = static_cast<int64_t>(x);
    const T lower = (y - static_cast<T>(row)) * weight;
    const T right = x - static_cast<T>(column);
    const int64_t offset = row * plane.width + column;
    const size_t first = tap_count();
    reserve(first + 4);
    Tap* taps = taps_.data() + first;
    taps[0] = {offset, (weight - lower) * (1 - right)};
    taps[1] = {offset + 1, (weight - lower) * right};
    taps[2] = {offset + plane.width, lower * (1 - right)};
    taps[3] = {offset + plane.width + 1, lower * right};
    ends_.push_back(first + 4);
    return true;
  }

  /// Each sample is the sum, or the largest, of its weighted elements, and 0 if it has none.
  void sum(const SampledChannels<T>& channels) const;
  void maximum(const SampledChannels<T>& channels) const;

 private:
  size_t tap_count() const { return ends_.empty() ? 0 : ends_.back(); }

  void reserve(size_t count) {
    if (count > taps_.size()) [[unlikely]] {
      grow(count);
    }
  }
  void grow(size_t count);

  template <int kChannels>
  void sum_from(const SampledChannels<T>& channels, int64_t first) const;

  std::vector<Tap> taps_;
  std::vector<size_t> ends_;
  size_t first_ = 0;  // Of the newest sample.
};

/// The kernel's state as one object for each thread.
template <class State>
std::span<State> thread_states(const KernelContext& context) {
  auto& states = context.state<std::vector<State>>();
  states.resize(std::max<size_t>(states.size(), context.pool.size()));
  return states;
}

}  // namespace tiercel
