// The names under which import and rewrites know the operators that quantise and dequantise.
#pragma once

#include <string_view>

namespace tiercel {

/// QuantizeLinear and DequantizeLinear with one scale. They are elementwise, so unlike the general
/// forms they work in any layout.
inline constexpr std::string_view kQuantizeTensorOp = "tiercel.QuantizeTensor";
inline constexpr std::string_view kDequantizeTensorOp = "tiercel.DequantizeTensor";

inline bool is_dequantize(std::string_view op) {
  return op == "DequantizeLinear" || op == kDequantizeTensorOp;
}

}  // namespace tiercel
