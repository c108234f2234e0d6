// A source of memory that the caller supplies, for tensors and results.
#pragma once

#include <cstddef>

namespace tiercel {

/// Each tensor keeps its allocator alive. Calls may come from any thread that runs a Session or
/// drops a tensor. The memory must lie on the device that is named along with the allocator.
class Allocator {
 public:
  virtual ~Allocator() = default;

  /// `bytes` is not 0, and `alignment` is a power of two. Null means that there is no memory.
  virtual void* allocate(size_t bytes, size_t alignment) = 0;
  virtual void free(void* block, size_t bytes) noexcept = 0;
};

}  // namespace tiercel
