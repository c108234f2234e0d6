// The copies that a Transpose, a Slice or their like comes down to, for any device to make.
#pragma once

#include <string_view>

#include "ops/kernel.h"
#include "ops/loop_nest.h"

namespace tiercel {

/// The arrays do not overlap. A source's strides may be 0 or negative.
struct StridedCopy {
  Sizes shape;
  Strided source;
  Strided target;
};

using CopyVisitor = FunctionRef<void(const StridedCopy&)>;

/// Visits the copies that fill a node's outputs. Of the inputs it reads only the parameters.
using CopyLister = void (*)(const KernelContext&, CopyVisitor);

/// Null if the operator is no strided copy.
CopyLister find_copy_lister(std::string_view op);

}  // namespace tiercel
