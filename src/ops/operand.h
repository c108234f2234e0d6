// A value as a kernel sees it while a program runs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tensor/dtype.h"
#include "tensor/memory.h"
#include "tensor/sizes.h"
#include "tensor/strings.h"
#include "tiercel/value.h"

namespace tiercel {

/// It does not own a tensor's memory. Kernels never write through the operands of their inputs.
struct Operand {
  /// kUndefined for a sequence, a map or an optional.
  DType dtype = DType::kUndefined;
  Sizes shape = {};
  void* data = nullptr;
  /// Elements from one run of the last axis to the next, if the tensor lies within a wider one.
  /// 0 means dense, which is all that a kernel sees unless it declares that it takes a pitch.
  /// A linked cache gives it another meaning: see ops/cache.h.
  int64_t pitch = 0;
  /// Where a late output's memory comes from. Null for an output whose memory was planned.
  Buffer* growable = nullptr;
  /// All that there is of a sequence, a map or an optional.
  Value structured = {};
  /// Whose memory `data` is.
  Place place = Place::kHost;

  /// An operand over a tensor's own elements.
  static Operand of(const Tensor& tensor);

  bool is_tensor() const { return dtype != DType::kUndefined; }
  int64_t size() const { return element_count(shape); }
  int64_t byte_size() const { return byte_count(dtype, shape); }
  int64_t row_stride() const { return pitch != 0 ? pitch : shape.back(); }
  /// In elements.
  Sizes strides() const;
  /// The strides with which the tensor is read as one of `rank` axes: 0 where it is broadcast.
  Sizes broadcast_strides(size_t rank) const;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
  /// The address of an element, counted from the first.
  std::byte* at(int64_t offset) const { return as<std::byte>() + offset * element_size(dtype); }

  /// Gives an output its shape, and memory for it. A planned output must have that shape already.
  void resize(const Sizes& sizes);
  /// Makes an output a copy of the dense `source`.
  void copy_from(const Operand& source);
  /// Makes an output hold `value`. A tensor is copied, and `strings` keeps its strings alive.
  void assign(const Value& value, StringPool& strings);
  /// Makes an input refer to what `source` does.
  void alias(const Operand& source);
  /// A value that owns a copy of a dense tensor, or shares the structured value.
  Value to_value() const;
};

}  // namespace tiercel
