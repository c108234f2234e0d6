// Converts strings with Python's own codec, choosing only what happens to invalid bytes.
#include "text.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;

template <class Object>
Object own(PyObject* result) {
  if (result == nullptr) {
    nb::raise_python_error();
  }
  return nb::steal<Object>(result);
}

nb::str decode_with(std::string_view bytes, const char* error_handler) {
  return own<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), error_handler));
}

}  // namespace

nb::str decode(std::string_view bytes) { return decode_with(bytes, "surrogateescape"); }

nb::str decode_for_display(std::string_view bytes) {
  return decode_with(bytes, "backslashreplace");
}

std::string encode(const nb::str& text) {
  if (PyUnicode_IS_COMPACT_ASCII(text.ptr())) {
    return {text.c_str(), nb::len(text)};
  }
  const auto bytes =
      own<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  return {bytes.c_str(), bytes.size()};
}

std::optional<std::string> try_encode(nb::handle object) {
  if (nb::isinstance<nb::bytes>(object)) {
    const auto bytes = nb::borrow<nb::bytes>(object);
    return std::string(bytes.c_str(), bytes.size());
  }
  if (!nb::isinstance<nb::str>(object)) {
    return std::nullopt;
  }
  try {
    return encode(nb::borrow<nb::str>(object));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_UnicodeEncodeError)) {
      throw;
    }
    return std::nullopt;
  }
}

std::filesystem::path to_path(const nb::bytes& path) {
  return std::string(path.c_str(), path.size());
}

}  // namespace tiercel::python
