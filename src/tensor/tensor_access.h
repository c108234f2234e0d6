// Ways to make and read a Tensor that the public API does not offer.
#pragma once

#include <memory>
#include <string_view>

#include "tensor/memory.h"
#include "tiercel/tensor.h"

namespace tiercel {

struct TensorAccess {
  /// A read-only view of bytes in a file, which need not be aligned: read it with `convert`, or
  /// copy it with `Tensor::to`. It must not reach a kernel or the caller as it is.
  static Tensor view_unaligned(DType dtype, std::string_view bytes, const Shape& shape,
                               std::shared_ptr<const void> owner);

  /// Takes over a host buffer. Not for strings.
  static Tensor adopt(DType dtype, Buffer buffer, const Shape& shape);

  /// Whether nothing else refers to the tensor or to its memory.
  static bool is_only_handle(const Tensor& tensor);

  /// Whether it comes from `Tensor::empty`. The next two are for such a tensor.
  static bool is_resizable(const Tensor& tensor);
  /// A new tensor of its element type, from its allocator.
  static Tensor allocate_like(const Tensor& resizable, const Shape& shape);
  /// Gives it the shape and the memory of `contents`.
  static void refill(const Tensor& resizable, const Tensor& contents);

  /// The elements as kernels and `convert` take them: `data()`, or for strings their StringRefs.
  static const void* elements(const Tensor& tensor);

  /// An owning tensor from elements in that form.
  static Tensor copy_of(DType dtype, const void* elements, const Shape& shape);
};

}  // namespace tiercel
