#include "cuda/kernels/divisor.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/numbers.cuh"
#include "cuda/kernels/product.h"

namespace tiercel::cuda {
namespace {

/// Each thread sums one element of the result.
template <class T>
struct PlainProduct {
  ProductShape shape;
  Matrices matrices;
  Divisor columns;
  Divisor rows;

  __device__ void operator()(uint32_t index) const {
    const int64_t column = columns.split(index);
    const int64_t row = rows.split(index);
    const T* left =
        static_cast<const T*>(matrices.left) + index * shape.left_stride + row * shape.depth;
    const T* right = static_cast<const T*>(matrices.right) + index * shape.right_stride;
    const int64_t first = shape.transposes_right ? column * shape.depth : column;
    const int64_t step = shape.transposes_right ? 1 : shape.columns;
    float sum = 0;
    for (int64_t k = 0; k < shape.depth; ++k) {
      sum += to_float(left[k]) * to_float(right[first + k * step]);
    }
    T* result = static_cast<T*>(matrices.result) + index * shape.result_stride;
    result[row * shape.columns + column] = from_float<T>(sum);
  }
};

struct Trim {
  PaddedRows job;
  Divisor columns;

  __device__ void operator()(uint32_t index) const {
    uint32_t row = index;
    const uint32_t column = columns.split(row);
    static_cast<uint16_t*>(job.target)[index] =
        static_cast<const uint16_t*>(job.source)[row * job.padded_columns + column];
  }
};

}  // namespace

void launch_plain_product(const Queue& queue, const ProductShape& shape, const Matrices& matrices) {
  with_stored_float(shape.dtype, [&]<class T>(T) {
    launch_each(queue, shape.count * shape.rows * shape.columns,
                PlainProduct<T>{shape, matrices, Divisor(shape.columns), Divisor(shape.rows)});
  });
}

void launch_trim(const Queue& queue, const PaddedRows& job) {
  launch_each(queue, job.rows * job.columns, Trim{job, Divisor(job.columns)});
}

}  // namespace tiercel::cuda
