// Turns DLPack's tensors into NumPy's arrays and back, without copying. NumPy does that itself only
// for its own element types, so here the others cross over as unsigned integers of their width.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <vector>

#include "arrays.h"
#include "parts.h"
#include "text.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;

/// A `View` of the memory of `array`, with elements of the same width.
template <class View, class Source>
nb::object relabel(const Source& array, nb::dlpack::dtype dtype) {
  const nb::capsule owner(new Source(array),
                          [](void* held) noexcept { delete static_cast<Source*>(held); });
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return View(array.data(), shape.size(), shape.data(), owner, array.stride_ptr(), dtype).cast();
}

template <class... Access>
nb::object try_import(nb::handle producer) {
  nb::ndarray<nb::device::cpu, Access...> array;
  if (!nb::try_cast(producer, array, /*convert=*/false) || !array.is_valid()) {
    return nb::none();
  }
  for (int number = 1; number <= static_cast<int>(DType::kInt2); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (to_dlpack(dtype) == array.dtype()) {
      return nb::make_tuple(relabel<nb::ndarray<nb::numpy, Access...>>(array, to_carrier(dtype)),
                            decode(to_string(dtype)));
    }
  }
  return nb::none();
}

/// An array and the name of its true element type. None unless the producer has a tensor on the CPU
/// with one of ONNX's types.
nb::object import_dlpack(nb::handle producer) {
  const nb::object writable = try_import<>(producer);
  return writable.is_none() ? try_import<nb::ro>(producer) : writable;
}

template <class... Access>
nb::object try_export(nb::handle object, nb::dlpack::dtype dtype) {
  nb::ndarray<nb::device::cpu, Access...> array;
  if (!nb::try_cast(object, array, /*convert=*/false) || array.dtype().bits != dtype.bits) {
    return nb::none();
  }
  return relabel<nb::ndarray<nb::array_api, Access...>>(array, dtype);
}

/// An object with `__dlpack__`. None if DLPack cannot describe the array.
nb::object export_dlpack(nb::handle array, int dtype) {
  const std::optional<nb::dlpack::dtype> code = to_dlpack(static_cast<DType>(dtype));
  if (!code) {
    return nb::none();
  }
  const nb::object writable = try_export<>(array, *code);
  return writable.is_none() ? try_export<nb::ro>(array, *code) : writable;
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("import_dlpack", &import_dlpack);
  module.def("export_dlpack", &export_dlpack);
}

}  // namespace tiercel::python
