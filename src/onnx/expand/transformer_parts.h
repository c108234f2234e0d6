// What the expansions of ONNX Runtime's operators for transformers share.
#pragma once

#include <string_view>

#include "onnx/expand/axis_runs.h"
#include "onnx/expand/formula.h"

namespace tiercel {

/// Throws if the node uses a feature that has no expansion. `what` is as in "the input k_scale".
void refuse_if(bool is_used, std::string_view what);

/// An input that must have `rank` axes, if its rank is known. It may have been left out.
ValueId input_of_rank(const Builder& builder, const OnnxNode& node, size_t index, int64_t rank);

/// The size of one axis, if it is a number. A negative axis counts from the end.
std::optional<int64_t> known_size(const Builder& builder, ValueId value, int64_t axis);

/// An attribute that must be there, and positive.
int64_t head_count(const OnnxNode& node, std::string_view name);

/// The number of positions of queries, keys or values in either layout, as a list of one.
ValueId length_of(Builder& builder, ValueId heads);

/// Whether two of those are known to have the same number of positions.
bool have_same_length(const Builder& builder, ValueId first, ValueId second);

/// 0, 1, ... count - 1 as int64, for a `count` of one element.
ValueId count_up_to(Builder& builder, ValueId count);

ValueId with_new_axes(Builder& builder, ValueId value, const Integers& axes);

/// `value + addend`, or `value` if the addend was left out.
ValueId add_if_given(Builder& builder, ValueId value, ValueId addend);

/// Queries, keys and values, or something for each of them.
struct Projections {
  ValueId queries;
  ValueId keys;
  ValueId values;
};

/// Cuts the last axis into the three widths that a list holds.
Projections split_columns(Builder& builder, ValueId matrix, ValueId widths);

/// The same for widths in the given proportions.
Projections split_in_shares(Builder& builder, ValueId matrix, const Integers& shares);

/// An Attention node of the IR over the projections, with the scale that `node` asks for.
Node attention_node(const OnnxNode& node, const Projections& projections, int64_t key_heads);

}  // namespace tiercel
