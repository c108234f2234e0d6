#include "onnx/expand/transformer_parts.h"

#include <numeric>

#include "ops/shape_context.h"

namespace tiercel {
namespace {

/// More than any model has, and few enough that no sum of counts overflows.
constexpr int64_t kMostHeads = int64_t{1} << 24;

std::optional<Dim> dim_of(const Builder& builder, ValueId value, int64_t axis) {
  const std::optional<Dims>& shape = builder.graph().type(value).shape;
  return shape ? std::optional((*shape)[normalize_axis(axis, shape->size())]) : std::nullopt;
}

}  // namespace

void refuse_if(bool is_used, std::string_view what) {
  if (is_used) {
    fail(ErrorCode::kUnsupported, "{} is not supported", what);
  }
}

ValueId input_of_rank(const Builder& builder, const OnnxNode& node, size_t index, int64_t rank) {
  const ValueId value = node.input(index);
  if (value != kAbsent) {
    require(rank_of(builder, value).value_or(rank) == rank,
            "expected input {} to have {} axes, found {}", index, rank,
            builder.graph().type(value));
  }
  return value;
}

std::optional<int64_t> known_size(const Builder& builder, ValueId value, int64_t axis) {
  const std::optional<Dim> size = dim_of(builder, value, axis);
  return size && size->is_number() ? std::optional(size->number()) : std::nullopt;
}

int64_t head_count(const OnnxNode& node, std::string_view name) {
  const int64_t count = node.attributes.get<int64_t>(name);
  require(count > 0 && count <= kMostHeads, "expected {} from 1 to {}, found {}", name, kMostHeads,
          count);
  return count;
}

ValueId length_of(Builder& builder, ValueId heads) {
  return sizes_of_axes(builder, heads, {-2, -1});
}

bool have_same_length(const Builder& builder, ValueId first, ValueId second) {
  const std::optional<Dim> length = dim_of(builder, first, -2);
  return first == second || (length && length == dim_of(builder, second, -2));
}

ValueId count_up_to(Builder& builder, ValueId count) {
  return builder.add("Range",
                     {builder.scalar(0, DType::kInt64), count, builder.scalar(1, DType::kInt64)});
}

ValueId with_new_axes(Builder& builder, ValueId value, const Integers& axes) {
  return builder.add("Unsqueeze", {value, builder.integers(axes)});
}

ValueId add_if_given(Builder& builder, ValueId value, ValueId addend) {
  return addend == kAbsent ? value : builder.add("Add", {value, addend});
}

Projections split_columns(Builder& builder, ValueId matrix, ValueId widths) {
  const Outputs parts = builder.add_node(
      {.op = "Split", .inputs = {matrix, widths}, .attributes = {{"axis", -1}}}, 3);
  return {parts[0], parts[1], parts[2]};
}

Projections split_in_shares(Builder& builder, ValueId matrix, const Integers& shares) {
  const ValueId width = sizes_of_axes(builder, matrix, {-1, kPastLastAxis});
  const int64_t total = std::accumulate(shares.begin(), shares.end(), int64_t{0});
  const ValueId unit = builder.add("Div", {width, builder.integers({total})});
  return split_columns(builder, matrix, builder.add("Mul", {unit, builder.integers(shares)}));
}

Node attention_node(const OnnxNode& node, const Projections& projections, int64_t key_heads) {
  Node attention{
      .op = "Attention",
      .inputs = {projections.queries, projections.keys, projections.values},
      .attributes = {{"q_num_heads", head_count(node, "num_heads")}, {"kv_num_heads", key_heads}}};
  // A scale of 0 stands for the default.
  if (const float scale = node.attributes.real("scale", 0); scale != 0) {
    attention.attributes.set("scale", scale);
  }
  return attention;
}

}  // namespace tiercel
