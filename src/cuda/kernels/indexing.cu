#include <algorithm>

#include "cuda/kernels/indexing.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/words.cuh"

namespace tiercel::cuda {
namespace {

constexpr int64_t kNowhere = -1;

/// The slice of the data that belongs to one of the list, or kNowhere.
__device__ int64_t find_place(const IndexedSlices& slices, uint32_t slice, bool reports) {
  uint32_t first_index = 0;
  int64_t place = 0;
#pragma unroll 1
  for (int i = 0; i < slices.axis_count; ++i) {
    const uint32_t position = slices.axes[i].size.split(slice);
    first_index += position * slices.axes[i].source_stride;
    place += int64_t{position} * slices.axes[i].target_stride;
  }
#pragma unroll 1
  for (int i = 0; i < slices.choice_count; ++i) {
    const int64_t index = read_index(slices.indices, first_index + i);
    const int64_t size = slices.choices[i].size;
    if (index < -size || index >= size) {
      if (reports) {
        report(slices.reporter, index, size);
      }
      return kNowhere;
    }
    place += (index < 0 ? index + size : index) * slices.choices[i].stride;
  }
  return place;
}

struct Gather {
  IndexedSlices slices;
  const void* data;
  void* list;

  __device__ void operator()(uint32_t index) const {
    uint32_t slice = index;
    const uint32_t word = slices.slice_words.split(slice);
    const int64_t place = find_place(slices, slice, word == 0);
    if (place != kNowhere) {
      copy_word(slices.word_bytes, {data, place * slices.slice_words.value() + word},
                {list, index});
    }
  }
};

/// Finds the last slice for each place. A first round clears the places that the second contests,
/// so the time does not depend on the size of the data.
struct Elect {
  IndexedSlices slices;
  int32_t* winners;
  bool clears;

  __device__ void operator()(uint32_t slice) const {
    const int64_t place = find_place(slices, slice, false);
    if (place != kNowhere && clears) {
      winners[place] = 0;
    } else if (place != kNowhere) {
      atomicMax(winners + place, static_cast<int32_t>(slice));
    }
  }
};

struct Scatter {
  IndexedSlices slices;
  const void* list;
  void* data;
  const int32_t* winners;

  __device__ void operator()(uint32_t index) const {
    uint32_t slice = index;
    const uint32_t word = slices.slice_words.split(slice);
    const int64_t place = find_place(slices, slice, word == 0);
    if (place != kNowhere &&
        (winners == nullptr || winners[place] == static_cast<int32_t>(slice))) {
      copy_word(slices.word_bytes, {list, index},
                {data, place * slices.slice_words.value() + word});
    }
  }
};

/// Goes round each row from its start, through the update and then through what the cache had.
struct UpdateCache {
  CacheUpdate job;
  Divisor visited_steps;

  __device__ void operator()(uint32_t row) const {
    const uint32_t word = job.words.split(row);
    const uint32_t step = visited_steps.split(row);
    const int64_t length = job.length;
    int64_t start = job.starts.data != nullptr ? read_index(job.starts, job.rows.quotient(row)) : 0;
    if (job.is_circular) {
      start = (start % length + length) % length;
    } else if (start < 0 || start > length - job.steps) {
      if (word == 0 && step == 0) {
        report(job.reporter, start, length - job.steps);
      }
      return;
    }
    const int64_t position = start + step < length ? start + step : start + step - length;
    const int64_t target = (row * length + position) * job.words.value() + word;
    const int64_t fresh = (int64_t{row} * job.steps + step) * job.words.value() + word;
    const bool is_fresh = step < job.steps;
    copy_word(job.word_bytes, {is_fresh ? job.update : job.cache, is_fresh ? fresh : target},
              {job.output, target});
  }
};

}  // namespace

void launch_gather(const Queue& queue, const IndexedSlices& slices, const void* data, void* list) {
  launch_each(queue, int64_t{slices.count} * slices.slice_words.value(),
              Gather{slices, data, list});
}

void launch_scatter(const Queue& queue, const IndexedSlices& slices, const void* list, void* data,
                    int32_t* winners) {
  if (winners != nullptr) {
    launch_each(queue, slices.count, Elect{slices, winners, true});
    launch_each(queue, slices.count, Elect{slices, winners, false});
  }
  launch_each(queue, int64_t{slices.count} * slices.slice_words.value(),
              Scatter{slices, list, data, winners});
}

void launch_cache_update(const Queue& queue, const CacheUpdate& update) {
  // An update of no steps still has its starts checked.
  const int64_t steps = update.output == update.cache ? std::max(update.steps, 1U) : update.length;
  launch_each(queue, update.batch * update.rows.value() * steps * update.words.value(),
              UpdateCache{update, Divisor(steps)});
}

}  // namespace tiercel::cuda
