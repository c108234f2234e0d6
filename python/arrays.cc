// Matches element types through DLPack's codes, which is how nanobind describes an array.
#include "arrays.h"

#include <array>
#include <string>
#include <utility>

#include "tiercel/error.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;

struct ElementType {
  DType ours;
  nb::dlpack::dtype numpy;
};

template <class T>
constexpr ElementType element_type() {
  return {dtype_of<T>(), nb::dtype<T>()};
}

constexpr std::array kElementTypes = {
    element_type<float>(),
    element_type<double>(),
    ElementType{DType::kFloat16, {static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1}},
    element_type<bool>(),
    element_type<int8_t>(),
    element_type<int16_t>(),
    element_type<int32_t>(),
    element_type<int64_t>(),
    element_type<uint8_t>(),
    element_type<uint16_t>(),
    element_type<uint32_t>(),
    element_type<uint64_t>(),
};

DType from_numpy(nb::dlpack::dtype dtype) {
  for (const ElementType& type : kElementTypes) {
    if (type.numpy == dtype) {
      return type.ours;
    }
  }
  throw Error(ErrorCode::kInvalidArgument,
              "expected an array of booleans, integers or floats, found one of DLPack's type " +
                  std::to_string(dtype.code) + " with " + std::to_string(dtype.bits) + " bits");
}

nb::dlpack::dtype to_numpy(DType dtype) {
  for (const ElementType& type : kElementTypes) {
    if (type.ours == dtype) {
      return type.numpy;
    }
  }
  throw Error(ErrorCode::kUnsupported,
              "expected a result of a type that NumPy has, found " + std::string(to_string(dtype)));
}

nb::object to_array(const Tensor& result) {
  const nb::dlpack::dtype dtype = to_numpy(result.dtype());
  // A read-only result views an input or a weight, and Python must be free to write to its own.
  const Tensor tensor = result.is_read_only() ? result.to(result.dtype()) : result;
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::numpy>(tensor.mutable_data(), shape.size(), shape.data(), owner, nullptr,
                                dtype)
      .cast();
}

}  // namespace

Value BorrowedArrays::borrow(nb::handle object) {
  if (object.is_none()) {
    return {};
  }
  if (nb::isinstance<nb::list>(object)) {
    std::vector<Value> elements;
    for (const nb::handle element : nb::borrow<nb::list>(object)) {
      elements.push_back(borrow(element));
    }
    return Value::sequence(std::move(elements));
  }
  const Array& array = arrays_.emplace_back(nb::cast<Array>(object, /*convert=*/false));
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  // NumPy calls every empty array aligned, wherever it points.
  const void* data = array.size() == 0 ? nullptr : array.data();
  return Tensor::borrow(from_numpy(array.dtype()), data, array.nbytes(), shape);
}

nb::object to_python(const Value& value) {
  if (value.kind() == ValueKind::kNone) {
    return nb::none();
  }
  if (value.kind() == ValueKind::kSequence) {
    nb::list elements;
    for (const Value& element : value.elements()) {
      elements.append(to_python(element));
    }
    return elements;
  }
  return to_array(value.tensor());
}

}  // namespace tiercel::python
