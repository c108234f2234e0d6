// Small models that several tests share.
#pragma once

#include <string_view>

namespace tiercel::testing {

/// Every kind of convolution, a Concat, pools, a resize and a classifier, with a free batch and
/// picture size.
inline constexpr std::string_view kPictureNetwork = R"(
    input x float32[N,3,H,W]
    const stem_w float32[16,3,3,3]  const stem_b float32[16]
    stem = Conv(x, stem_w, stem_b) strides=[2,2] pads=[1,1,1,1]
    a = Relu(stem)
    const left_w float32[24,16,1,1]  const right_w float32[24,16,3,3]
    left = Conv(a, left_w)
    right = Conv(a, right_w) pads=[1,1,1,1]
    both = Concat(left, right) axis=1
    const each_w float32[48,1,3,3]  const group_w float32[48,12,1,1]
    each = Conv(both, each_w) group=48 pads=[1,1,1,1]
    gate = Sigmoid(each)
    gated = Mul(each, gate)
    mixed = Conv(gated, group_w) group=4
    sum = Add(mixed, both)
    pooled = MaxPool(sum) kernel_shape=[2,2] strides=[2,2]
    const scales float32[4] {1,1,2,2}  const up_w float32[48,5,2,2]
    grown = Resize(pooled, _, scales)
    map = ConvTranspose(grown, up_w) strides=[2,2]
    mean = GlobalAveragePool(sum)
    shape = Shape(mean) end=1
    const rest int64[1] {-1}  const class_w float32[10,48]  const class_b float32[10]
    flat_shape = Concat(shape, rest) axis=0
    flat = Reshape(mean, flat_shape)
    logits = Gemm(flat, class_w, class_b) transB=1 alpha=0.01
    scores = Softmax(logits)
    return scores, map)";

/// Doubles x while its sum is below `limit`, at most `trips` times, and stacks the sums.
inline constexpr std::string_view kDoublingLoop = R"(
    input x float32[N]  input trips int64[]  input limit float32[]
    const go bool[] {1}
    last, sums = Loop(trips, go, x) body={
      input i int64[]  input going bool[]  input value float32
      doubled = Add(value, value)
      sum = ReduceSum(doubled) keepdims=0
      again = Less(sum, limit)
      return again, doubled, sum
    }
    return last, sums)";

}  // namespace tiercel::testing
