// Gathering and scattering by indices that lie on the GPU.
#pragma once

#include <cstdint>

#include "cuda/kernels/queue.h"
#include "cuda/kernels/words.h"

namespace tiercel::cuda {

inline constexpr int kMaxIndexedAxes = 8;

/// Where in the data each slice of a dense list lies. A slice is a dense run of words, and strides
/// in the data count slices. A bad index is reported with the size of its axis, and its slice is
/// passed over.
struct IndexedSlices {
  /// An axis of the data along which an index chooses.
  struct Choice {
    int64_t size;
    int64_t stride;
  };

  uint32_t count;
  Divisor slice_words;
  int word_bytes;
  /// The list's axes. The source is the indices, and the target is the data.
  int axis_count;
  WalkedAxis axes[kMaxIndexedAxes];
  /// A slice has this many indices, one after the other.
  int choice_count;
  Choice choices[kMaxIndexedAxes];
  Indices indices;
  FaultReporter reporter;
};

void launch_gather(const Queue& queue, const IndexedSlices& slices, const void* data, void* list);

/// Of several slices for one place the last stays. `winners` is scratch memory, with an element
/// for each slice of the data. It may be null if the list has one slice.
void launch_scatter(const Queue& queue, const IndexedSlices& slices, const void* list, void* data,
                    int32_t* winners);

/// TensorScatter: writes [batch, rows, steps, words] into [batch, rows, length, words].
struct CacheUpdate {
  const void* cache;
  const void* update;
  /// It may be the cache.
  void* output;
  /// One for each member of the batch. Without data they are 0.
  Indices starts;
  bool is_circular;
  int64_t batch;
  Divisor rows;
  uint32_t steps;
  uint32_t length;
  Divisor words;
  int word_bytes;
  /// It gets a bad start, and the highest good one.
  FaultReporter reporter;
};

void launch_cache_update(const Queue& queue, const CacheUpdate& update);

}  // namespace tiercel::cuda
