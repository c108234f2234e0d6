#include "tensor/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "base/error.h"

namespace tiercel {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kLargestBlock = int64_t{1} << 40;

class HostMemory final : public Memory {
 public:
  std::byte* allocate(int64_t bytes) override {
    void* block =
        bytes < kLargestBlock ? ::operator new(bytes, alignment(bytes), std::nothrow) : nullptr;
    if (block == nullptr) {
      fail(ErrorCode::kOutOfMemory, "out of memory: cannot allocate {} bytes", bytes);
    }
    if (bytes >= kHugePage) {
      // Huge pages fault several times faster, and spare the TLB while weights stream past.
      madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
    }
    return static_cast<std::byte*>(block);
  }

  void free(std::byte* block, int64_t bytes) noexcept override {
    ::operator delete(block, alignment(bytes));
  }

  void upload(void* device, const void* host, int64_t bytes) override {
    std::memcpy(device, host, bytes);
  }

  void download(void* host, const void* device, int64_t bytes) override {
    std::memcpy(host, device, bytes);
  }

  void copy(void* target, const void* source, int64_t bytes) override {
    std::memcpy(target, source, bytes);
  }

 private:
  static std::align_val_t alignment(int64_t bytes) {
    return static_cast<std::align_val_t>(bytes >= kHugePage ? kHugePage : kAlignment);
  }
};

}  // namespace

Memory& host_memory() {
  // Never destroyed, because a caller's global tensors may be freed after our statics are.
  static Memory* const memory = new HostMemory;
  return *memory;
}

std::byte* Buffer::reserve(int64_t bytes) {
  Release& release = block_.get_deleter();
  if (!block_ || bytes > release.bytes) {
    const int64_t generous = release.bytes + release.bytes / 2;
    block_.reset();
    release.bytes = 0;
    charge_ = {};
    // Near a limit, room to spare would be missed by the next buffer.
    const bool can_spare = generous < MemoryBudget::room() / 2;
    const int64_t capacity = std::max({bytes, can_spare ? generous : 0, kAlignment});
    MemoryCharge charge;
    if (release.memory == &host_memory()) {
      charge.add(capacity);
    }
    block_.reset(release.memory->allocate(capacity));
    release.bytes = capacity;
    charge_ = std::move(charge);
  }
  return data();
}

}  // namespace tiercel
