// How much a step computes and moves, by its definition and whatever kernel runs it.
#pragma once

#include "runtime/program.h"
#include "runtime/step_observer.h"

namespace tiercel {

struct Work {
  /// Two for a multiply-add, also of integers.
  double flops = 0;
  /// Each operand counts once, wherever it lies in the caches.
  double bytes = 0;
};

/// The step must have run with these operands, so that their shapes are known to fit.
Work count_work(const Step& step, const StepOperands& operands);

}  // namespace tiercel
