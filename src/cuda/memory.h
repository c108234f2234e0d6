// The memory of a GPU, for the engine and for the tensors that callers hold.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "cuda/context.h"
#include "cuda/status.h"
#include "tensor/memory.h"

namespace tiercel::cuda {

/// Freeing a block waits for the GPU, so queued work may still be using it. Copies follow the work
/// on the default stream.
class DeviceMemory : public Memory {
 public:
  explicit DeviceMemory(const Context& context) : context_(context) {}

  std::byte* allocate(int64_t bytes) override;
  void free(std::byte* block, int64_t bytes) noexcept override;
  void upload(void* device, const void* host, int64_t bytes) override;
  void download(void* host, const void* device, int64_t bytes) override;
  void copy(void* target, const void* source, int64_t bytes) override;

  int64_t held_bytes() const { return held_bytes_; }

 private:
  void copy_and_wait(void* target, const void* source, int64_t bytes, cudaMemcpyKind kind);

  const Context& context_;
  std::atomic<int64_t> held_bytes_ = 0;
};

/// Keeps a few freed blocks, since a result that is fed back needs a new one in each run. That is
/// safe because runs end complete, and one that touches such memory follows the default stream.
class TensorMemory final : public DeviceMemory {
 public:
  using DeviceMemory::DeviceMemory;

  std::byte* allocate(int64_t bytes) override;
  void free(std::byte* block, int64_t bytes) noexcept override;

 private:
  struct Block {
    std::byte* address;
    int64_t bytes;
  };

  void trim(size_t max_blocks, int64_t max_bytes) noexcept;

  std::mutex mutex_;
  /// The oldest comes first.
  std::deque<Block> idle_;
  int64_t idle_bytes_ = 0;
};

}  // namespace tiercel::cuda
