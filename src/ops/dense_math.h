// The steps that recurrent networks and attention are made of. Their drivers are written once over
// this interface: the portable kernels give them plain loops in double, and a back end its own.
#pragma once

#include <cstdint>

#include "base/activation.h"
#include "base/thread_pool.h"

namespace tiercel {

/// Multiply-adds below which handing work to other threads costs more than it saves.
inline constexpr int64_t kMinThreadedWork = int64_t{1} << 18;

/// The right-hand matrix of a product. Strides are in elements.
template <class T>
struct RightMatrix {
  const T* data;
  int64_t depth;
  int64_t depth_stride;
  int64_t columns;
  int64_t column_stride;
};

/// output = left @ packed + bias + addend.
template <class T>
struct Product {
  const T* left;
  int64_t left_stride;
  int64_t rows;
  int64_t depth;
  const T* packed;
  int64_t columns;
  T* output;
  int64_t output_stride;
  /// May be null. `packed_size(1, 1)` elements beyond the last column must be readable.
  const T* bias = nullptr;
  /// May be null, or the output itself.
  const T* addend = nullptr;
  int64_t addend_stride = 0;
};

template <class T>
class DenseMath {
 public:
  virtual ~DenseMath() = default;

  /// In elements.
  virtual int64_t packed_size(int64_t depth, int64_t columns) const = 0;
  virtual void pack(const RightMatrix<T>& matrix, T* packed) const = 0;
  /// A small product stays on the calling thread. A row's result does not depend on the others.
  virtual void multiply(ThreadPool& pool, const Product<T>& product) const = 0;
  /// `output` may be `input`.
  virtual void activate(const Activation& activation, const T* input, T* output,
                        int64_t count) const = 0;
  virtual void softmax(T* row, int64_t length) const = 0;
};

const DenseMath<double>& portable_math();

}  // namespace tiercel
