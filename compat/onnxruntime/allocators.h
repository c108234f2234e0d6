// Where memory lies, and the allocators through which it passes to and from the caller.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "abi.h"
#include "status.h"
#include "tiercel/allocator.h"
#include "tiercel/device.h"

struct OrtMemoryInfo {
  /// Pinned memory is the CPU's to us.
  enum class Place { kCpu, kCuda, kPinned };

  Place place = Place::kCpu;
  int id = 0;
  OrtAllocatorType allocator_type = OrtAllocatorType::kArena;
  OrtMemType memory_type = OrtMemType::kDefault;

  static OrtMemoryInfo of(const tiercel::Device& device);
  tiercel::Device device() const;
  bool operator==(const OrtMemoryInfo&) const = default;
};

namespace tiercel::ort {

struct FreeWith {
  OrtAllocator* allocator;
  void operator()(void* block) const { allocator->Free(allocator, block); }
};

/// Memory of the caller's allocator that is not yet handed over.
template <class T>
using Allocated = std::unique_ptr<T[], FreeWith>;

/// Throws if there is none to be had. Null for 0 bytes.
void* allocate_bytes(OrtAllocator* allocator, size_t bytes);

template <class T>
Allocated<T> allocate(OrtAllocator* allocator, size_t count) {
  return Allocated<T>(static_cast<T*>(allocate_bytes(allocator, count * sizeof(T))), {allocator});
}

/// Gives the caller what the smart pointers own, in an array of the allocator's. Null for none.
template <class Owner, class T>
void hand_out_array(std::vector<Owner>& owners, OrtAllocator* allocator, T*** out) {
  T**& place = given(out);
  place = allocate<T*>(allocator, owners.size()).release();
  for (size_t i = 0; i < owners.size(); ++i) {
    place[i] = owners[i].release();
  }
}

/// Ends with a null character.
Allocated<char> copy_text(std::string_view text, OrtAllocator* allocator);
void hand_out_text(std::string_view text, OrtAllocator* allocator, char** out);

/// What a tensor should take its memory from. Null for our own allocators, whose tensors use the
/// engine's memory and so may outlive them.
std::shared_ptr<Allocator> for_tensors(OrtAllocator* allocator);

const OrtMemoryInfo& info_of(const OrtAllocator* allocator);

/// To be released with ReleaseAllocator.
OrtAllocator* new_allocator(const OrtMemoryInfo& info);

}  // namespace tiercel::ort
