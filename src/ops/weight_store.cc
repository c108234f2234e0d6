#include "ops/weight_store.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/integer.h"
#include "tensor/tensor_access.h"

namespace tiercel {
namespace {

/// How far beyond a blob a kernel may prefetch.
constexpr int64_t kMostPrefetched = int64_t{256} << 10;

/// Both ends are rounded down to a page, so that neighbouring blocks get neighbouring pages. It is
/// only a hint, and may fail.
void advise(std::byte* block, int64_t bytes, int advice) {
  const int64_t page = getpagesize();
  const auto offset = static_cast<int64_t>(reinterpret_cast<uintptr_t>(block) % page);
  if (offset + bytes >= page) {
    madvise(block - offset, (offset + bytes) / page * page, advice);
  }
}

}  // namespace

const std::byte* WeightStore::get(const Key& key, int64_t bytes,
                                  FunctionRef<void(std::byte*)> fill) {
  Blob& blob = blobs_[key];
  if (blob.bytes != bytes) {
    prepare_sources();
    std::byte* block = allocate(bytes);
    fill(block);
    blob = {block, bytes};
  }
  return blob.data;
}

const std::byte* WeightStore::get(const Key& key, int64_t bytes, FunctionRef<void(std::byte*)> fill,
                                  Memory& memory) {
  Blob& blob = blobs_[{key.graph, key.sources, key.packing + ", uploaded"}];
  if (blob.data == nullptr) {
    prepare_sources();
    Buffer staged;
    fill(staged.reserve(bytes));
    std::byte* block = chunks_.emplace_back(memory).reserve(bytes);
    memory.upload(block, staged.data(), bytes);
    blob.data = block;
  }
  return blob.data;
}

const std::byte* WeightStore::copy_of(const Graph& graph, ValueId constant, Memory& memory) {
  const bool on_host = &memory == &host_memory();
  const Tensor& tensor = *graph.constant(constant);
  const int64_t bytes = byte_count(tensor.dtype(), tensor.shape());
  const bool can_save = on_host && tensor.dtype() != DType::kString;
  Blob& blob = blobs_[{&graph, {constant}, on_host ? "plain" : "uploaded"}];
  if (can_save ? blob.bytes != bytes : blob.data == nullptr) {
    prepare_sources();
    if (tensor.dtype() == DType::kString) {
      strings_.push_back(tensor);
    }
    std::byte* block = on_host ? allocate(bytes) : chunks_.emplace_back(memory).reserve(bytes);
    if (bytes > 0) {
      memory.upload(block, TensorAccess::elements(tensor), bytes);
    }
    blob = {block, can_save ? bytes : -1};
  }
  return blob.data;
}

void WeightStore::for_each_blob(
    FunctionRef<void(const Key&, std::span<const std::byte>)> visit) const {
  for (const auto& [key, blob] : blobs_) {
    if (blob.bytes > 0) {
      visit(key, {blob.data, static_cast<size_t>(blob.bytes)});
    }
  }
}

void WeightStore::add_saved(const Key& key, std::span<const std::byte> blob,
                            std::shared_ptr<const void> owner) {
  blobs_[key] = {blob.data(), std::ssize(blob)};
  saved_owner_ = std::move(owner);
}

void WeightStore::prepare_sources() {
  if (before_making_) {
    std::exchange(before_making_, nullptr)();
  }
}

// A prefetch from an address without a page walks the page tables each time, which in a virtual
// machine takes longer than the arithmetic between two of them. The system's page of zeros is free.
void WeightStore::finish() {
  if (free_ != nullptr) {
    advise(free_, std::min(free_bytes_, kMostPrefetched), MADV_POPULATE_READ);
  }
}

// Blobs are cut from chunks that grow with the model, so that a small model stays small. The rest
// of a chunk is never touched, and so costs no memory.
//
// A large model starts in small pages, fetched in bulk, and the system merges them in its own time.
// Huge ones would fault faster at best, but a virtual machine may hand its free huge pages back to
// the host, and then they take several times as long.
std::byte* WeightStore::allocate(int64_t bytes) {
  constexpr int64_t kSmallestChunk = int64_t{64} << 10;
  constexpr int64_t kLargestChunk = int64_t{64} << 20;
  constexpr int64_t kLargeModel = int64_t{512} << 10;
  constexpr int64_t kBeyondAnyMemory = int64_t{1} << 56;
  const int64_t padded = round_up(std::clamp<int64_t>(bytes, 1, kBeyondAnyMemory), kAlignment);
  charge_.add(padded);
  total_bytes_ += padded;
  const bool is_large = total_bytes_ >= kLargeModel;
  if (const int64_t needed = padded + std::min(padded, kMostPrefetched); needed > free_bytes_) {
    finish();
    const int64_t chunk =
        std::max(needed, std::clamp(4 * total_bytes_, kSmallestChunk, kLargestChunk));
    const MemoryBudget::Scope uncharged(nullptr);
    free_ = chunks_.emplace_back().reserve(chunk);
    free_bytes_ = chunk;
    if (is_large) {
      advise(free_, free_bytes_, MADV_NOHUGEPAGE);
    }
  }
  if (is_large) {
    advise(free_, padded, MADV_POPULATE_WRITE);
    advise(free_, padded, MADV_HUGEPAGE);
  }
  free_bytes_ -= padded;
  return std::exchange(free_, free_ + padded);
}

}  // namespace tiercel
