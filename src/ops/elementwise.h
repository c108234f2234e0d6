// The driver of portable elementwise operators. It broadcasts, converts in blocks and threads, so
// that an operator adds only a loop over dense arrays of a compute type.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "ops/kernel.h"
#include "ops/loop_nest.h"

namespace tiercel {

/// Walks the output (array 0) and the broadcast inputs (arrays 1 and up).
LoopNest elementwise_nest(const KernelContext& context);

/// The output may be one of the inputs.
using DenseLoop = FunctionRef<void(const void* const* inputs, void* output, int64_t count)>;

/// Gives `loop` the inputs as `compute`, and converts what it writes from `result`.
void run_elementwise(KernelContext& context, DType compute, DType result, DenseLoop loop);

/// Applies `function`, which takes `kArity` arguments of type T, to the inputs.
template <class T, size_t kArity, class Function>
void map_elements(KernelContext& context, const Function& function) {
  [&]<size_t... kInput>(std::index_sequence<kInput...>) {
    using Result = decltype(function((static_cast<void>(kInput), T{})...));
    run_elementwise(context, dtype_of<T>(), dtype_of<Result>(),
                    [&](const void* const* inputs, void* output, int64_t count) {
                      const std::array arrays{static_cast<const T*>(inputs[kInput])...};
                      for (int64_t i = 0; i < count; ++i) {
                        static_cast<Result*>(output)[i] = function(arrays[kInput][i]...);
                      }
                    });
  }
  (std::make_index_sequence<kArity>());
}

/// The same for a generic `function`, in the compute type of `dtype`.
template <size_t kArity, class Function>
void map_numbers(KernelContext& context, DType dtype, const Function& function) {
  with_compute_type(dtype, [&]<class T>(T) { map_elements<T, kArity>(context, function); });
}

/// The type in which arithmetic on T wraps rather than overflows.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

/// Both pass NaN on.
template <class T>
T larger(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
T smaller(T a, T b) {
  return a < b || a != a ? a : b;
}

}  // namespace tiercel
