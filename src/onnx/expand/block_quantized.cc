// com.microsoft.MatMulNBits, whose inputs are put in the order that MatMul has.
#include "onnx/expansion.h"
#include "ops/matmul.h"
#include "ops/quantized/block_matmul.h"

namespace tiercel {
namespace {

Outputs expand_matmul_nbits(Builder& builder, OnnxNode& node) {
  require(node.inputs.size() <= 6, "expected at most 6 inputs, found {}", node.inputs.size());
  if (node.attributes.integer("weight_prepacked", 0) != 0) {
    fail(ErrorCode::kUnsupported, "weights that were packed for one kind of GPU are not supported");
  }
  const DType dtype = dtype_of_input(builder, node);
  require(is_float(dtype) && dtype != DType::kFloat64,
          "expected input 0 to hold floats of 16 or 32 bits, found {}", dtype);
  const auto checked = [&](size_t index, DType expected, DType other = DType::kUndefined) {
    const ValueId value = node.input(index);
    const DType found = value != kAbsent ? builder.graph().type(value).dtype : expected;
    require(found == expected || found == other, "expected input {} to hold {}, found {}", index,
            expected, found);
    return value;
  };
  input(node, 2);
  Node product;
  product.op = kBlockMatMulOp;
  product.attributes = BlockMatrix::of(node.attributes).attributes();
  product.inputs = {input(node, 0), checked(1, DType::kUint8)};
  product.set_input(kMatMulBias, checked(5, dtype));
  product.set_input(kBlockScales, checked(2, dtype));
  product.set_input(kBlockZeroPoints, checked(3, DType::kUint8, dtype));
  product.set_input(kBlockIndices, checked(4, DType::kInt32));
  return builder.add_node(std::move(product), 1);
}

constexpr std::array kExpansions{Expansion{"com.microsoft.MatMulNBits", expand_matmul_nbits}};

}  // namespace

std::span<const Expansion> block_quantized_expansions() { return kExpansions; }

}  // namespace tiercel
