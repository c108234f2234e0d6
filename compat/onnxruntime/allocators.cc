#include "allocators.h"

#include <cstdlib>
#include <mutex>
#include <unordered_map>

#include "functions.h"
#include "key_values.h"
#include "tiercel/tensor.h"

namespace tiercel::ort {
namespace {

/// The release whose OrtAllocator is ours.
constexpr uint32_t kAllocatorVersion = 23;
constexpr size_t kAlignment = 64;

/// The allocators that we hand out.
class OwnAllocator : public OrtAllocator {
 public:
  explicit OwnAllocator(const OrtMemoryInfo& info)
      : OrtAllocator{kAllocatorVersion, &alloc, &free, &info_about, &alloc, &stats,
                     &alloc_on_stream},
        info_(info) {}

  static bool is_one(const OrtAllocator& allocator) { return allocator.Alloc == &alloc; }

 private:
  static void* alloc(OrtAllocator* self, size_t bytes) noexcept {
    auto& own = *static_cast<OwnAllocator*>(self);
    void* block = nullptr;
    if (bytes > 0 && own.info_.device() != Device{}) {
      block = own.alloc_on_gpu(bytes);
    } else if (bytes > 0 && posix_memalign(&block, kAlignment, bytes) != 0) {
      block = nullptr;
    }
    return block;
  }

  static void free(OrtAllocator* self, void* block) noexcept {
    auto& own = *static_cast<OwnAllocator*>(self);
    if (own.info_.device() == Device{}) {
      std::free(block);
      return;
    }
    const std::lock_guard lock(own.mutex_);
    own.gpu_blocks_.erase(block);
  }

  static const OrtMemoryInfo* info_about(const OrtAllocator* self) noexcept {
    return &static_cast<const OwnAllocator*>(self)->info_;
  }

  static OrtStatus* stats(const OrtAllocator* /*self*/, OrtKeyValuePairs** out) noexcept {
    CreateKeyValuePairs(out);
    return nullptr;
  }

  static void* alloc_on_stream(OrtAllocator* self, size_t bytes,
                               OrtSyncStream* /*stream*/) noexcept {
    return alloc(self, bytes);
  }

  void* alloc_on_gpu(size_t bytes) noexcept {
    try {
      const Tensor block =
          Tensor::allocate(DType::kUint8, {static_cast<int64_t>(bytes)}, info_.device());
      const std::lock_guard lock(mutex_);
      return gpu_blocks_.emplace(block.address(), block).first->first;
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  OrtMemoryInfo info_;
  std::mutex mutex_;
  std::unordered_map<void*, Tensor> gpu_blocks_;
};

/// The caller keeps their allocator alive for as long as its tensors.
class CallersAllocator : public Allocator {
 public:
  explicit CallersAllocator(OrtAllocator* allocator) : allocator_(allocator) {}

  void* allocate(size_t bytes, size_t /*alignment*/) override {
    return allocator_->Alloc(allocator_, bytes);
  }
  void free(void* block, size_t /*bytes*/) noexcept override {
    allocator_->Free(allocator_, block);
  }

 private:
  OrtAllocator* allocator_;
};

/// It is never destroyed, as clients free names with it while they exit.
OrtAllocator* default_allocator() {
  static OrtAllocator* const allocator =
      new_allocator({.allocator_type = OrtAllocatorType::kDevice});
  return allocator;
}

}  // namespace

void* allocate_bytes(OrtAllocator* allocator, size_t bytes) {
  void* block = bytes > 0 ? given(allocator).Alloc(allocator, bytes) : nullptr;
  if (bytes > 0 && block == nullptr) {
    fail(OrtErrorCode::kFail, "the allocator cannot supply {} bytes", bytes);
  }
  return block;
}

Allocated<char> copy_text(std::string_view text, OrtAllocator* allocator) {
  require(info_of(allocator).device() == Device{},
          "expected an allocator of the CPU for a text, found one of a GPU");
  Allocated<char> copy = allocate<char>(allocator, text.size() + 1);
  copy[text.copy(copy.get(), text.size())] = 0;
  return copy;
}

void hand_out_text(std::string_view text, OrtAllocator* allocator, char** out) {
  char*& place = given(out);
  place = copy_text(text, allocator).release();
}

std::shared_ptr<Allocator> for_tensors(OrtAllocator* allocator) {
  return OwnAllocator::is_one(given(allocator)) ? nullptr
                                                : std::make_shared<CallersAllocator>(allocator);
}

const OrtMemoryInfo& info_of(const OrtAllocator* allocator) {
  // Allocators that are written only for names may have none.
  const OrtMemoryInfo* info = given(allocator).Info ? allocator->Info(allocator) : nullptr;
  return info != nullptr ? *info : *default_allocator()->Info(default_allocator());
}

OrtAllocator* new_allocator(const OrtMemoryInfo& info) { return new OwnAllocator(info); }

void GetAllocatorWithDefaultOptions(OrtAllocator** out) { given(out) = default_allocator(); }

void GetSharedAllocator(OrtEnv* /*env*/, const OrtMemoryInfo* info, OrtAllocator** out) {
  given(out) = given(info).place == OrtMemoryInfo::Place::kCpu ? default_allocator() : nullptr;
}

void ReleaseAllocator(OrtAllocator* allocator) noexcept {
  if (allocator != nullptr && OwnAllocator::is_one(*allocator) &&
      allocator != default_allocator()) {
    delete static_cast<OwnAllocator*>(allocator);
  }
}

void AllocatorAlloc(OrtAllocator* allocator, size_t bytes, void** out) {
  void*& place = given(out);
  place = allocate_bytes(allocator, bytes);
}

void AllocatorFree(OrtAllocator* allocator, void* block) {
  given(allocator).Free(allocator, block);
}

void AllocatorGetInfo(const OrtAllocator* allocator, const OrtMemoryInfo** out) {
  given(out) = &info_of(allocator);
}

void AllocatorGetStats(const OrtAllocator* allocator, OrtKeyValuePairs** out) {
  if (given(allocator).version < kAllocatorVersion || allocator->GetStats == nullptr) {
    hand_out(out);
  } else if (OrtStatus* status = allocator->GetStats(allocator, &given(out))) {
    const std::unique_ptr<OrtStatus, decltype(&ReleaseStatus)> owner(status, &ReleaseStatus);
    throw Failure(GetErrorCode(status), GetErrorMessage(status));
  }
}

}  // namespace tiercel::ort
