// Values, allocators and bindings, for `tiercel._ortvalue` and `tiercel._binding`.
#include "tiercel/binding.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "interpreter.h"
#include "parts.h"
#include "text.h"
#include "values.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;

/// Asks a Python function for an array of bytes, and holds that until the block is freed.
class PythonAllocator final : public Allocator {
 public:
  explicit PythonAllocator(nb::handle lease) : lease_(keep_alive(lease)) {}

  void* allocate(size_t bytes, size_t /*alignment*/) override {
    void* block = nullptr;
    with_gil([&] {
      const nb::object array = nb::handle(lease_.get())(bytes);
      block = nb::cast<nb::ndarray<nb::c_contig>>(array, /*convert=*/false).data();
      blocks_.emplace(block, keep_alive(array));
    });
    return block;
  }

  void free(void* block, size_t /*bytes*/) noexcept override {
    if (Py_IsInitialized() != 0) {
      // Dropping the array runs Python code, so it must have left the map by then.
      with_gil([&] { const auto entry = blocks_.extract(block); });
    }
  }

 private:
  std::shared_ptr<PyObject> lease_;
  /// The GIL guards it.
  std::multimap<void*, std::shared_ptr<PyObject>> blocks_;
};

std::shared_ptr<Allocator> to_allocator(nb::handle lease) {
  return lease.is_none() ? nullptr : std::make_shared<PythonAllocator>(lease);
}

/// Refuses a second user of a binding. It is native so that no KeyboardInterrupt can come between
/// taking it and the `with` block that gives it back.
struct Guard {
  void enter() {
    if (std::exchange(is_held, true)) {
      throw Error(ErrorCode::kInvalidArgument, "the binding is in use by a run or another thread");
    }
  }

  bool is_held = false;
};

Value view_address(int dtype, const Shape& shape, uintptr_t address, std::string_view device) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): onnxruntime's API passes addresses as integers.
  void* elements = reinterpret_cast<void*>(address);
  return Tensor::borrow(static_cast<DType>(dtype), elements, SIZE_MAX, shape,
                        Device::parse(device));
}

/// The array's bytes as they are, even for the packed types.
Value view_array(int dtype, nb::handle object, bool writable) {
  const auto array = nb::cast<Array>(object, /*convert=*/false);
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const void* data = array.size() == 0 ? nullptr : array.data();
  const auto type = static_cast<DType>(dtype);
  return writable ? Tensor::borrow(type, const_cast<void*>(data), array.nbytes(), shape,
                                   keep_alive(object))
                  : Tensor::borrow(type, data, array.nbytes(), shape, keep_alive(object));
}

/// In pieces, since the GPU may have more memory than the host.
Tensor zeros_on_gpu(DType dtype, const Shape& shape, Device device) {
  constexpr size_t kPiece = size_t{16} << 20;
  const Unlocked unlocked;
  Tensor tensor = Tensor::allocate(dtype, shape, device);
  const std::vector<uint8_t> zeros(std::min(tensor.byte_size(), kPiece));
  for (size_t done = 0; done < tensor.byte_size(); done += kPiece) {
    const size_t bytes = std::min(tensor.byte_size() - done, kPiece);
    const Shape piece{static_cast<int64_t>(bytes)};
    void* target = static_cast<uint8_t*>(tensor.address()) + done;
    Tensor::borrow(DType::kUint8, target, bytes, piece, device)
        .copy_from(Tensor::borrow(zeros, piece));
  }
  return tensor;
}

Value allocate(int dtype, const Shape& shape, std::string_view device, nb::handle lease) {
  const auto type = static_cast<DType>(dtype);
  if (Device::parse(device) != Device{}) {
    return zeros_on_gpu(type, shape, Device::parse(device));
  }
  return lease.is_none() ? Tensor::zeros(type, shape)
                         : Tensor::allocate(type, shape, to_allocator(lease));
}

/// The tensor as it is now. A run that resizes the original leaves this one alone.
Value pinned(const Value& value) {
  const Tensor& tensor = value.tensor();
  return tensor.has_shape() ? tensor.reshaped(tensor.shape())
                            : Tensor::empty(tensor.dtype(), tensor.device());
}

Value copy_to(const Value& value, std::string_view device) {
  const Tensor& tensor = value.tensor();
  const Unlocked unlocked;
  return tensor.to(Device::parse(device));
}

/// Two views of one array may overlap in part, which a GPU's copy does not allow.
void assign_with_gpu(const Tensor& to, const Tensor& from) {
  const Unlocked unlocked;
  const auto target = reinterpret_cast<uintptr_t>(to.address());
  const auto source = reinterpret_cast<uintptr_t>(from.address());
  const bool overlap = std::max(target, source) - std::min(target, source) < to.byte_size();
  to.copy_from((overlap ? from.to(from.device()) : from).reshaped(to.shape()));
}

