// What changes for a caller's thread while it compiles or runs a model.
#pragma once

#include "base/error.h"
#include "base/float_mode.h"
#include "tensor/memory_budget.h"

namespace tiercel {

/// Calls `work` in the standard floating-point mode, charges its memory to `budget`, which may be
/// null, and reports any lack of memory as an Error.
template <class Work>
decltype(auto) as_engine(const std::shared_ptr<MemoryBudget>& budget, Work&& work) {
  const FloatModeScope mode(FloatMode::kStandard);
  const MemoryBudget::Scope charging(budget);
  return reporting_lack_of_memory(work);
}

}  // namespace tiercel
