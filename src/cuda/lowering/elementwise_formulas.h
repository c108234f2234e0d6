// Each elementwise operator in the instructions of an elementwise program.
#pragma once

#include <optional>
#include <string_view>

#include "cuda/lowering/elementwise_assembler.h"
#include "ir/attributes.h"

namespace tiercel::cuda {

struct Application {
  std::string_view op;
  const Attributes& attributes;
  /// Without those that were left out, which can only be the last.
  std::vector<Term> inputs;
  DType result;
};

bool has_formula(std::string_view op);

/// Nothing if the operator has no formula for these types.
std::optional<Term> apply_formula(Assembler& assembler, const Application& application);

}  // namespace tiercel::cuda
