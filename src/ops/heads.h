// An array of attention heads, which ONNX writes as [batch, heads, positions, depth] or as
// [batch, positions, heads * depth].
#pragma once

#include <cstdint>
#include <string_view>

#include "ops/shape_checks.h"
#include "tensor/sizes.h"

namespace tiercel {

/// An input's [batch, heads, positions, depth]. With three axes, the attribute `count` has the
/// number of heads.
inline Dims head_dims(const ShapeContext& context, size_t input, std::string_view count) {
  const Dims& shape = context.shape(input);
  require(shape.size() == 3 || shape.size() == 4, "expected input {} to have 3 or 4 axes, found {}",
          input, shape);
  if (shape.size() == 4) {
    return shape;
  }
  const Dim depth = divide_by_attribute(context, shape[2], count);
  return {shape[0], context.attributes.get<int64_t>(count), shape[1], depth};
}

/// Groups of query heads share a head of keys and values.
inline void require_whole_groups(Dim query_heads, Dim key_heads) {
  if (query_heads.is_number() && key_heads.is_number()) {
    require(key_heads.number() > 0 && query_heads.number() % key_heads.number() == 0,
            "expected the heads of keys to divide the {} heads of queries, found {}", query_heads,
            key_heads);
  }
}

struct HeadLayout {
  /// `count` is the number of heads if `shape` has three axes.
  HeadLayout(const Sizes& shape, int64_t count)
      : batch(shape[0]),
        heads(shape.size() == 4 ? shape[1] : count),
        positions(shape[shape.size() - 2]),
        depth(shape.size() == 4 ? shape[3] : shape[2] / count),
        batch_stride(heads * depth * positions),
        head_stride(shape.size() == 4 ? positions * depth : depth),
        position_stride(shape.back()) {}

  Sizes sizes() const { return {batch, heads, positions, depth}; }
  Sizes strides() const { return {batch_stride, head_stride, position_stride, 1}; }
  int64_t offset(int64_t item, int64_t head, int64_t position) const {
    return first + item * batch_stride + head * head_stride + position * position_stride;
  }

  int64_t batch;
  int64_t heads;
  int64_t positions;
  int64_t depth;
  int64_t batch_stride;
  int64_t head_stride;
  int64_t position_stride;
  /// Where the heads start, if they are only some of the columns of a wider tensor.
  int64_t first = 0;
};

}  // namespace tiercel
