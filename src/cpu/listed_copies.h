// The base of kernels that come down to strided copies of floats.
#pragma once

#include "ops/kernel.h"
#include "ops/strided_copy.h"

namespace tiercel {

/// Lists its copies again only when sizes or addresses have changed: for a small tensor that takes
/// longer than making them.
class ListedCopies : public Kernel {
 public:
  void plan(KernelContext& context) const final;
  void run(KernelContext& context) const final;

 protected:
  /// The copies are made in order. One whose source is its target is left out, since the memory
  /// plan may have made the output a view of the very elements that it is to hold.
  virtual void list(const KernelContext& context, CopyVisitor visit) const = 0;
};

}  // namespace tiercel
