#include "cuda/memory.h"

#include <algorithm>
#include <bit>

#include "base/integer.h"

namespace tiercel::cuda {
namespace {

constexpr size_t kMaxIdleBlocks = 256;
constexpr int64_t kMaxIdleBytes = int64_t{512} << 20;

/// One of eight sizes between two powers of 2, so that a tensor which grows slowly finds a block.
int64_t size_class(int64_t bytes) {
  constexpr int64_t kSmallestStep = 512;
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return bytes > kMaxIdleBytes ? bytes : round_up(bytes, std::max(step, kSmallestStep));
}

}  // namespace

std::byte* DeviceMemory::allocate(int64_t bytes) {
  const DeviceScope scope(context_);
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, bytes);
  if (status == cudaErrorMemoryAllocation) {
    disregard(status);
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    check(cudaMemGetInfo(&free_bytes, &total_bytes), "cudaMemGetInfo");
    fail(ErrorCode::kOutOfMemory,
         "the GPU 'cuda:{}' is out of memory: {} bytes are needed, and {} of {} are free",
         context_.index, bytes, free_bytes, total_bytes);
  }
  check(status, "cudaMalloc");
  held_bytes_ += bytes;
  return static_cast<std::byte*>(block);
}

void DeviceMemory::free(std::byte* block, int64_t bytes) noexcept {
  release_on(context_, [&] { disregard(cudaFree(block)); });
  held_bytes_ -= bytes;
}

void DeviceMemory::upload(void* device, const void* host, int64_t bytes) {
  copy_and_wait(device, host, bytes, cudaMemcpyHostToDevice);
}

void DeviceMemory::download(void* host, const void* device, int64_t bytes) {
  copy_and_wait(host, device, bytes, cudaMemcpyDeviceToHost);
}

void DeviceMemory::copy(void* target, const void* source, int64_t bytes) {
  copy_and_wait(target, source, bytes, cudaMemcpyDeviceToDevice);
}

// Even cudaMemcpy may return before the bytes arrive, and our streams do not wait for its.
void DeviceMemory::copy_and_wait(void* target, const void* source, int64_t bytes,
                                 cudaMemcpyKind kind) {
  const DeviceScope scope(context_);
  check(cudaMemcpyAsync(target, source, bytes, kind, cudaStreamLegacy), "cudaMemcpyAsync");
  check(cudaStreamSynchronize(cudaStreamLegacy), "cudaStreamSynchronize");
}

std::byte* TensorMemory::allocate(int64_t bytes) {
  const int64_t rounded = size_class(bytes);
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(idle_.rbegin(), idle_.rend(),
                                  [&](const Block& block) { return block.bytes == rounded; });
  if (found != idle_.rend()) {
    std::byte* address = found->address;
    idle_.erase(std::next(found).base());
    idle_bytes_ -= rounded;
    return address;
  }
  try {
    return DeviceMemory::allocate(rounded);
  } catch (const Error&) {
    trim(0, 0);
    return DeviceMemory::allocate(rounded);
  }
}

void TensorMemory::free(std::byte* block, int64_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  idle_bytes_ += idle_.emplace_back(Block{block, size_class(bytes)}).bytes;
  trim(kMaxIdleBlocks, kMaxIdleBytes);
}

void TensorMemory::trim(size_t max_blocks, int64_t max_bytes) noexcept {
  while (idle_.size() > max_blocks || idle_bytes_ > max_bytes) {
    DeviceMemory::free(idle_.front().address, idle_.front().bytes);
    idle_bytes_ -= idle_.front().bytes;
    idle_.pop_front();
  }
}

}  // namespace tiercel::cuda
