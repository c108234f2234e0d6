#include "plain_feed.h"

#include <string_view>

namespace tiercel::python {
namespace {

namespace nb = nanobind;

/// The codes of Python's `struct` for an element type, which without a prefix stand for native byte
/// order and alignment. A long has 64 bits wherever Tiercel runs.
std::string_view format_codes(DType dtype) {
  static_assert(sizeof(long) == sizeof(int64_t));
  switch (dtype) {
    case DType::kFloat32:
      return "f";
    case DType::kFloat64:
      return "d";
    case DType::kFloat16:
      return "e";
    case DType::kInt64:
      return "lq";
    case DType::kInt32:
      return "i";
    case DType::kInt16:
      return "h";
    case DType::kInt8:
      return "b";
    case DType::kUint8:
      return "B";
    case DType::kBool:
      return "?";
    default:
      return "";
  }
}

/// Not a subclass, which may have a meaning of its own.
bool is_ndarray(nb::handle object) {
  return std::string_view(Py_TYPE(object.ptr())->tp_name) == "numpy.ndarray";
}

}  // namespace

PlainFeed::~PlainFeed() {
  for (Py_buffer& buffer : buffers_) {
    PyBuffer_Release(&buffer);
  }
}

bool PlainFeed::read(nb::handle feed, const nb::dict& declared) {
  if (PyDict_CheckExact(feed.ptr()) == 0) {
    return false;
  }
  const auto arrays = nb::borrow<nb::dict>(feed);
  buffers_.reserve(arrays.size());
  inputs_.reserve(arrays.size());
  for (const auto [name, array] : arrays) {
    const nb::handle input = PyUnicode_CheckExact(name.ptr()) != 0
                                 ? PyDict_GetItem(declared.ptr(), name.ptr())
                                 : nullptr;
    if (!input.is_valid() || !add(nb::cast<const ValueInfo&>(input), array)) {
      return false;
    }
  }
  return true;
}

bool PlainFeed::add(const ValueInfo& input, nb::handle array) {
  const std::string_view codes = format_codes(input.type.dtype);
  if (input.type.kind != ValueKind::kTensor || codes.empty() || !is_ndarray(array)) {
    return false;
  }
  Py_buffer& buffer = buffers_.emplace_back();
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    buffers_.pop_back();
    return false;
  }
  const std::string_view format = buffer.format;
  if (format.size() != 1 || codes.find(format) == std::string_view::npos) {
    return false;
  }
  // NumPy calls every empty array aligned, wherever it points.
  const void* data = buffer.len == 0 ? nullptr : buffer.buf;
  inputs_.emplace_back(input.name, Tensor::borrow(input.type.dtype, data, buffer.len,
                                                  Shape(buffer.shape, buffer.shape + buffer.ndim)));
  return true;
}

}  // namespace tiercel::python
