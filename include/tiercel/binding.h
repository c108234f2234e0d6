// Inputs and outputs that are tied to memory once, for many runs.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tiercel/allocator.h"
#include "tiercel/device.h"
#include "tiercel/export.h"
#include "tiercel/session.h"
#include "tiercel/value.h"

namespace tiercel {

/// Keeps its Session and its values alive, and each run reads the buffers anew. Binding a name
/// again replaces its value, and a call that is refused leaves the binding as it was. An output may
/// share memory with inputs, but not with another output.
///
/// One thread may use it at a time; while it runs, every call on it throws.
class TIERCEL_API Binding {
 public:
  explicit Binding(const Session& session);
  Binding(Binding&&) noexcept = default;
  Binding& operator=(Binding&&) noexcept = default;

  const Session& session() const;

  void bind_input(std::string_view name, const Value& value);

  /// Binds plain elements in the input's own shape. One free size follows from their number; if
  /// there are two, the first is 1. A span is viewed, and a vector is taken over.
  template <class T, size_t kExtent>
  void bind_input(std::string_view name, std::span<T, kExtent> elements) {
    bind_flat_input(name, Tensor::borrow(elements, {std::ssize(elements)}));
  }
  template <class T>
  void bind_input(std::string_view name, std::vector<T>&& elements) {
    const auto held = std::make_shared<std::vector<T>>(std::move(elements));
    bind_flat_input(name, Tensor::borrow(dtype_of<T>(), held->data(), held->size() * sizeof(T),
                                         {std::ssize(*held)}, held));
  }

  /// A copy would miss later changes. Pass `std::span(elements)`, or move the vector.
  template <class T>
  void bind_input(std::string_view name, const std::vector<T>& elements) = delete;

  /// Each run begins by asking `source` for the value.
  void bind_input_source(std::string_view name, std::function<Value()> source);

  /// The result lands in `tensor`, which must have exactly its type and shape, or else come from
  /// `Tensor::empty`.
  void bind_output(std::string_view name, const Tensor& tensor);

  /// The result gets memory on `device`, from `allocator` if there is one, in whatever shape each
  /// run gives it. A later run never changes a tensor to which the caller holds a handle.
  /// As in Results, a sequence, map or optional may hold tensors of the inputs.
  void bind_output(std::string_view name, Device device,
                   std::shared_ptr<Allocator> allocator = nullptr);

  /// As for the CPU, and each run that succeeds ends by handing the result to `sink`.
  void bind_output_sink(std::string_view name, std::function<void(const Value&)> sink);

  /// Makes each successful run's `output` the next run's `input`: a recurrent state, or a cache,
  /// which then grows in place. Bind the input as usual for the first run, and again to start
  /// afresh. The state stays on the device that computes it.
  ///
  /// An output or an input can have one link. A linked output is not among the bound ones; binding
  /// it, or `clear_outputs`, ends the link and leaves the input with the last state.
  void link(std::string_view output, std::string_view input);

  /// The bound tensor, or else the last run's result; for a linked output, a copy of it on the CPU.
  /// The reference lasts until the next run or change; a copy of the value lasts.
  const Value& output(std::string_view name) const;

  /// In the order in which they were first bound. A value is nothing until there is one.
  std::vector<std::string> bound_output_names() const;
  std::vector<Value> bound_outputs() const;

  /// At first, outputs that are not bound are computed too, as if bound to the CPU.
  void compute_unbound_outputs(bool enabled);

  void clear_inputs();
  void clear_outputs();

  /// Wait for all work on the Session's GPU, such as that of another stream which fills an input.
  /// A run needs neither for its own work. On the CPU there is nothing to wait for.
  void synchronize_inputs() const;
  void synchronize_outputs() const;

 private:
  struct State;
  friend class Session;

  /// Throws if the binding is running, or was moved from.
  State& idle_state() const;
  /// The same for a change.
  State& idle_state();
  void bind_flat_input(std::string_view name, const Tensor& elements);

  std::shared_ptr<State> state_;
};

}  // namespace tiercel
