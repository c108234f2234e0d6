#include "cuda/kernels/generators.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/words.cuh"

namespace tiercel::cuda {
namespace {

struct Fill {
  void* target;
  int64_t bytes;
  Filler filler;

  __device__ void operator()(uint32_t index) const {
    const int64_t first = int64_t{index} * kWidestWord;
    if (first + kWidestWord <= bytes) {
      fill_word(kWidestWord, filler, {target, index});
      return;
    }
    // A last word that is not whole has elements of at most 8 bytes.
    for (int64_t byte = first; byte < bytes; ++byte) {
      static_cast<uint8_t*>(target)[byte] = static_cast<uint8_t>(filler.low >> (byte % 8 * 8));
    }
  }
};

struct Count {
  Progression job;

  __device__ void operator()(uint32_t index) const {
    const double real = job.real_start + index * job.real_step;
    const uint64_t integer = job.integer_start + uint64_t{index} * job.integer_step;
    if (job.dtype == DType::kFloat32) {
      static_cast<float*>(job.output)[index] = static_cast<float>(real);
    } else if (job.dtype == DType::kFloat64) {
      static_cast<double*>(job.output)[index] = real;
    } else {
      const int bytes = job.dtype == DType::kInt64 ? 8 : job.dtype == DType::kInt32 ? 4 : 2;
      fill_word(bytes, {integer, 0}, {job.output, index});
    }
  }
};

struct KeepTriangle {
  Triangle job;

  __device__ void operator()(uint32_t index) const {
    uint32_t rest = index;
    const int64_t column = job.columns.split(rest);
    const int64_t diagonal = column - job.rows.split(rest);
    if (job.is_upper ? diagonal >= job.diagonal : diagonal <= job.diagonal) {
      copy_word(job.element_bytes, {job.input, index}, {job.output, index});
    } else {
      fill_word(job.element_bytes, {}, {job.output, index});
    }
  }
};

struct MarkIndex {
  OneHot job;

  __device__ void operator()(uint32_t index) const {
    uint32_t outer = index;
    const uint32_t inner = job.inner.split(outer);
    const int64_t position = job.depth.split(outer);
    const int64_t given = read_index(job.indices, outer * job.inner.value() + inner);
    const bool is_on =
        given == position || (job.counts_back && given == position - job.depth.value());
    fill_word(job.element_bytes, is_on ? job.on : job.off, {job.output, index});
  }
};

}  // namespace

void launch_fill(const Queue& queue, void* target, int64_t bytes, const Filler& filler) {
  launch_each(queue, blocks_for(bytes, kWidestWord), Fill{target, bytes, filler});
}

void launch_progression(const Queue& queue, int64_t count, const Progression& progression) {
  launch_each(queue, count, Count{progression});
}

void launch_triangle(const Queue& queue, int64_t count, const Triangle& triangle) {
  launch_each(queue, count, KeepTriangle{triangle});
}

void launch_one_hot(const Queue& queue, int64_t count, const OneHot& one_hot) {
  launch_each(queue, count, MarkIndex{one_hot});
}

}  // namespace tiercel::cuda
