#include "ops/operand.h"

#include "tensor/convert.h"

namespace tiercel {

Operand Operand::of(const Value& value) {
  if (value.kind() == ValueKind::kSequence) {
    return {.sequence = value};
  }
  const Tensor& tensor = value.tensor();
  return {tensor.dtype(), Sizes::from(tensor.shape()), const_cast<void*>(tensor.data())};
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
  sequence = source.sequence;
  if (!source.is_sequence()) {
    resize(source.shape);
    convert(source.dtype, source.data, dtype, data, size());
  }
}

void Operand::alias(const Operand& source) {
  shape = source.shape;
  data = source.data;
  sequence = source.sequence;
}

Value Operand::to_value() const {
  if (is_sequence()) {
    return sequence;
  }
  return Tensor::borrow(dtype, data, byte_size(), to_shape(shape)).to(dtype);
}

}  // namespace tiercel
