// The queue in which a device with memory of its own does the work of a run.
#pragma once

#include <cstdint>
#include <memory>

#include "base/function_ref.h"
#include "ops/operand.h"

namespace tiercel {

/// Every dense tensor that a device's kernel is given starts on a multiple of this.
inline constexpr uintptr_t kDeviceAlignment = 16;

inline bool is_device_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kDeviceAlignment == 0;
}

/// Work that was queued once and can be queued again, with the same sizes and addresses.
class Recording {
 public:
  virtual ~Recording() = default;
};

/// One run uses it at a time. Work is done in order, but later than it is queued, so it is
/// `synchronize` that throws what a kernel found wrong with its data.
class Stream {
 public:
  struct Start {
    /// The caller's own stream, to queue the work in. May be null.
    void* caller_stream = nullptr;
    /// Whether the run touches device memory that the caller's queued work may be using.
    bool shares_memory = false;
  };

  virtual ~Stream() = default;

  /// All other calls come between these two, on one thread. `end_run` waits for the work.
  virtual void begin_run(const Start& start) = 0;
  virtual void end_run() noexcept = 0;

  /// `host` may change as soon as this returns.
  virtual void upload(void* device, const void* host, int64_t bytes) = 0;
  /// The bytes have arrived after the next `synchronize`, unless that throws.
  virtual void download(void* host, const void* device, int64_t bytes) = 0;
  virtual void copy(void* target, const void* source, int64_t bytes) = 0;
  virtual void synchronize() = 0;

  /// Keeps the kernels that `queue` runs, in place of queueing them. They must have run before with
  /// these sizes and addresses. Null, with nothing queued, if they cannot be kept.
  virtual std::unique_ptr<Recording> record(FunctionRef<void()> queue) = 0;
  virtual void replay(const Recording& recording) = 0;

  /// Waits for the work that `queue` adds, and gives the nanoseconds that the device took for it.
  virtual int64_t time(FunctionRef<void()> queue) = 0;
};

/// Copies the elements of a dense tensor to `target`, wherever either lies. `stream` may be null if
/// both are on the host.
void transfer(Stream* stream, const Operand& source, Place place, void* target);

/// As `Operand::copy_from`, for operands that may be on a device.
void transfer(Stream* stream, const Operand& source, Operand& output);

}  // namespace tiercel
