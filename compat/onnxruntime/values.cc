// What a value is, and tensors of numbers.
#include "functions.h"
#include "types.h"
#include "value.h"

namespace tiercel::ort {
namespace {

using ElementType = ONNXTensorElementDataType;

Shape shape_from(const int64_t* sizes, size_t rank) {
  Shape shape(sizes, sizes + given(sizes, rank).size());
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail(OrtErrorCode::kInvalidArgument, "expected sizes of 0 or more, found {}", to_string(shape));
  }
  return shape;
}

Tensor borrow(const OrtMemoryInfo& memory, void* data, size_t bytes, const Shape& shape,
              ElementType type, std::shared_ptr<const void> owner = nullptr) {
  require(to_dtype(type) != DType::kString,
          "a tensor of strings cannot lie in the caller's memory; use CreateTensorAsOrtValue");
  return Tensor::borrow(to_dtype(type), data, bytes, shape, memory.device(), std::move(owner));
}

TypeInfo type_of(const Tensor& tensor) {
  TypeInfo type{ValueKind::kTensor, tensor.dtype(), std::vector<Dimension>(tensor.shape().size())};
  for (size_t i = 0; i < tensor.shape().size(); ++i) {
    (*type.shape)[i].size = tensor.shape()[i];
  }
  return type;
}

/// The tensors within a container may differ in shape, so they get none.
TypeInfo shapeless_type_of(const Value& value) {
  if (value.kind() == ValueKind::kTensor) {
    return {ValueKind::kTensor, value.tensor().dtype()};
  }
  TypeInfo type{value.kind()};
  const Value* held = &value;
  if (value.kind() == ValueKind::kMap) {
    type.dtype = value.keys().dtype();
    held = &value.values();
  }
  if (held->kind() == ValueKind::kTensor) {
    type.element = std::make_shared<TypeInfo>(shapeless_type_of(*held));
  } else if (held->kind() == ValueKind::kSequence && !held->elements().empty()) {
    type.element = std::make_shared<TypeInfo>(shapeless_type_of(held->elements().front()));
  }
  return type;
}

}  // namespace

const Tensor& tensor_of(const OrtValue* value) {
  if (given(value).value.kind() != ValueKind::kTensor) {
    fail(OrtErrorCode::kFail, "expected a tensor, found {}", to_string(value->value.kind()));
  }
  return value->value.tensor();
}

void CreateTensorAsOrtValue(OrtAllocator* allocator, const int64_t* sizes, size_t rank,
                            ElementType type, OrtValue** out) {
  const OrtMemoryInfo& memory = info_of(allocator);
  const Tensor tensor = Tensor::allocate(to_dtype(type), shape_from(sizes, rank), memory.device(),
                                         for_tensors(allocator));
  hand_out(out, tensor, memory);
}

void CreateTensorWithDataAsOrtValue(const OrtMemoryInfo* memory, void* data, size_t bytes,
                                    const int64_t* sizes, size_t rank, ElementType type,
                                    OrtValue** out) {
  hand_out(out, borrow(given(memory), data, bytes, shape_from(sizes, rank), type), *memory);
}

void CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator* deleter, void* data, size_t bytes,
                                              const int64_t* sizes, size_t rank, ElementType type,
                                              OrtValue** out) {
  // The memory stays the caller's if the call fails, so the owner gets it last.
  const auto owner = std::make_shared<Allocated<std::byte>>(nullptr, FreeWith{deleter});
  const OrtMemoryInfo& memory = info_of(deleter);
  hand_out(out, borrow(memory, data, bytes, shape_from(sizes, rank), type, owner), memory);
  owner->reset(static_cast<std::byte*>(data));
}

void ReleaseValue(OrtValue* value) noexcept { delete value; }

void HasValue(const OrtValue* value, int* out) {
  given(out) = given(value).value.kind() != ValueKind::kNone ? 1 : 0;
}

void IsTensor(const OrtValue* value, int* out) {
  given(out) = given(value).value.kind() == ValueKind::kTensor ? 1 : 0;
}

void IsSparseTensor(const OrtValue* /*value*/, int* out) { given(out) = 0; }

void GetValueType(const OrtValue* value, ONNXType* out) {
  given(out) = to_onnx_type(given(value).value.kind());
}

void GetTypeInfo(const OrtValue* value, OrtTypeInfo** out) {
  const ValueKind kind = given(value).value.kind();
  if (kind == ValueKind::kNone) {
    given(out) = nullptr;
  } else if (kind == ValueKind::kTensor) {
    hand_out(out, type_of(value->value.tensor()));
  } else {
    const TypeInfo type = shapeless_type_of(value->value);
    hand_out(out, !type.element && value->declared ? *value->declared : type);
  }
}

void GetTensorTypeAndShape(const OrtValue* value, OrtTensorTypeAndShapeInfo** out) {
  hand_out(out, type_of(tensor_of(value)));
}

void GetTensorElementTypeAndShapeDataReference(const OrtValue* value, ElementType* type,
                                               const int64_t** sizes, size_t* rank) {
  const Tensor& tensor = tensor_of(value);
  given(type) = to_element_type(tensor.dtype());
  given(sizes) = tensor.shape().empty() ? nullptr : tensor.shape().data();
  given(rank) = tensor.shape().size();
}

void GetTensorMutableData(OrtValue* value, void** out) { given(out) = tensor_of(value).address(); }

void GetTensorData(const OrtValue* value, const void** out) {
  given(out) = tensor_of(value).address();
}

void GetTensorSizeInBytes(const OrtValue* value, size_t* out) {
  require(given(value).value.kind() == ValueKind::kTensor &&
              value->value.tensor().dtype() != DType::kString,
          "only a tensor of numbers has a size in bytes");
  given(out) = value->value.tensor().byte_size();
}

void GetTensorMemoryInfo(const OrtValue* value, const OrtMemoryInfo** out) {
  tensor_of(value);
  given(out) = &value->memory;
}

void TensorAt(OrtValue* value, const int64_t* location, size_t rank, void** out) {
  const Tensor& tensor = tensor_of(value);
  const Shape& shape = tensor.shape();
  const Shape place(location, location + given(location, rank).size());
  const auto is_within = [](int64_t index, int64_t size) { return index >= 0 && index < size; };
  require(std::ranges::equal(place, shape, is_within), "expected a location within {}, found {}",
          to_string(shape), to_string(place));
  require(tensor.dtype() != DType::kString && tensor.byte_size() >= tensor.size(),
          "an element of {} has no address", to_string(tensor.dtype()));
  size_t offset = 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    offset = offset * shape[axis] + place[axis];
  }
  given(out) =
      static_cast<std::byte*>(tensor.address()) + offset * (tensor.byte_size() / tensor.size());
}

void CopyTensors(const OrtEnv* /*env*/, const OrtValue* const* sources, OrtValue* const* targets,
                 OrtSyncStream* /*stream*/, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    tensor_of(given(targets, count)[i]).copy_from(tensor_of(given(sources, count)[i]));
  }
}

}  // namespace tiercel::ort
