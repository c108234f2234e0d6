// The random numbers of one node, which all runs of a session draw from in turn.
#pragma once

#include <mutex>
#include <optional>
#include <random>
#include <span>

namespace tiercel {

/// Only the engine is the standard library's: its distributions differ between implementations.
/// A call takes an unbroken part of the stream, whatever other threads do.
class RandomStream {
 public:
  /// Without a seed, no two streams are alike.
  explicit RandomStream(std::optional<uint32_t> seed);

  /// From 0 up to, but without, 1.
  void fill_uniform(std::span<double> values) const;
  /// With mean 0 and variance 1.
  void fill_normal(std::span<double> values) const;

 private:
  double next() const;

  mutable std::mutex mutex_;
  mutable std::mt19937 engine_;
};

}  // namespace tiercel
