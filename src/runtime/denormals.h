// Which steps take denormal numbers for zero. Many processors multiply those a hundred times
// slower.
#pragma once

#include "runtime/program.h"

namespace tiercel {

/// True of the steps that multiply float32 on the host. All others are exact, because models do
/// rely on a denormal in such formulas as log(x + 1e-45).
bool flushes_denormals(const Program& program, const Step& step);

}  // namespace tiercel
