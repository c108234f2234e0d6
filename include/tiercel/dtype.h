// Element types of tensors, and the C++ types that stand for them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "tiercel/export.h"

namespace tiercel {

/// The numbers are those of ONNX's TensorProto.DataType. Elements of 4 and 2 bits are packed as in
/// ONNX, the first in a byte's lowest bits. A string element is a std::string.
enum class DType {
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBFloat16 = 16,
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUint2 = 25,
  kInt2 = 26,
};

/// The name in NumPy's style: "float32", "int64", "bool".
TIERCEL_API std::string_view to_string(DType dtype);

/// Whether the type is float16, bfloat16, float32 or float64.
TIERCEL_API bool is_float(DType dtype);

/// The bits of an IEEE half-precision number. `Tensor::to` converts them.
struct Float16 {
  uint16_t bits;
};

/// The bits of a bfloat16 number.
struct BFloat16 {
  uint16_t bits;
};

/// The element type that the C++ type `T` stands for.
template <class T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  constexpr bool kSigned = std::is_signed_v<U>;
  if constexpr (std::is_same_v<U, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<U, double>) {
    return DType::kFloat64;
  } else if constexpr (std::is_same_v<U, Float16>) {
    return DType::kFloat16;
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return DType::kBFloat16;
  } else if constexpr (std::is_same_v<U, std::string>) {
    return DType::kString;
  } else if constexpr (std::is_same_v<U, bool>) {
    return DType::kBool;
  } else {
    static_assert(std::is_integral_v<U> && sizeof(U) <= 8, "not an element type of tensors");
    switch (sizeof(U)) {
      case 1:
        return kSigned ? DType::kInt8 : DType::kUint8;
      case 2:
        return kSigned ? DType::kInt16 : DType::kUint16;
      case 4:
        return kSigned ? DType::kInt32 : DType::kUint32;
      default:
        return kSigned ? DType::kInt64 : DType::kUint64;
    }
  }
}

}  // namespace tiercel
