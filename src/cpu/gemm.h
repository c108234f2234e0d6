// Blocking and threading for matrix products, which is what most convolutions come to as well.
#pragma once

#include <cstdint>
#include <span>

#include "base/thread_pool.h"
#include "cpu/output.h"
#include "microkernels/microkernels.h"
#include "tiercel/dtype.h"

namespace tiercel {

/// Where the rows of the left matrix start. They are the pixels of pictures `width` by `height`;
/// a plain matrix is one long picture row.
struct GemmRows {
  const float* data;
  int64_t count;
  int64_t x_step;
  int64_t width = count;
  int64_t y_step = 0;
  int64_t height = 1;
  int64_t image_step = 0;
};

inline constexpr std::array<int64_t, 1> kOneSegment{0};

struct Gemm {
  GemmRows rows;
  int64_t depth;
  /// From `pack_matrix`. What follows it in memory is prefetched, as that is usually needed next.
  const float* weights;
  int64_t columns;
  FusedOutput output;
  /// See GemmBlock. There is at least one.
  std::span<const int64_t> offsets = kOneSegment;
  /// Whether the weights are those of `Microkernels::narrow_gemm` instead.
  bool is_narrow = false;
  /// Of the whole panels, which may hold floats of 16 bits. A last, narrower one is float32.
  DType weight_type = DType::kFloat32;
};

/// How many tasks to make of a product whose time goes on reading `bytes` of weights. Each thread
/// reads fastest from long stretches of them.
int64_t streaming_tasks(const ThreadPool& pool, int64_t bytes);

/// On the calling thread.
void multiply(const Microkernels& kernels, const Gemm& gemm);

/// `count` products of the same sizes.
void multiply_all(const Microkernels& kernels, ThreadPool& pool, int64_t count,
                  FunctionRef<Gemm(int64_t)> product);

}  // namespace tiercel
