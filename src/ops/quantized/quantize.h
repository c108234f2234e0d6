// What import, rewrites and fast kernels know of the operators that quantise and dequantise.
#pragma once

#include <string_view>

#include "ir/attributes.h"

namespace tiercel {

/// QuantizeLinear and DequantizeLinear with one scale. They are elementwise, so unlike the general
/// forms they work in any layout.
inline constexpr std::string_view kQuantizeTensorOp = "tiercel.QuantizeTensor";
inline constexpr std::string_view kDequantizeTensorOp = "tiercel.DequantizeTensor";

/// MatMul(a, DequantizeLinear(weights, scale, zero_point)) for a matrix of weights, with the inputs
/// in that order and the attributes of both.
inline constexpr std::string_view kDequantizedMatMulOp = "tiercel.DequantizedMatMul";

/// The type in which QuantizeLinear divides, given that of its scale.
DType precision_of(const Attributes& attributes, DType scale);

inline bool is_dequantize(std::string_view op) {
  return op == "DequantizeLinear" || op == kDequantizeTensorOp;
}

}  // namespace tiercel
