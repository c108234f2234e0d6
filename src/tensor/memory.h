// Where bytes live: the memory of a device, and a block of it that can grow.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "tensor/memory_budget.h"

namespace tiercel {

/// Every block starts on a multiple of this, which is a cache line and the widest vector.
inline constexpr int64_t kAlignment = 64;

/// The host is where the CPU computes; the device is the Session's, if it has memory of its own.
enum class Place {
  kHost,
  kDevice,
  /// At compile time, of an input of a graph: wherever the caller has it.
  kAsGiven,
};

/// The memory of one device. Only that device's kernels may follow its addresses; others may do
/// arithmetic on them and pass them to its copies, which wait until they are done.
class Memory {
 public:
  virtual ~Memory() = default;

  /// Throws kOutOfMemory rather than return null.
  virtual std::byte* allocate(int64_t bytes) = 0;
  virtual void free(std::byte* block, int64_t bytes) noexcept = 0;
  virtual void upload(void* device, const void* host, int64_t bytes) = 0;
  virtual void download(void* host, const void* device, int64_t bytes) = 0;
  virtual void copy(void* target, const void* source, int64_t bytes) = 0;
};

Memory& host_memory();

/// An owned block. The Memory must outlive it. One on the host is charged to the thread's budget.
class Buffer {
 public:
  Buffer() : Buffer(host_memory()) {}
  explicit Buffer(Memory& memory) : block_(nullptr, Release{&memory, 0}) {}

  std::byte* data() const { return block_.get(); }

  /// Makes room for `bytes`, growing geometrically. Growing discards the contents.
  std::byte* reserve(int64_t bytes);

 private:
  struct Release {
    Memory* memory;
    int64_t bytes;
    void operator()(std::byte* block) const { memory->free(block, bytes); }
  };

  MemoryCharge charge_;
  std::unique_ptr<std::byte, Release> block_;
};

}  // namespace tiercel
