#include "ops/elementwise.h"

#include <array>
#include <cstring>

namespace tiercel {
namespace {

constexpr int64_t kBlock = 512;
struct alignas(kAlignment) Block : std::array<std::byte, kBlock * sizeof(uint64_t)> {};

/// `count` elements, `stride` apart, as a dense array of `compute`. The stride is 0 or 1.
const void* densify(const Operand& operand, int64_t offset, int64_t stride, DType compute,
                    int64_t count, Block& block) {
  const std::byte* source = operand.at(offset);
  if (stride == 1 && operand.dtype == compute) {
    return source;
  }
  convert(operand.dtype, source, compute, block.data(), stride == 1 ? count : 1);
  if (stride == 0) {
    with_word_type(element_size(compute), [&]<class Word>(Word word) {
      auto* bytes = block.data();
      std::memcpy(&word, bytes, sizeof(Word));
      for (int64_t i = 1; i < count; ++i) {
        std::memcpy(bytes + i * sizeof(Word), &word, sizeof(Word));
      }
    });
  }
  return block.data();
}

}  // namespace

LoopNest elementwise_nest(const KernelContext& context) {
  const Operand& output = context.output();
  std::array<Sizes, LoopNest::kMaxArrays> strides{output.strides()};
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    strides.at(i + 1) = context.input(i).broadcast_strides(output.shape.size());
  }
  return {output.shape, std::span(strides).first(context.inputs.size() + 1)};
}

void run_elementwise(KernelContext& context, DType compute, DType result, DenseLoop loop) {
  const LoopNest nest = elementwise_nest(context);
  const Operand& output = context.output();
  nest.run(context.pool, kBlock, [&](const LoopNest::Block& block) {
    std::array<Block, LoopNest::kMaxArrays> staged;
    std::array<const void*, LoopNest::kMaxArrays> inputs{};
    for (int64_t row = 0; row < block.rows; ++row) {
      const auto offset = [&](size_t array) {
        return block.offsets[array] + row * nest.row_strides()[array];
      };
      for (size_t i = 0; i < context.inputs.size(); ++i) {
        inputs[i] = densify(context.input(i), offset(i + 1), nest.column_strides()[i + 1], compute,
                            block.columns, staged[i + 1]);
      }
      if (output.dtype == result) {
        loop(inputs.data(), output.at(offset(0)), block.columns);
      } else {
        loop(inputs.data(), staged[0].data(), block.columns);
        convert(result, staged[0].data(), output.dtype, output.at(offset(0)), block.columns);
      }
    }
  });
}

}  // namespace tiercel
