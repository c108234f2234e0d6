// The mock's device and pinned memory, and the copies between them.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "mock_cuda/mock.h"

namespace tiercel::mock {
namespace {

constexpr size_t kAlignment = 256;
constexpr int kPinned = -1;

/// It ends within `kAlignment` of its last page, and a page on either side stays closed.
struct Block {
  size_t bytes;
  int device;
  std::byte* pages;
  size_t page_bytes;
};

std::map<const std::byte*, Block>& blocks() {
  static auto* const all = new std::map<const std::byte*, Block>;
  return *all;
}

const Block* find_block(const void* address, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  auto found = blocks().upper_bound(first);
  if (found == blocks().begin()) {
    return nullptr;
  }
  --found;
  const auto offset = static_cast<size_t>(first - found->first);
  return offset + bytes <= found->second.bytes ? &found->second : nullptr;
}

size_t round_up(size_t bytes, size_t multiple) {
  return (bytes + multiple - 1) / multiple * multiple;
}

cudaError_t allocate(void** address, size_t bytes, int device) {
  const size_t page = getpagesize();
  const size_t page_bytes = round_up(bytes, page);
  void* mapped =
      mmap(nullptr, page_bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    return cudaErrorMemoryAllocation;
  }
  std::byte* pages = static_cast<std::byte*>(mapped) + page;
  mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
  std::memset(pages, 0xFF, page_bytes);
  mprotect(pages, page_bytes, device == kPinned ? PROT_READ | PROT_WRITE : PROT_NONE);
  std::byte* first = pages + page_bytes - round_up(bytes, kAlignment);
  blocks()[first] = {bytes, device, pages, page_bytes};
  *address = first;
  return cudaSuccess;
}

cudaError_t release(std::string_view call, void* address, bool pinned) {
  const auto held = lock();
  const auto found = blocks().find(static_cast<std::byte*>(address));
  if (found == blocks().end() || (found->second.device == kPinned) != pinned) {
    complain(call, "the address is no such block");
    return cudaErrorInvalidValue;
  }
  if (const cudaError_t status = forbid_in_capture(call)) {
    return status;
  }
  finish_all_work();
  const size_t page = getpagesize();
  number("HELD_BYTES") -= pinned ? 0 : static_cast<int64_t>(found->second.bytes);
  munmap(found->second.pages - page, found->second.page_bytes + 2 * page);
  blocks().erase(found);
  return cudaSuccess;
}

int open_accesses = 0;

void protect_device_memory(int protection) {
  for (const auto& [first, block] : blocks()) {
    if (block.device != kPinned) {
      mprotect(block.pages, block.page_bytes, protection);
    }
  }
}

}  // namespace

int64_t memory_limit() { return number("MEMORY", int64_t{4} << 30); }

bool is_device_memory(const void* address, size_t bytes) {
  const Block* block = find_block(address, bytes);
  return block != nullptr && block->device != kPinned && block->device == current_device();
}

bool is_pinned_memory(const void* address, size_t bytes) {
  const Block* block = find_block(address, bytes);
  return block != nullptr && block->device == kPinned;
}

DeviceAccess::DeviceAccess() {
  if (open_accesses++ == 0) {
    protect_device_memory(PROT_READ | PROT_WRITE);
  }
}

DeviceAccess::~DeviceAccess() {
  if (--open_accesses == 0) {
    protect_device_memory(PROT_NONE);
  }
}

TIERCEL_MOCK_API cudaError_t cudaMalloc(void** address, size_t bytes) {
  const auto held = lock();
  if (const cudaError_t status = forbid_in_capture("cudaMalloc")) {
    return status;
  }
  if (current_device() < 0) {
    complain("cudaMalloc", "the thread has chosen no GPU");
    return cudaErrorInvalidDevice;
  }
  if (static_cast<int64_t>(bytes) > memory_limit() - number("HELD_BYTES")) {
    return cudaErrorMemoryAllocation;
  }
  ++number("ALLOCATIONS");
  number("HELD_BYTES") += static_cast<int64_t>(bytes);
  return allocate(address, bytes, current_device());
}

TIERCEL_MOCK_API cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  const auto held = lock();
  const cudaError_t status = forbid_in_capture("cudaHostAlloc");
  ++number("ALLOCATIONS");
  return status != cudaSuccess ? status : allocate(address, bytes, kPinned);
}

TIERCEL_MOCK_API cudaError_t cudaFree(void* address) { return release("cudaFree", address, false); }

TIERCEL_MOCK_API cudaError_t cudaFreeHost(void* address) {
  return release("cudaFreeHost", address, true);
}

TIERCEL_MOCK_API cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  const auto held = lock();
  *total_bytes = memory_limit();
  *free_bytes = std::max<int64_t>(memory_limit() - number("HELD_BYTES"), 0);
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes,
                                                      const void* address) {
  const auto held = lock();
  *attributes = {};
  if (const Block* block = find_block(address, 1)) {
    attributes->type = block->device == kPinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = std::max(block->device, 0);
  }
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes,
                                             cudaMemcpyKind kind, cudaStream_t stream) {
  const auto held = lock();
  const bool uploads = kind == cudaMemcpyHostToDevice;
  const bool downloads = kind == cudaMemcpyDeviceToHost;
  if (bytes == 0) {
    return cudaSuccess;
  }
  if (is_device_memory(source, bytes) == uploads || is_device_memory(target, bytes) == downloads) {
    complain("cudaMemcpyAsync", "the addresses are not where its kind says");
    return cudaErrorInvalidValue;
  }
  const auto size = static_cast<int64_t>(bytes);
  number(uploads ? "UPLOADED_BYTES" : downloads ? "DOWNLOADED_BYTES" : "COPIED_BYTES") += size;
  if ((uploads || downloads) && !is_pinned_memory(uploads ? source : target, bytes)) {
    number("UNPINNED_BYTES") += size;
    if (const cudaError_t status = forbid_in_capture("cudaMemcpyAsync of pageable memory")) {
      return status;
    }
  }
  return enqueue(stream, [=] { std::memcpy(target, source, bytes); });
}

TIERCEL_MOCK_API cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes,
                                             cudaStream_t stream) {
  const auto held = lock();
  if (bytes > 0 && !is_device_memory(target, bytes)) {
    complain("cudaMemsetAsync", "the bytes are not in device memory");
    return cudaErrorInvalidValue;
  }
  return enqueue(stream, [=] { std::fill_n(static_cast<char*>(target), bytes, value); });
}

}  // namespace tiercel::mock
