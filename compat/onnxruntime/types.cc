#include "types.h"

#include <array>

#include "functions.h"
#include "status.h"

namespace tiercel::ort {
namespace {

using ElementType = ONNXTensorElementDataType;

/// ONNX Runtime took up these types in another order than ONNX.
constexpr std::array<std::pair<ElementType, DType>, 3> kRenumbered = {{
    {ElementType::kUint2, DType::kUint2},
    {ElementType::kInt2, DType::kInt2},
    {ElementType::kFloat8E8M0, DType::kFloat8E8M0},
}};

std::span<const Dimension> axes_of(const OrtTensorTypeAndShapeInfo* info) {
  return given(info).type.shape ? *info->type.shape : std::span<const Dimension>();
}

void hand_out_element(const TypeInfo& container, OrtTypeInfo** out) {
  hand_out(out, container.element ? *container.element : TypeInfo{});
}

}  // namespace

DType to_dtype(ElementType type) {
  require(type >= ElementType::kUndefined && type <= ElementType::kFloat8E8M0,
          "expected an element type from 0 to 26, found {}", static_cast<int>(type));
  const auto* found = std::ranges::find(kRenumbered, type, &std::pair<ElementType, DType>::first);
  return found != kRenumbered.end() ? found->second : static_cast<DType>(type);
}

ElementType to_element_type(DType dtype) {
  const auto* found = std::ranges::find(kRenumbered, dtype, &std::pair<ElementType, DType>::second);
  return found != kRenumbered.end() ? found->first : static_cast<ElementType>(dtype);
}

ONNXType to_onnx_type(ValueKind kind) {
  switch (kind) {
    case ValueKind::kTensor:
      return ONNXType::kTensor;
    case ValueKind::kSequence:
      return ONNXType::kSequence;
    case ValueKind::kMap:
      return ONNXType::kMap;
    case ValueKind::kOptional:
      return ONNXType::kOptional;
    case ValueKind::kSparseTensor:
      return ONNXType::kSparseTensor;
    default:
      return ONNXType::kUnknown;
  }
}

void ReleaseTypeInfo(OrtTypeInfo* info) noexcept { delete info; }

void GetOnnxTypeFromTypeInfo(const OrtTypeInfo* info, ONNXType* out) {
  given(out) = to_onnx_type(given(info).type().kind);
}

void GetDenotationFromTypeInfo(const OrtTypeInfo* info, const char** out, size_t* length) {
  given(out) = given(info).type().denotation.c_str();
  given(length) = info->type().denotation.size();
}

void CastTypeInfoToTensorInfo(const OrtTypeInfo* info, const OrtTensorTypeAndShapeInfo** out) {
  const ValueKind kind = given(info).type().kind;
  given(out) =
      kind == ValueKind::kTensor || kind == ValueKind::kSparseTensor ? &info->tensor : nullptr;
}

void CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo* info, const OrtSequenceTypeInfo** out) {
  given(out) = given(info).type().kind == ValueKind::kSequence ? &info->sequence : nullptr;
}

void CastTypeInfoToMapTypeInfo(const OrtTypeInfo* info, const OrtMapTypeInfo** out) {
  given(out) = given(info).type().kind == ValueKind::kMap ? &info->map : nullptr;
}

void CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo* info, const OrtOptionalTypeInfo** out) {
  given(out) = given(info).type().kind == ValueKind::kOptional ? &info->optional : nullptr;
}

void GetSequenceElementType(const OrtSequenceTypeInfo* info, OrtTypeInfo** out) {
  hand_out_element(given(info).type, out);
}

void GetMapKeyType(const OrtMapTypeInfo* info, ElementType* out) {
  given(out) = to_element_type(given(info).type.dtype);
}

void GetMapValueType(const OrtMapTypeInfo* info, OrtTypeInfo** out) {
  hand_out_element(given(info).type, out);
}

void GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo* info, OrtTypeInfo** out) {
  hand_out_element(given(info).type, out);
}

void CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo** out) {
  hand_out(out, TypeInfo{ValueKind::kTensor});
}

void ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo* info) noexcept { delete info; }

void SetTensorElementType(OrtTensorTypeAndShapeInfo* info, ElementType type) {
  given(info).type.dtype = to_dtype(type);
}

void SetDimensions(OrtTensorTypeAndShapeInfo* info, const int64_t* sizes, size_t rank) {
  std::vector<Dimension> axes;
  for (const int64_t size : given(sizes, rank)) {
    require(size >= -1, "expected a size of -1 or more, found {}", size);
    axes.push_back({size});
  }
  given(info).type.shape = std::move(axes);
}

void SetSymbolicDimensions(OrtTensorTypeAndShapeInfo* info, const char** names, size_t count) {
  std::vector<Dimension> axes = given(info).type.shape.value_or(std::vector<Dimension>());
  axes.resize(std::max(axes.size(), count));
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].name = i < count ? given_text(given(names, count)[i]) : "";
  }
  info->type.shape = std::move(axes);
}

void GetTensorElementType(const OrtTensorTypeAndShapeInfo* info, ElementType* out) {
  given(out) = to_element_type(given(info).type.dtype);
}

bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo* info) noexcept {
  return info->type.shape.has_value();
}

void GetDimensionsCount(const OrtTensorTypeAndShapeInfo* info, size_t* out) {
  given(out) = axes_of(info).size();
}

void GetDimensions(const OrtTensorTypeAndShapeInfo* info, int64_t* sizes, size_t room) {
  for (size_t i = 0; i < std::min(room, axes_of(info).size()); ++i) {
    given(sizes, room)[i] = axes_of(info)[i].size;
  }
}

void GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo* info, const char** names, size_t room) {
  for (size_t i = 0; i < std::min(room, axes_of(info).size()); ++i) {
    given(names, room)[i] = axes_of(info)[i].name.c_str();
  }
}

void GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo* info, size_t* out) {
  int64_t count = 1;
  for (const Dimension& axis : axes_of(info)) {
    if (axis.size < 0 || __builtin_mul_overflow(count, axis.size, &count)) {
      fail(OrtErrorCode::kFail, "the elements of {} cannot be counted", to_string(info->type));
    }
  }
  given(out) = count;
}

}  // namespace tiercel::ort
