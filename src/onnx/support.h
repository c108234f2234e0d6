// What a model needs, set against what Tiercel has.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/type.h"
#include "onnx/proto.h"
#include "tiercel/custom_operator.h"

namespace tiercel {

/// How deep calls of local functions may nest, and to how many nodes they may come in all.
inline constexpr int kMaxCallDepth = 64;
inline constexpr int64_t kMaxInlinedNodes = 1'000'000;

/// What a node counts as toward kMaxInlinedNodes: one, and one more for each input or output beyond
/// the eighth, since a Sum becomes a node for each.
int64_t inlined_size(const NodeProto& node);

/// The newest version of the domain whose operators we know, which also stands in for one that a
/// model fails to name.
int64_t newest_opset(std::string_view domain);

/// Whether a Value can have this type.
bool is_supported(const TypeInfo& type);

/// For a supported type.
Type shapeless_type(const TypeInfo& declared);

/// The first that is the node's. Null if there is none.
const CustomOperator* find_custom_operator(std::span<const CustomOperator> operators,
                                           const NodeProto& node);

/// Every operator, type and limit that keeps the model from being imported, with where it occurs.
std::vector<std::string> find_unsupported(const ModelProto& model,
                                          std::span<const CustomOperator> custom_operators);

/// A newer version alone is no reason to refuse a model, but its user should hear of it.
std::vector<std::string> version_warnings(const ModelMetadata& metadata);

}  // namespace tiercel
