// A dense row-major array that owns its memory or borrows the caller's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "tiercel/allocator.h"
#include "tiercel/device.h"
#include "tiercel/dtype.h"
#include "tiercel/export.h"

namespace tiercel {

using Shape = std::vector<int64_t>;

/// "[1, 3, 224, 224]".
TIERCEL_API std::string to_string(const Shape& shape);

/// A handle: copies refer to the same elements, and keep owned memory alive. They lie on the CPU
/// unless a device is named. A GPU holds no strings, and what reads elements throws for it.
class TIERCEL_API Tensor {
 public:
  /// A handle to nothing: its type is `kUndefined` and it has no elements.
  Tensor();

  /// Owns new memory, filled with zeros or empty strings.
  static Tensor zeros(DType dtype, const Shape& shape);

  /// Owns new memory, whose contents are unspecified until written. It comes from `allocator`,
  /// if there is one.
  static Tensor allocate(DType dtype, const Shape& shape,
                         std::shared_ptr<Allocator> allocator = nullptr);
  static Tensor allocate(DType dtype, const Shape& shape, Device device,
                         std::shared_ptr<Allocator> allocator = nullptr);

  /// A tensor with no shape yet, to be bound to an output. Each run sizes and fills it, for all its
  /// handles. A run that changes its shape gives it new memory, and so ends earlier spans.
  static Tensor empty(DType dtype, std::shared_ptr<Allocator> allocator = nullptr);
  static Tensor empty(DType dtype, Device device, std::shared_ptr<Allocator> allocator = nullptr);

  /// Views `bytes` bytes at `data`, which must be aligned for the element type and may be more
  /// than the shape needs, never fewer. The memory must outlive every copy of the tensor; `owner`,
  /// if given, is held for just that long.
  static Tensor borrow(DType dtype, void* data, size_t bytes, const Shape& shape,
                       std::shared_ptr<const void> owner = nullptr);

  /// As above, but the tensor is read-only.
  static Tensor borrow(DType dtype, const void* data, size_t bytes, const Shape& shape,
                       std::shared_ptr<const void> owner = nullptr);

  /// The same two for memory on `device`.
  static Tensor borrow(DType dtype, void* address, size_t bytes, const Shape& shape, Device device,
                       std::shared_ptr<const void> owner = nullptr);
  static Tensor borrow(DType dtype, const void* address, size_t bytes, const Shape& shape,
                       Device device, std::shared_ptr<const void> owner = nullptr);

  /// Views the elements of a vector or an array. Const elements make a read-only tensor.
  template <class Container>
  static Tensor borrow(Container& elements, const Shape& shape) {
    return borrow(std::span(std::data(elements), std::size(elements)), shape);
  }

  template <class T, size_t kExtent>
  static Tensor borrow(std::span<T, kExtent> elements, const Shape& shape) {
    return borrow(dtype_of<T>(), elements.data(), elements.size_bytes(), shape);
  }

  DType dtype() const;
  /// False for an empty tensor that no run has filled, whose `shape` reads as [0].
  bool has_shape() const;
  const Shape& shape() const;
  /// The number of elements.
  size_t size() const;
  size_t byte_size() const;
  bool is_read_only() const;
  Device device() const;

  /// Where the elements start, in the memory of their device.
  void* address() const;
  /// Both throw unless the tensor is on the CPU, and the second also if it is read-only.
  const void* data() const;
  void* mutable_data() const;

  /// The elements, with no copy. Throws unless `T` is the tensor's element type.
  template <class T>
  std::span<const T> span() const {
    expect_dtype(dtype_of<T>());
    return {static_cast<const T*>(data()), size()};
  }

  template <class T>
  std::span<T> mutable_span() const {
    expect_dtype(dtype_of<T>());
    return {static_cast<T*>(mutable_data()), size()};
  }

  /// Whether the two handles are copies of each other.
  bool is(const Tensor& other) const { return state_ == other.state_; }

  /// Another tensor over the same elements, which keeps them alive. Their number must not change.
  Tensor reshaped(const Shape& shape) const;

  /// An owning copy with elements of type `dtype`, converted as ONNX's Cast does.
  Tensor to(DType dtype) const;

  /// An owning copy on `device`.
  Tensor to(Device device) const;

  /// Overwrites the elements with those of `source`, which has the same type and shape and may lie
  /// on any device. The two must not overlap in part.
  void copy_from(const Tensor& source) const;

 private:
  struct State;
  friend struct TensorAccess;
  void expect_dtype(DType expected) const;

  std::shared_ptr<State> state_;
};

}  // namespace tiercel
