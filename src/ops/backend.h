// What a device offers the compiler: its memory, and a kernel for each node that it can run.
#pragma once

#include <memory>

#include "ir/graph.h"
#include "ops/kernel.h"
#include "ops/stream.h"
#include "ops/weight_store.h"
#include "tensor/memory.h"

namespace tiercel {

class Backend {
 public:
  virtual ~Backend() = default;

  virtual Memory& memory() = 0;
  /// Null for the host. The Backend must outlive it.
  virtual std::unique_ptr<Stream> make_stream() { return nullptr; }
  virtual bool supports(const Graph& graph, const Node& node) const = 0;

  /// Whether 16-bit floats should be widened to float32 round the node.
  virtual bool computes_in_float32(const Graph& /*graph*/, const Node& /*node*/) const {
    return false;
  }

  /// Whether a convolution or a pool should be given its channels as the last axis.
  virtual bool prefers_channels_last(const Graph& /*graph*/, const Node& /*node*/) const {
    return false;
  }

  /// The kernel for a supported node. It may refer to `weights`, but not to the graph.
  virtual std::unique_ptr<Kernel> make_kernel(const Graph& graph, const Node& node,
                                              WeightStore& weights) const = 0;
};

/// The operator's own portable kernel, which runs on the host.
std::unique_ptr<Kernel> make_portable_kernel(const Node& node);

}  // namespace tiercel
