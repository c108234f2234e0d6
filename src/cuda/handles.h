// Owners for the objects of CUDA and its libraries.
#pragma once

#include <memory>
#include <type_traits>

#include "cuda/status.h"

namespace tiercel::cuda {

template <auto kDestroy>
struct Destroyer {
  template <class T>
  void operator()(T* object) const noexcept {
    kDestroy(object);  // Nothing could be done about a failure.
  }
};

/// `Handle` is a pointer type, such as cudaStream_t.
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

inline Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreateWithFlags");
  return Event(event);
}

/// Host memory that the GPU can reach, at the same address.
template <class T>
using Pinned = Owned<T*, cudaFreeHost>;

template <class T>
Pinned<T> make_pinned(size_t count) {
  void* block = nullptr;
  check(cudaHostAlloc(&block, count * sizeof(T), cudaHostAllocMapped), "cudaHostAlloc");
  return Pinned<T>(static_cast<T*>(block));
}

}  // namespace tiercel::cuda
