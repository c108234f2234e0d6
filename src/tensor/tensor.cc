#include "tiercel/tensor.h"

#include <cstring>
#include <utility>

#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/sizes.h"
#include "tensor/tensor_access.h"

namespace tiercel {

struct Tensor::State {
  DType dtype;
  Shape shape;
  size_t size;
  void* data;
  bool read_only;
  std::shared_ptr<const void> owner;

  /// A tensor over `bytes` bytes at `data`, whose alignment is the caller's concern.
  static Tensor view(DType dtype, const void* data, size_t bytes, const Shape& shape,
                     bool read_only, std::shared_ptr<const void> owner) {
    const auto needed = static_cast<size_t>(byte_count(dtype, shape));
    require(bytes >= needed, "a {}{} tensor needs {} bytes, but the buffer has {}", dtype,
            Sizes::from(shape), needed, bytes);
    require(data != nullptr || needed == 0, "expected a buffer of {} bytes, found null", needed);
    Tensor tensor;
    tensor.state_ =
        std::make_shared<State>(State{dtype, shape, static_cast<size_t>(element_count(shape)),
                                      const_cast<void*>(data), read_only, std::move(owner)});
    return tensor;
  }
};

namespace {

void require_aligned(DType dtype, const void* data) {
  require(reinterpret_cast<uintptr_t>(data) % element_size(dtype) == 0,
          "a buffer of {} must be aligned to {} bytes, found the address {}", dtype,
          element_size(dtype), data);
}

}  // namespace

std::string to_string(const Shape& shape) { return "[" + join(shape) + "]"; }

Tensor::Tensor() = default;

Tensor Tensor::allocate(DType dtype, const Shape& shape) {
  Buffer buffer;
  buffer.reserve(byte_count(dtype, shape));
  return TensorAccess::adopt(dtype, std::move(buffer), shape);
}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  Tensor tensor = allocate(dtype, shape);
  std::memset(tensor.mutable_data(), 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::borrow(DType dtype, void* data, size_t bytes, const Shape& shape,
                      std::shared_ptr<const void> owner) {
  require_aligned(dtype, data);
  return State::view(dtype, data, bytes, shape, false, std::move(owner));
}

Tensor Tensor::borrow(DType dtype, const void* data, size_t bytes, const Shape& shape,
                      std::shared_ptr<const void> owner) {
  require_aligned(dtype, data);
  return State::view(dtype, data, bytes, shape, true, std::move(owner));
}

Tensor TensorAccess::view_unaligned(DType dtype, std::string_view bytes, const Shape& shape,
                                    std::shared_ptr<const void> owner) {
  return Tensor::State::view(dtype, bytes.data(), bytes.size(), shape, true, std::move(owner));
}

Tensor TensorAccess::adopt(DType dtype, Buffer buffer, const Shape& shape) {
  void* data = buffer.data();
  return Tensor::borrow(dtype, data, byte_count(dtype, shape), shape,
                        std::make_shared<Buffer>(std::move(buffer)));
}

DType Tensor::dtype() const { return state_ ? state_->dtype : DType::kUndefined; }
size_t Tensor::size() const { return state_ ? state_->size : 0; }
size_t Tensor::byte_size() const { return size() * (bit_width(dtype()) / 8); }
bool Tensor::is_read_only() const { return state_ && state_->read_only; }
const void* Tensor::data() const { return state_ ? state_->data : nullptr; }

const Shape& Tensor::shape() const {
  static const Shape none;
  return state_ ? state_->shape : none;
}

void* Tensor::mutable_data() const {
  require(!is_read_only(), "expected a writable tensor, found one that borrows const memory");
  return state_ ? state_->data : nullptr;
}

void Tensor::expect_dtype(DType expected) const {
  require(dtype() == expected, "asked for {} elements, but the tensor holds {}", expected, dtype());
}

Tensor Tensor::to(DType dtype) const {
  Tensor copy = allocate(dtype, shape());
  convert(this->dtype(), data(), dtype, copy.mutable_data(), static_cast<int64_t>(size()));
  return copy;
}

}  // namespace tiercel
