#include "tensors.h"

#include <array>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/integer.h"

namespace tiercel::dlr {
namespace {

struct ElementType {
  DType dtype;
  uint8_t code;
  uint8_t bits;
};

/// Later versions of DLPack have a code for truth values. TVM writes them as integers of one bit.
constexpr uint8_t kBoolCode = 6;

constexpr auto kElementTypes = std::to_array<ElementType>({
    {DType::kFloat32, kDLFloat, 32},
    {DType::kFloat16, kDLFloat, 16},
    {DType::kFloat64, kDLFloat, 64},
    {DType::kBFloat16, kDLBfloat, 16},
    {DType::kInt8, kDLInt, 8},
    {DType::kInt16, kDLInt, 16},
    {DType::kInt32, kDLInt, 32},
    {DType::kInt64, kDLInt, 64},
    {DType::kUint8, kDLUInt, 8},
    {DType::kUint16, kDLUInt, 16},
    {DType::kUint32, kDLUInt, 32},
    {DType::kUint64, kDLUInt, 64},
    {DType::kBool, kDLUInt, 1},
    {DType::kBool, kBoolCode, 8},
});

}  // namespace

CustomAllocator& custom_allocator() {
  static CustomAllocator allocator;
  return allocator;
}

std::shared_ptr<void> allocate_block(size_t bytes) {
  const DLRMallocFunctionPtr own_malloc = custom_allocator().malloc;
  const DLRMemalignFunctionPtr own_memalign = custom_allocator().memalign;
  const DLRFreeFunctionPtr own_free = custom_allocator().free;
  const bool is_custom = own_free != nullptr && (own_memalign != nullptr || own_malloc != nullptr);
  size_t room = bytes + kTensorAlignment;
  void* start = !is_custom                ? std::calloc(room, 1)
                : own_memalign != nullptr ? own_memalign(kTensorAlignment, room)
                                          : own_malloc(room);
  if (start == nullptr) {
    fail(ErrorCode::kOutOfMemory, "out of memory: cannot allocate {} bytes", bytes);
  }
  if (is_custom) {
    std::memset(start, 0, room);
  }
  std::shared_ptr<void> block(start, is_custom ? own_free : std::free);
  return {block, std::align(kTensorAlignment, bytes, start, room)};
}

Tensor make_tensor(DType dtype, const Shape& shape) {
  const size_t bytes = count_bytes(dtype, shape);
  const std::shared_ptr<void> block = allocate_block(bytes);
  return Tensor::borrow(dtype, block.get(), bytes, shape, block);
}

DType dtype_named(std::string_view name) {
  for (const ElementType& type : kElementTypes) {
    if (to_string(type.dtype) == (name == "uint1" ? "bool" : name)) {
      return type.dtype;
    }
  }
  fail(ErrorCode::kUnsupported, "DLR's API has no elements of type '{}'", name);
}

DType from_dlpack(DLDataType found) {
  for (const ElementType& type : kElementTypes) {
    if (type.code == found.code && type.bits == found.bits && found.lanes == 1) {
      return type.dtype;
    }
  }
  fail(ErrorCode::kUnsupported, "DLR's API has no elements of code {} with {} bits in {} lanes",
       found.code, found.bits, found.lanes);
}

DLDataType to_dlpack(DType dtype) {
  for (const ElementType& type : kElementTypes) {
    if (type.dtype == dtype) {
      return {type.code, type.bits, 1};
    }
  }
  fail(ErrorCode::kUnsupported, "DLR's API has no elements of type '{}'", to_string(dtype));
}

int64_t count_elements(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) {
      fail(ErrorCode::kInvalidArgument, "expected sizes of 0 or more, found {}", to_string(shape));
    }
    count = checked_multiply(count, size);
  }
  return count;
}

size_t count_bytes(DType dtype, const Shape& shape) {
  return checked_multiply(count_elements(shape), (to_dlpack(dtype).bits + 7) / 8);
}

Tensor view_of(const DLTensor& tensor) {
  require(tensor.ndim == 0 || (tensor.ndim > 0 && tensor.shape != nullptr),
          "expected a DLTensor with a shape, found none");
  const Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  const DType dtype = from_dlpack(tensor.dtype);
  const size_t bytes = count_bytes(dtype, shape);
  int64_t dense = 1;
  for (int axis = tensor.ndim; tensor.strides != nullptr && bytes > 0 && axis-- > 0;) {
    require(shape[axis] == 1 || tensor.strides[axis] == dense,
            "expected a dense DLTensor, with a stride of {} on axis {}; found {}", dense, axis,
            tensor.strides[axis]);
    dense *= shape[axis];
  }
  const DLDeviceType place = tensor.device.device_type;
  require(place == kDLCPU || place == kDLCUDAHost || place == kDLCUDA,
          "expected a DLTensor on the CPU or a CUDA GPU, found the device type {}",
          static_cast<int>(place));
  const Device device =
      place == kDLCUDA ? Device{DeviceKind::kCuda, tensor.device.device_id} : Device{};
  void* first = static_cast<char*>(tensor.data) + tensor.byte_offset;
  return Tensor::borrow(dtype, first, bytes, shape, device);
}

DLTensor describe(const Tensor& tensor) {
  return {.data = tensor.address(),
          .device = {kDLCPU, 0},
          .ndim = static_cast<int>(tensor.shape().size()),
          .dtype = to_dlpack(tensor.dtype()),
          .shape = const_cast<int64_t*>(tensor.shape().data())};
}

}  // namespace tiercel::dlr
