// The code that computes one node, and what it is given to do so.
#pragma once

#include <any>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "ir/attributes.h"
#include "ops/operand.h"
#include "tensor/convert.h"

namespace tiercel {

/// Host memory that kernels use in turn. Its blocks only grow, so a warm run allocates nothing.
class Workspace {
 public:
  /// A block that stays valid until `release_all`.
  std::byte* take(int64_t bytes) {
    if (taken_ == blocks_.size()) {
      blocks_.emplace_back();
    }
    return blocks_[taken_++].reserve(bytes);
  }

  void release_all() { taken_ = 0; }

 private:
  std::vector<Buffer> blocks_;
  size_t taken_ = 0;
};

struct RunContext;
class Stream;

struct KernelContext {
  const Attributes& attributes;
  /// Null for an input that was left out.
  std::span<const Operand* const> inputs;
  /// Sized and given memory already, unless the operator sizes them itself.
  std::span<Operand* const> outputs;
  ThreadPool& pool;
  Workspace& workspace;
  /// What this kernel keeps in this frame from one run to the next.
  std::any& kept;
  /// Where new strings go.
  StringPool& strings;
  /// The values of the graph's size expressions in this run.
  std::span<const int64_t> dim_values = {};
  /// For the executor's own kernels. Null while constants are folded.
  RunContext* run = nullptr;
  /// Where a device's kernel queues its work. Null without a device.
  Stream* stream = nullptr;

  bool has(size_t input) const { return input < inputs.size() && inputs[input] != nullptr; }
  const Operand& input(size_t index) const { return *inputs[index]; }
  Operand& output(size_t index = 0) const { return *outputs[index]; }

  /// Calls `kernel` with other operands in the place of the first input and the only output.
  void run_on(const Operand& input, Operand& output, void (*kernel)(KernelContext&)) const;

  /// The elements of a short input. Empty if it was left out.
  template <class T>
  SmallVector<T> values(size_t index) const {
    SmallVector<T> result(has(index) ? input(index).size() : 0);
    if (!result.empty()) {
      convert(input(index).dtype, input(index).data, dtype_of<T>(), result.data(),
              std::ssize(result));
    }
    return result;
  }

  template <class T>
  T& state() const {
    return kept.has_value() ? *std::any_cast<T>(&kept) : kept.emplace<T>();
  }

  /// Uninitialised memory that is valid until the kernel returns.
  template <class T>
  T* scratch(int64_t count) const {
    return reinterpret_cast<T*>(workspace.take(checked_multiply(count, sizeof(T))));
  }

  /// A dense input as elements of type T: itself, or a converted copy. Null if it was left out.
  template <class T>
  const T* read(size_t index) const {
    if (!has(index) || input(index).dtype == dtype_of<T>()) {
      return has(index) ? input(index).as<T>() : nullptr;
    }
    T* copy = scratch<T>(input(index).size());
    convert(input(index).dtype, input(index).data, dtype_of<T>(), copy, input(index).size());
    return copy;
  }

  /// Where to write a dense output as elements of type T. `commit` converts them if need be.
  template <class T>
  T* stage(size_t index = 0) const {
    const Operand& operand = output(index);
    return operand.dtype == dtype_of<T>() ? operand.as<T>() : scratch<T>(operand.size());
  }

  template <class T>
  void commit(const T* staged, size_t index = 0) const {
    const Operand& operand = output(index);
    if (staged != operand.data) {
      convert(dtype_of<T>(), staged, operand.dtype, operand.data, operand.size());
    }
  }
};

/// What the memory planner may assume about a kernel. A mask has bit i set for input i.
struct KernelTraits {
  /// Constants that it packed when it was made: it is given their shapes, but no data.
  uint32_t packed_inputs = 0;
  /// Inputs that the output may be written over, if type and shape are the same.
  uint32_t overwritable_inputs = 0;
  /// Inputs that may have a pitch.
  uint32_t pitched_inputs = 0;
  bool pitched_output = false;
};

constexpr bool in_mask(uint32_t mask, size_t input) {
  return input < 32 && ((mask >> input) & 1U) != 0;
}

/// Immutable, and shared by concurrent runs. Results must not depend on the number of threads.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual std::string_view name() const = 0;
  virtual KernelTraits traits() const { return {}; }

  /// Called before the first `run` with these sizes, to write a plan into `context.state`.
  virtual void plan(KernelContext& /*context*/) const {}

  /// Not called if all outputs are sized and empty. Must not allocate once warm.
  virtual void run(KernelContext& context) const = 0;
};

}  // namespace tiercel
