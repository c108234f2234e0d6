// Descriptions of types, and ONNX Runtime's numbers for them.
#pragma once

#include "abi.h"
#include "tiercel/model.h"

struct OrtTensorTypeAndShapeInfo {
  tiercel::TypeInfo type;
};

// An OrtTypeInfo lends these three, which are never released.
struct OrtSequenceTypeInfo {
  const tiercel::TypeInfo& type;
};
struct OrtMapTypeInfo {
  const tiercel::TypeInfo& type;
};
struct OrtOptionalTypeInfo {
  const tiercel::TypeInfo& type;
};

struct OrtTypeInfo {
  explicit OrtTypeInfo(tiercel::TypeInfo type) : tensor{std::move(type)} {}
  OrtTypeInfo(const OrtTypeInfo&) = delete;
  OrtTypeInfo& operator=(const OrtTypeInfo&) = delete;

  const tiercel::TypeInfo& type() const { return tensor.type; }

  OrtTensorTypeAndShapeInfo tensor;
  OrtSequenceTypeInfo sequence{tensor.type};
  OrtMapTypeInfo map{tensor.type};
  OrtOptionalTypeInfo optional{tensor.type};
};

namespace tiercel::ort {

DType to_dtype(ONNXTensorElementDataType type);
ONNXTensorElementDataType to_element_type(DType dtype);
ONNXType to_onnx_type(ValueKind kind);

}  // namespace tiercel::ort
