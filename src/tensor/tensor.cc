#include "tiercel/tensor.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "base/integer.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/gpu_library.h"
#include "tensor/sizes.h"
#include "tensor/strings.h"
#include "tensor/tensor_access.h"

namespace tiercel {

namespace {

/// Unlike in the engine, a string here is a whole std::string.
size_t stored_bytes(DType dtype, int64_t count) {
  return dtype == DType::kString ? checked_multiply(count, sizeof(std::string))
                                 : bytes_of(dtype, count);
}

void require_aligned(DType dtype, const void* data) {
  const int64_t alignment = std::min<int64_t>(bytes_of(dtype, 1), alignof(uint64_t));
  require(reinterpret_cast<uintptr_t>(data) % alignment == 0,
          "a buffer of {} must be aligned to {} bytes, found the address {}", dtype, alignment,
          data);
}

void require_storable_on(Device device, DType dtype) {
  if (dtype == DType::kString && device.kind != DeviceKind::kCpu) {
    fail(ErrorCode::kInvalidArgument, "strings can lie only on the CPU, found the device '{}'",
         to_string(device));
  }
}

std::shared_ptr<void> allocate_block(size_t bytes, Device device,
                                     std::shared_ptr<Allocator> allocator) {
  if (!allocator || bytes == 0) {
    const auto block = std::make_shared<Charged<Buffer>>(Buffer(memory_of(device)));
    block->charge.add(kBytesOfHandle);
    return {block, block->value.reserve(static_cast<int64_t>(bytes))};
  }
  void* block = allocator->allocate(bytes, kAlignment);
  if (block == nullptr) {
    fail(ErrorCode::kOutOfMemory, "the allocator cannot supply {} bytes", bytes);
  }
  return {block,
          [bytes, allocator = std::move(allocator)](void* own) { allocator->free(own, bytes); }};
}

}  // namespace

struct __attribute__((visibility("hidden"))) Tensor::State {
  DType dtype;
  Shape shape;
  size_t size;
  void* data;
  bool read_only;
  std::shared_ptr<const void> owner;
  /// One for each string.
  std::vector<StringRef> references;
  // For a tensor that began empty.
  bool resizable = false;
  bool has_shape = true;
  std::shared_ptr<Allocator> allocator = {};
  Device device = {};

  /// A tensor over `bytes` bytes at `data`, whose alignment is the caller's concern.
  static Tensor view(DType dtype, const void* data, size_t bytes, const Shape& shape,
                     bool read_only, std::shared_ptr<const void> owner) {
    const int64_t count = element_count(shape);
    const size_t needed = stored_bytes(dtype, count);
    require(bytes >= needed, "a {}{} tensor needs {} bytes, but the buffer has {}", dtype,
            Sizes::from(shape), needed, bytes);
    require(data != nullptr || needed == 0, "expected a buffer of {} bytes, found null", needed);
    std::vector<StringRef> references(dtype == DType::kString ? count : 0);
    for (size_t i = 0; i < references.size(); ++i) {
      references[i].text = static_cast<const std::string*>(data) + i;
    }
    Tensor tensor;
    tensor.state_ = std::make_shared<State>(State{dtype, shape, static_cast<size_t>(count),
                                                  const_cast<void*>(data), read_only,
                                                  std::move(owner), std::move(references)});
    return tensor;
  }

