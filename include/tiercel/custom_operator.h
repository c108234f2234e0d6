// Operators of the caller's own. examples/custom_operator.cc has a whole one.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tiercel/dtype.h"
#include "tiercel/tensor.h"

namespace tiercel {

using AttributeValue = std::variant<int64_t, float, std::string, std::vector<int64_t>,
                                    std::vector<float>, std::vector<std::string>, Tensor>;
using NodeAttributes = std::map<std::string, AttributeValue, std::less<>>;

/// What is known about a tensor before it is computed.
struct TensorType {
  DType dtype = DType::kUndefined;  ///< kUndefined for an input that the node leaves out.
  std::optional<Shape> shape = {};  ///< Absent if the rank is unknown; -1 for an unknown size.
};

/// Both functions may be called from many threads at once. An exception that they throw reaches
/// the caller as an Error that names the node.
struct CustomOperator {
  /// As nodes give them. The operator takes the place of any other of this name.
  std::string domain;
  std::string name;

  /// The types of the outputs. It is asked when the model is compiled, where sizes may be unknown,
  /// and with the real sizes before each call of the kernel. Element types and sizes that it has
  /// given once must not change.
  std::function<std::vector<TensorType>(const NodeAttributes&, std::span<const TensorType> inputs)>
      shape_rule;

  /// Fills the outputs. One whose shape the rule left unknown even for real sizes comes unset, and
  /// the kernel assigns a tensor to it. The tensors given are valid only during the call.
  std::function<void(const NodeAttributes&, std::span<const Tensor> inputs,
                     std::span<Tensor> outputs)>
      kernel;
};

}  // namespace tiercel
