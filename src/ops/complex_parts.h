// An operator that only scales and adds elements treats a complex number as two floats.
#pragma once

#include <cstdint>

#include "ops/kernel.h"

namespace tiercel {

/// The numbers of which the elements of a type consist.
struct Parts {
  explicit Parts(DType element) : dtype(element), count(is_complex(element) ? 2 : 1) {
    if (is_complex(element)) {
      dtype = element == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
    }
  }

  // Like the context's own functions, for the first input and output. For complex elements, T must
  // be the type of the parts.
  template <class T>
  const T* read(const KernelContext& context) const {
    return count == 2 ? context.input(0).as<T>() : context.read<T>(0);
  }
  template <class T>
  T* stage(const KernelContext& context) const {
    return count == 2 ? context.output().as<T>() : context.stage<T>();
  }

  DType dtype;
  int64_t count;
};

}  // namespace tiercel