  /// The same for the caller's memory, which is checked.
  static Tensor borrow(DType dtype, const void* data, size_t bytes, const Shape& shape,
                       Device device, bool read_only, std::shared_ptr<const void> owner) {
    require_aligned(dtype, data);
    require_storable_on(device, dtype);
    Tensor tensor = view(dtype, data, bytes, shape, read_only, std::move(owner));
    if (device != Device{}) {
      memory_of(device);
      if (tensor.size() > 0) {
        gpu_of(device).check_address(data);
      }
      tensor.state_->device = device;
    }
    return tensor;
  }
};

std::string to_string(const Shape& shape) { return "[" + join(shape) + "]"; }

Tensor::Tensor() = default;

Tensor Tensor::allocate(DType dtype, const Shape& shape, std::shared_ptr<Allocator> allocator) {
  return allocate(dtype, shape, Device{}, std::move(allocator));
}

Tensor Tensor::allocate(DType dtype, const Shape& shape, Device device,
                        std::shared_ptr<Allocator> allocator) {
  require_storable_on(device, dtype);
  const int64_t count = element_count(shape);
  const size_t bytes = stored_bytes(dtype, count);
  std::shared_ptr<void> block = allocate_block(bytes, device, std::move(allocator));
  void* data = block.get();
  if (dtype == DType::kString) {
    require_aligned(dtype, data);
    auto* strings = static_cast<std::string*>(data);
    std::uninitialized_default_construct_n(strings, count);
    block = {strings,
             [count, memory = block](std::string* first) { std::destroy_n(first, count); }};
  }
  return borrow(dtype, data, bytes, shape, device, std::move(block));
}

Tensor Tensor::empty(DType dtype, std::shared_ptr<Allocator> allocator) {
  return empty(dtype, Device{}, std::move(allocator));
}

Tensor Tensor::empty(DType dtype, Device device, std::shared_ptr<Allocator> allocator) {
  Tensor tensor = allocate(dtype, {0}, device);
  tensor.state_->resizable = true;
  tensor.state_->has_shape = false;
  tensor.state_->allocator = std::move(allocator);
  return tensor;
}

Tensor Tensor::reshaped(const Shape& shape) const {
  require(state_ != nullptr && static_cast<size_t>(element_count(shape)) == size(),
          "cannot reshape {} elements to {}", size(), to_string(shape));
  Tensor view = State::view(dtype(), address(), byte_size(), shape, is_read_only(), state_->owner);
  view.state_->device = device();
  return view;
}

bool TensorAccess::is_only_handle(const Tensor& tensor) {
  const bool only = tensor.state_.use_count() == 1 && tensor.state_->owner.use_count() == 1;
  // Whoever dropped the last other handle, on any thread, has then finished reading.
  std::atomic_thread_fence(std::memory_order_acquire);
  return only;
}

bool TensorAccess::is_resizable(const Tensor& tensor) {
  return tensor.state_ && tensor.state_->resizable;
}

Tensor TensorAccess::allocate_like(const Tensor& resizable, const Shape& shape) {
  return Tensor::allocate(resizable.dtype(), shape, resizable.device(),
                          resizable.state_->allocator);
}

void TensorAccess::refill(const Tensor& resizable, const Tensor& contents) {
  Tensor::State state = *contents.state_;
  state.resizable = true;
  state.allocator = resizable.state_->allocator;
  *resizable.state_ = std::move(state);
}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  Tensor tensor = allocate(dtype, shape);
  if (dtype != DType::kString) {
    std::memset(tensor.mutable_data(), 0, tensor.byte_size());
  }
  return tensor;
}

Tensor Tensor::borrow(DType dtype, void* data, size_t bytes, const Shape& shape,
                      std::shared_ptr<const void> owner) {
  return State::borrow(dtype, data, bytes, shape, {}, false, std::move(owner));
}

Tensor Tensor::borrow(DType dtype, const void* data, size_t bytes, const Shape& shape,
                      std::shared_ptr<const void> owner) {
  return State::borrow(dtype, data, bytes, shape, {}, true, std::move(owner));
}

Tensor Tensor::borrow(DType dtype, void* address, size_t bytes, const Shape& shape, Device device,
                      std::shared_ptr<const void> owner) {
  return State::borrow(dtype, address, bytes, shape, device, false, std::move(owner));
}