void assign(const Value& target, const Value& source) {
  const Tensor& to = target.tensor();
  const Tensor& from = source.tensor();
  if (to.dtype() != from.dtype() || to.size() != from.size()) {
    const auto describe = [](const Tensor& tensor) {
      return std::string(to_string(tensor.dtype())) + to_string(tensor.shape());
    };
    throw Error(ErrorCode::kInvalidArgument,
                "expected the elements of " + describe(to) + ", found " + describe(from));
  }
  if (to.device() != Device{} || from.device() != Device{}) {
    assign_with_gpu(to, from);
  } else if (to.dtype() == DType::kString) {
    std::ranges::copy(from.span<std::string>(), to.mutable_span<std::string>().begin());
  } else if (to.size() > 0) {
    std::memmove(to.mutable_data(), from.data(), to.byte_size());
  }
}

Value keep_input(const ValueInfo& input, nb::handle prepared) {
  return BorrowedArrays(BorrowedArrays::Keeper::kValues).borrow_input(input, prepared);
}

/// ONNX's number for each element type, by the engine's name for it.
nb::dict element_types() {
  nb::dict numbers;
  for (int number = 1; number <= static_cast<int>(DType::kInt2); ++number) {
    numbers[decode(to_string(static_cast<DType>(number)))] = number;
  }
  return numbers;
}

void bind_value(nb::module_& module) {
  module.def("element_types", &element_types);
  nb::class_<Value>(module, "Value")
      .def_static("view_address", &view_address)
      .def_static("view_array", &view_array)
      .def_static("allocate", &allocate, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_static(
          "empty",
          [](int dtype, std::string_view device, nb::handle lease) {
            return Value(Tensor::empty(static_cast<DType>(dtype), Device::parse(device),
                                       to_allocator(lease)));
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def_static("pack",
                  [](int dtype, const Array& array) {
                    return Value(to_tensor(array, static_cast<DType>(dtype)));
                  })
      .def_static("of_strings", [](const Tensor& strings) { return Value(strings); })
      .def_static("of_input", &keep_input, nb::arg(), nb::arg().none())
      .def_prop_ro("kind", &Value::kind)
      .def_prop_ro("dtype", [](const Value& value) { return to_string(value.tensor().dtype()); })
      .def_prop_ro("shape", [](const Value& value) { return value.tensor().shape(); })
      .def_prop_ro("has_shape", [](const Value& value) { return value.tensor().has_shape(); })
      .def_prop_ro("is_read_only", [](const Value& value) { return value.tensor().is_read_only(); })
      .def_prop_ro("byte_size", [](const Value& value) { return value.tensor().byte_size(); })
      .def_prop_ro(
          "address",
          [](const Value& value) { return reinterpret_cast<uintptr_t>(value.tensor().address()); })
      .def_prop_ro("device",
                   [](const Value& value) {
                     const bool is_tensor = value.kind() == ValueKind::kTensor;
                     return decode(to_string(is_tensor ? value.tensor().device() : Device{}));
                   })
      .def("copy_to", &copy_to)
      .def("reshaped", [](const Value& value,
                          const Shape& shape) { return Value(value.tensor().reshaped(shape)); })
      .def("pinned", &pinned)
      .def("assign", &assign)
      .def("to_python", &to_python);
}

void run(Binding& binding, const StopFlag* flag, uintptr_t stream) {
  const Session& session = binding.session();
  RunWatch(flag, stream).run([&](const RunOptions& options) { session.run(binding, options); });
}

}  // namespace

void bind_binding(nb::module_& module) {
  bind_value(module);
  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init<>())
      .def_prop_rw(
          "is_set", [](const StopFlag& flag) { return flag.is_set.load(); },
          [](StopFlag& flag, bool is_set) { flag.is_set = is_set; });
  nb::class_<Guard>(module, "Guard")
      .def(nb::init<>())
      .def("__enter__", &Guard::enter)
      .def("__exit__", [](Guard& guard, const nb::args&) { guard.is_held = false; });
  nb::class_<Binding>(module, "Binding")
      .def(nb::init<const Session&>())
      .def("bind_input", [](Binding& binding, const nb::str& name,
                            const Value& value) { binding.bind_input(encode(name), value); })
      .def("bind_output",
           [](Binding& binding, const nb::str& name, const Value& value) {
             binding.bind_output(encode(name), value.tensor());
           })
      .def(
          "bind_output_to_device",
          [](Binding& binding, const nb::str& name, std::string_view device, nb::handle lease) {
            binding.bind_output(encode(name), Device::parse(device), to_allocator(lease));
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def("link", [](Binding& binding, const nb::str& output,
                      const nb::str& input) { binding.link(encode(output), encode(input)); })
      .def("output", [](const Binding& binding,
                        const nb::str& name) { return Value(binding.output(encode(name))); })
      .def("bound_outputs", &Binding::bound_outputs)
      .def("compute_unbound_outputs", &Binding::compute_unbound_outputs)
      .def("clear_inputs", &Binding::clear_inputs)
      .def("clear_outputs", &Binding::clear_outputs)
      .def("synchronize_inputs", &Binding::synchronize_inputs, nb::call_guard<Unlocked>())
      .def("synchronize_outputs", &Binding::synchronize_outputs, nb::call_guard<Unlocked>())
      .def("run", &run, nb::arg().none(), nb::arg());
}

}  // namespace tiercel::python
