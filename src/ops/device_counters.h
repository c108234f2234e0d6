// What the profiler asks of a GPU. A Backend that has such counters derives from this as well.
#pragma once

#include <cstdint>

namespace tiercel {

class DeviceCounters {
 public:
  struct Reading {
    /// How long the device has worked for this Backend so far.
    double busy_ms;
    /// The device memory that this Backend holds.
    int64_t bytes;
  };

  virtual ~DeviceCounters() = default;

  /// Waits for the work that is queued. Any thread may call it.
  virtual Reading read() const noexcept = 0;
};

}  // namespace tiercel
