#include "ops/operand.h"

#include "tensor/convert.h"

namespace tiercel {

Operand Operand::of(const Tensor& tensor) {
  const bool on_host = tensor.device().kind == DeviceKind::kCpu;
  return {.dtype = tensor.dtype(),
          .shape = Sizes::from(tensor.shape()),
          .data = on_host ? const_cast<void*>(TensorAccess::elements(tensor)) : tensor.address(),
          .place = on_host ? Place::kHost : Place::kDevice};
}

Sizes Operand::strides() const {
  Sizes padded = shape;
  if (pitch != 0) {
    padded.back() = pitch;
  }
  return dense_strides(padded);
}

Sizes Operand::broadcast_strides(size_t rank) const {
  const Sizes own = strides();
  Sizes result(rank - shape.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    result.push_back(shape[axis] == 1 ? 0 : own[axis]);
  }
  return result;
}

void Operand::resize(const Sizes& sizes) {
  if (growable != nullptr) {
    data = growable->reserve(byte_count(dtype, sizes));
    shape = sizes;
  } else if (sizes != shape) {
    fail(ErrorCode::kInternal, "planned an output of shape {}, but it is {}", shape, sizes);
  }
}

void Operand::copy_from(const Operand& source) {
  if (is_tensor()) {
    resize(source.shape);
    convert(source.dtype, source.data, dtype, data, size());
  } else {
    structured = source.structured;
  }
}

void Operand::assign(const Value& value, StringPool& strings) {
  if (!is_tensor()) {
    structured = value;
    return;
  }
  copy_from(of(value.tensor()));
  if (dtype == DType::kString) {
    strings.keep(std::make_shared<Tensor>(value.tensor()));
  }
}

void Operand::alias(const Operand& source) {
  shape = source.shape;
  data = source.data;
  pitch = source.pitch;
  structured = source.structured;
  place = source.place;
}

Value Operand::to_value() const {
  return is_tensor() ? TensorAccess::copy_of(dtype, data, to_shape(shape)) : structured;
}

}  // namespace tiercel
