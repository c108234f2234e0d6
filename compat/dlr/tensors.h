// Tensors as DLR's callers and TVM's kernels want them: aligned, and described by DLPack.
#pragma once

#include <dlpack/dlpack.h>

#include <atomic>
#include <memory>
#include <string_view>

#include "dlr.h"
#include "tiercel/tensor.h"

namespace tiercel::dlr {

inline constexpr size_t kTensorAlignment = 128;

/// The functions that the caller has set, for the whole process.
struct CustomAllocator {
  std::atomic<DLRMallocFunctionPtr> malloc;
  std::atomic<DLRMemalignFunctionPtr> memalign;
  std::atomic<DLRFreeFunctionPtr> free;
};
CustomAllocator& custom_allocator();

/// Both are aligned, filled with zeros, and from the custom allocator if there is one. Otherwise
/// large ones stay untouched, so that the sizes in a file cost no memory until it runs.
std::shared_ptr<void> allocate_block(size_t bytes);
Tensor make_tensor(DType dtype, const Shape& shape);

/// These throw for types that DLR's API cannot pass.
DType dtype_named(std::string_view name);
DType from_dlpack(DLDataType type);
DLDataType to_dlpack(DType dtype);

/// These throw for a negative size or one past all memory.
int64_t count_elements(const Shape& shape);
size_t count_bytes(DType dtype, const Shape& shape);

/// Throws unless the elements are dense and in row-major order.
Tensor view_of(const DLTensor& tensor);

/// It refers to the tensor's elements and to its shape.
DLTensor describe(const Tensor& tensor);

}  // namespace tiercel::dlr
