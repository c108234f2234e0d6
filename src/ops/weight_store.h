// Owns a program's constants, in the forms in which kernels read them.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "base/function_ref.h"
#include "ir/graph.h"
#include "tensor/memory.h"

namespace tiercel {

/// Blobs hold no pointers, and nodes that need the same form of the same constants share one.
class WeightStore {
 public:
  struct Key {
    const Graph* graph;
    std::vector<ValueId> sources;
    std::string packing;

    bool operator<(const Key& other) const {
      return std::tie(graph, sources, packing) <
             std::tie(other.graph, other.sources, other.packing);
    }
  };

  /// The host blob for `key`. If it is new, `fill` writes all its `bytes`.
  const std::byte* get(const Key& key, int64_t bytes, FunctionRef<void(std::byte*)> fill);

  /// The same in a device's `memory`. `fill` writes to the host, and the result is uploaded.
  const std::byte* get(const Key& key, int64_t bytes, FunctionRef<void(std::byte*)> fill,
                       Memory& memory);

  /// An aligned copy of a constant in `memory`.
  const std::byte* copy_of(const Graph& graph, ValueId constant, Memory& memory);

 private:
  std::byte* allocate(int64_t bytes);

  std::map<Key, const std::byte*> blobs_;
  std::vector<Buffer> chunks_;
  /// Constant strings, to which the plain blobs refer.
  std::vector<Tensor> strings_;
  std::byte* free_ = nullptr;
  int64_t free_bytes_ = 0;
  int64_t total_bytes_ = 0;
};

}  // namespace tiercel
