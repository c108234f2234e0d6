// Turns DLPack's tensors into NumPy's arrays and back, without copying. NumPy does that itself only
// for its own element types, so here the others cross over as unsigned integers of their width.
// Tensors on a GPU become Values instead.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <vector>

#include "arrays.h"
#include "interpreter.h"
#include "parts.h"
#include "text.h"
#include "tiercel/value.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;

std::optional<DType> from_dlpack(nb::dlpack::dtype code) {
  for (int number = 1; number <= static_cast<int>(DType::kInt2); ++number) {
    if (to_dlpack(static_cast<DType>(number)) == code) {
      return static_cast<DType>(number);
    }
  }
  return std::nullopt;
}

/// A `View` of the memory of `array`, with elements of the same width.
template <class View, class Source>
nb::object relabel(const Source& array, nb::dlpack::dtype dtype) {
  const nb::capsule owner = hold(array);
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return View(array.data(), shape.size(), shape.data(), owner, array.stride_ptr(), dtype).cast();
}

template <class... Access>
nb::object try_import(nb::handle producer) {
  nb::ndarray<nb::device::cpu, Access...> array;
  if (!nb::try_cast(producer, array, /*convert=*/false) || !array.is_valid()) {
    return nb::none();
  }
  const std::optional<DType> dtype = from_dlpack(array.dtype());
  if (!dtype) {
    return nb::none();
  }
  return nb::make_tuple(relabel<nb::ndarray<nb::numpy, Access...>>(array, to_carrier(*dtype)),
                        decode(to_string(*dtype)));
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

/// The stride of an axis of one element means nothing, and libraries differ in it.
bool is_contiguous(const Tensor& tensor, const Shape& strides) {
  int64_t dense = 1;
  for (size_t axis = strides.size(); axis-- > 0 && tensor.size() > 0;) {
    if (tensor.shape()[axis] != 1 && strides[axis] != dense) {
      return false;
    }
    dense *= tensor.shape()[axis];
  }
  return true;
}

template <class... Access>
nb::object try_import_from_gpu(nb::handle capsule) {
  nb::ndarray<Access...> array;
  if (!nb::try_cast(capsule, array, /*convert=*/false) || !array.is_valid()) {
    return nb::none();
  }
  const std::optional<DType> dtype = from_dlpack(array.dtype());
  if (!dtype || (array.device_type() != nb::device::cuda::value &&
                 array.device_type() != nb::device::cuda_managed::value)) {
    return nb::none();
  }
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const Shape strides(array.stride_ptr(), array.stride_ptr() + array.ndim());
  const Tensor tensor =
      Tensor::borrow(*dtype, array.size() == 0 ? nullptr : array.data(), SIZE_MAX, shape,
                     {DeviceKind::kCuda, array.device_id()}, keep_alive(hold(array)));
  if (!is_contiguous(tensor, strides)) {
    throw Error(ErrorCode::kInvalidArgument,
                "expected a C-contiguous tensor on the GPU, found the shape " + to_string(shape) +
                    " with the strides " + to_string(strides));
  }
  return nb::cast(Value(tensor));
}

/// A Value. None unless the capsule is unused, and has a tensor on a GPU with one of ONNX's types.
nb::object import_from_gpu(nb::handle capsule) {
  const nb::object writable = try_import_from_gpu<>(capsule);
  return writable.is_none() ? try_import_from_gpu<nb::ro>(capsule) : writable;
}

template <class... Access>
nb::object view_on_gpu(const Tensor& tensor, nb::dlpack::dtype dtype) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::array_api, Access...>(tensor.address(), shape.size(), shape.data(),
                                               hold(tensor), nullptr, dtype,
                                               nb::device::cuda::value, tensor.device().index)
      .cast();
}

/// An object with `__dlpack__`. None if DLPack lacks the element type.
nb::object export_from_gpu(const Value& value) {
  const Tensor& tensor = value.tensor();
  const std::optional<nb::dlpack::dtype> code = to_dlpack(tensor.dtype());
  if (!code) {
    return nb::none();
  }
  require_numpy_shape(tensor.shape(), code->bits / 8);
  return tensor.is_read_only() ? view_on_gpu<nb::ro>(tensor, *code) : view_on_gpu<>(tensor, *code);
}

/// Copies go through the default stream and wait, so one of a single byte does that and no more.
void wait_for_default_stream(const Value& value) {
  const Tensor& tensor = value.tensor();
  if (tensor.size() > 0) {
    const Unlocked unlocked;
    Tensor::borrow(DType::kUint8, tensor.address(), 1, {1}, tensor.device()).to(Device{});
  }
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("import_dlpack", &import_dlpack);
  module.def("export_dlpack", &export_dlpack);
  module.def("import_from_gpu", &import_from_gpu);
  module.def("export_from_gpu", &export_from_gpu);
  module.def("wait_for_default_stream", &wait_for_default_stream);
}

}  // namespace tiercel::python
