// What a node's prepared table was made from, so that a saved graph can make it again.
#pragma once

#include <string>
#include <string_view>

#include "ir/attributes.h"

namespace tiercel {

/// The attribute that holds a Recipe, as a Prepared. Steps do not keep it.
inline constexpr std::string_view kRecipe = "tiercel.recipe";

struct Recipe {
  /// Of a custom operator. Empty for our own.
  std::string domain;
  /// The operator whose `prepare` made the table, or the custom operator.
  std::string op;
  Attributes given;
};

}  // namespace tiercel
