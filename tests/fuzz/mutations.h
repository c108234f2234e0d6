// Changes to a model that leave it well-formed, and so reach past the parser.
#pragma once

#include <random>

#include "proto_tree.h"

namespace tiercel::fuzz {

/// Makes one to a few changes to numbers, shapes, elements, names and the order of fields.
void mutate(Field& model, std::mt19937& random);

/// Puts a part of `donor`, such as an attribute, a node or an operator's name, into `model`.
void cross(Field& model, Field& donor, std::mt19937& random);

}  // namespace tiercel::fuzz
