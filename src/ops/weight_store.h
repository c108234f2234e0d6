// Owns a program's constants, in the forms in which kernels read them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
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

  /// To be called after the last blob is made.
  void finish();

  /// Visits the host's blobs, which a later process may give to `add_saved`.
  void for_each_blob(FunctionRef<void(const Key&, std::span<const std::byte>)> visit) const;
  void add_saved(const Key& key, std::span<const std::byte> blob,
                 std::shared_ptr<const void> owner);

  /// Of the host's blobs that had to be made.
  int64_t made_bytes() const { return total_bytes_; }

  /// Has `action` called before the next blob is made, if one is, to compute its sources.
  void before_making(std::function<void()> action) { before_making_ = std::move(action); }

 private:
  struct Blob {
    const std::byte* data = nullptr;
    /// -1 for one that cannot be saved: it lies on a device, or refers to strings.
    int64_t bytes = -1;
  };

  void prepare_sources();
  std::byte* allocate(int64_t bytes);

  std::map<Key, Blob> blobs_;
  std::shared_ptr<const void> saved_owner_;
  std::function<void()> before_making_;
  std::vector<Buffer> chunks_;
  /// For the parts of the host's chunks that blobs take.
  MemoryCharge charge_;
  /// Constant strings, to which the plain blobs refer.
  std::vector<Tensor> strings_;
  std::byte* free_ = nullptr;
  int64_t free_bytes_ = 0;
  int64_t total_bytes_ = 0;
};

}  // namespace tiercel
