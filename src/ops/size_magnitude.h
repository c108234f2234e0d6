// Tells arithmetic on sizes, which the compiler follows, from arithmetic that wraps, like a hash.
#pragma once

#include "ir/dim.h"
#include "tensor/dtype.h"

namespace tiercel {

/// Whether `dim` stays within 31 bits, taking its symbols for sizes of the order that `dtype`
/// leaves room for. Expressions do not wrap, so all else is left to the kernels.
bool is_modest(Dim dim, DType dtype);

}  // namespace tiercel