Tensor Tensor::borrow(DType dtype, const void* address, size_t bytes, const Shape& shape,
                      Device device, std::shared_ptr<const void> owner) {
  return State::borrow(dtype, address, bytes, shape, device, true, std::move(owner));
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

const void* TensorAccess::elements(const Tensor& tensor) {
  return tensor.dtype() == DType::kString ? tensor.state_->references.data() : tensor.data();
}

Tensor TensorAccess::copy_of(DType dtype, const void* elements, const Shape& shape) {
  Tensor copy = Tensor::allocate(dtype, shape);
  if (dtype == DType::kString) {
    const auto* reference = static_cast<const StringRef*>(elements);
    // The characters count for as long as the strings' block lives.
    const auto owner =
        std::make_shared<Charged<std::shared_ptr<const void>>>(std::move(copy.state_->owner));
    copy.state_->owner = owner;
    for (std::string& text : copy.mutable_span<std::string>()) {
      owner->charge.add(std::ssize(reference->view()));
      text = reference++->view();
    }
  } else {
    convert(dtype, elements, dtype, copy.mutable_data(), static_cast<int64_t>(copy.size()));
  }
  return copy;
}

DType Tensor::dtype() const { return state_ ? state_->dtype : DType::kUndefined; }
bool Tensor::has_shape() const { return state_ && state_->has_shape; }
size_t Tensor::size() const { return state_ ? state_->size : 0; }
size_t Tensor::byte_size() const {
  return state_ ? stored_bytes(dtype(), static_cast<int64_t>(size())) : 0;
}
bool Tensor::is_read_only() const { return state_ && state_->read_only; }
Device Tensor::device() const { return state_ ? state_->device : Device{}; }
void* Tensor::address() const { return state_ ? state_->data : nullptr; }

const void* Tensor::data() const {
  if (device().kind != DeviceKind::kCpu) {
    fail(ErrorCode::kInvalidArgument,
         "expected a tensor on the CPU, found one on '{}'; copy it to the CPU first",
         to_string(device()));
  }
  return address();
}

const Shape& Tensor::shape() const {
  static const Shape none;
  return state_ ? state_->shape : none;
}

void* Tensor::mutable_data() const {
  require(!is_read_only(), "expected a writable tensor, found one that borrows const memory");
  return const_cast<void*>(data());
}

void Tensor::expect_dtype(DType expected) const {
  require(dtype() == expected, "asked for {} elements, but the tensor holds {}", expected, dtype());
}

Tensor Tensor::to(DType dtype) const {
  const DType own = this->dtype();
  require(state_ != nullptr, "cannot convert an unset tensor to {}", dtype);
  if (dtype == own) {
    return TensorAccess::copy_of(dtype, TensorAccess::elements(*this), shape());
  }
  Tensor copy = allocate(dtype, shape());
  if (dtype == DType::kString) {
    const Tensor numbers = to(compute_dtype(own));
    const auto* number = static_cast<const std::byte*>(numbers.data());
    for (std::string& text : copy.mutable_span<std::string>()) {
      text = format_number(numbers.dtype(), number);
      number += element_size(numbers.dtype());
    }
  } else {
    convert(own, TensorAccess::elements(*this), dtype, copy.mutable_data(),
            static_cast<int64_t>(size()));
  }
  return copy;
}

Tensor Tensor::to(Device device) const {
  require(state_ != nullptr, "cannot copy an unset tensor to '{}'", to_string(device));
  Tensor copy = allocate(dtype(), shape(), device);
  copy.copy_from(*this);
  return copy;
}

void Tensor::copy_from(const Tensor& source) const {
  require(source.dtype() == dtype() && source.shape() == shape(),
          "expected a {}{} tensor to copy from, found {}{}", dtype(), to_string(shape()),
          source.dtype(), to_string(source.shape()));
  require(!is_read_only(), "expected a writable tensor, found one that borrows const memory");
  const auto bytes = static_cast<int64_t>(byte_size());
  if (bytes == 0 || source.address() == address()) {
    return;
  }
  if (dtype() == DType::kString) {
    std::ranges::copy(source.span<std::string>(), mutable_span<std::string>().begin());
  } else if (source.device() == device()) {
    memory_of(device()).copy(address(), source.address(), bytes);
  } else if (source.device() == Device{}) {
    memory_of(device()).upload(address(), source.address(), bytes);
  } else if (device() == Device{}) {
    memory_of(source.device()).download(address(), source.address(), bytes);
  } else {
    copy_from(source.to(Device{}));
  }
}

}  // namespace tiercel
