// Reads the two ways in which ONNX writes trees as parallel lists.
#pragma once

#include <string>
#include <vector>

#include "ir/attributes.h"
#include "ops/ml/forest.h"

namespace tiercel {

/// The list `name`, or the tensor `name` + "_as_tensor". Empty if there is neither.
std::vector<double> reals_or_tensor(const Attributes& attributes, const std::string& name);

/// The nodes and votes of TreeEnsembleClassifier or TreeEnsembleRegressor, which name nodes by
/// ids. `votes` is how the names of the votes' lists start: "class_" or "target_".
ForestDescription describe_trees_by_id(const Attributes& attributes, const std::string& votes);

/// The nodes and leaves of TreeEnsemble, which names them by position.
ForestDescription describe_trees_by_position(const Attributes& attributes);

/// Frees the lists, which take several times the memory of the table.
void erase_tree_lists(Attributes& attributes);

}  // namespace tiercel
