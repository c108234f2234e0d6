// Describes element types by DLPack's codes, as nanobind does. A type that only ml_dtypes has
// crosses over as unsigned integers of its width, and takes a whole byte if it is narrower.
#include "arrays.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "interpreter.h"
#include "text.h"
#include "tiercel/error.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;

nb::dlpack::dtype coded(nb::dlpack::dtype_code code, uint8_t bits) {
  return {static_cast<uint8_t>(code), bits, 1};
}

/// Nothing for the types that NumPy itself lacks.
std::optional<nb::dlpack::dtype> to_numpy(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  switch (dtype) {
    case DType::kBool:
      return nb::dtype<bool>();
    case DType::kInt8:
      return nb::dtype<int8_t>();
    case DType::kInt16:
      return nb::dtype<int16_t>();
    case DType::kInt32:
      return nb::dtype<int32_t>();
    case DType::kInt64:
      return nb::dtype<int64_t>();
    case DType::kUint8:
      return nb::dtype<uint8_t>();
    case DType::kUint16:
      return nb::dtype<uint16_t>();
    case DType::kUint32:
      return nb::dtype<uint32_t>();
    case DType::kUint64:
      return nb::dtype<uint64_t>();
    case DType::kFloat16:
      return coded(Code::Float, 16);
    case DType::kFloat32:
      return nb::dtype<float>();
    case DType::kFloat64:
      return nb::dtype<double>();
    case DType::kComplex64:
      return coded(Code::Complex, 64);
    case DType::kComplex128:
      return coded(Code::Complex, 128);
    default:
      return std::nullopt;
  }
}

/// The bits of an element that shares its byte with others in a Tensor; 0 for any other.
size_t packed_bits(DType dtype) {
  if (dtype == DType::kInt4 || dtype == DType::kUint4 || dtype == DType::kFloat4E2M1) {
    return 4;
  }
  return dtype == DType::kInt2 || dtype == DType::kUint2 ? 2 : 0;
}

Tensor pack(std::span<const uint8_t> elements, DType dtype, const Shape& shape) {
  const size_t bits = packed_bits(dtype);
  const unsigned mask = (1U << bits) - 1;
  Tensor tensor = Tensor::zeros(dtype, shape);
  auto* bytes = static_cast<uint8_t*>(tensor.mutable_data());
  for (size_t index = 0; index < elements.size(); ++index) {
    bytes[index * bits / 8] |= (elements[index] & mask) << (index * bits % 8);
  }
  return tensor;
}

Tensor unpack(const Tensor& packed) {
  const size_t bits = packed_bits(packed.dtype());
  const unsigned mask = (1U << bits) - 1;
  const auto* bytes = static_cast<const uint8_t*>(packed.data());
  Tensor tensor = Tensor::allocate(DType::kUint8, packed.shape());
  const std::span<uint8_t> elements = tensor.mutable_span<uint8_t>();
  for (size_t index = 0; index < elements.size(); ++index) {
    elements[index] = bytes[index * bits / 8] >> (index * bits % 8) & mask;
  }
  return tensor;
}

nb::object share(const Tensor& result, nb::dlpack::dtype dtype) {
  require_numpy_shape(result.shape(), dtype.bits / 8);
  // A read-only result views an input or a weight, and Python must be free to write to its own.
  const Tensor tensor = result.is_read_only() ? result.to(result.dtype()) : result;
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::numpy>(tensor.mutable_data(), shape.size(), shape.data(), hold(tensor),
                                nullptr, dtype)
      .cast();
}

}  // namespace

std::optional<nb::dlpack::dtype> to_dlpack(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  switch (dtype) {
    case DType::kBFloat16:
      return coded(Code::Bfloat, 16);
    case DType::kFloat8E4M3FN:
      return coded(Code::Float8_E4M3FN, 8);
    case DType::kFloat8E4M3FNUZ:
      return coded(Code::Float8_E4M3FNUZ, 8);
    case DType::kFloat8E5M2:
      return coded(Code::Float8_E5M2, 8);
    case DType::kFloat8E5M2FNUZ:
      return coded(Code::Float8_E5M2FNUZ, 8);
    case DType::kFloat8E8M0:
      return coded(Code::Float8_E8M0FNU, 8);
    default:
      return to_numpy(dtype);
  }
}

nb::dlpack::dtype to_carrier(DType dtype) {
  return to_numpy(dtype).value_or(dtype == DType::kBFloat16 ? nb::dtype<uint16_t>()
                                                            : nb::dtype<uint8_t>());
}

void require_numpy_shape(const Shape& shape, int64_t element_bytes) {
  constexpr size_t kMaxRank = 64;
  int64_t bytes = element_bytes;
  bool fits = shape.size() <= kMaxRank;
  for (const int64_t size : shape) {
    fits = fits && !__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes);
  }
  if (!fits) {
    throw Error(ErrorCode::kUnsupported,
                "expected a shape that NumPy can describe, with at most 64 axes, found " +
                    to_string(shape));
  }
}

Tensor to_tensor(const Array& array, DType dtype, std::shared_ptr<const void> owner) {
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  // NumPy calls every empty array aligned, wherever it points.
  const void* data = array.size() == 0 ? nullptr : array.data();
  if (packed_bits(dtype) != 0) {
    return pack({static_cast<const uint8_t*>(data), array.size()}, dtype, shape);
  }
  return Tensor::borrow(dtype, data, array.nbytes(), shape, std::move(owner));
}

std::variant<Tensor, size_t> encode_strings(const nb::list& items, const Shape& shape) {
  Tensor tensor = Tensor::zeros(DType::kString, shape);
  const std::span<std::string> strings = tensor.mutable_span<std::string>();
  for (size_t index = 0; index < strings.size(); ++index) {
    std::optional<std::string> bytes = try_encode(items[index]);
    if (!bytes) {
      return index;
    }
    strings[index] = std::move(*bytes);
  }
  return tensor;
}

nb::object to_array(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (const std::optional<nb::dlpack::dtype> native = to_numpy(dtype)) {
    return share(tensor, *native);
  }
  if (dtype == DType::kString) {
    require_numpy_shape(tensor.shape(), sizeof(PyObject*));
    const nb::object flat =
        nb::module_::import_("numpy").attr("fromiter")(to_scalars(tensor), "O", tensor.size());
    return flat.attr("reshape")(tensor.shape());
  }
  const nb::object bits =
      share(packed_bits(dtype) != 0 ? unpack(tensor) : tensor, to_carrier(dtype));
  const nb::object number_type = nb::module_::import_("tiercel._dtypes").attr("number_type");
  return bits.attr("view")(number_type(to_string(dtype)).attr("dtype"));
}

nb::list to_scalars(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case DType::kString:
      return list_of(tensor.span<std::string>(), &decode);
    case DType::kFloat32:
      return list_of(tensor.span<float>(), [](float number) { return nb::float_(number); });
    default:
      return nb::cast<nb::list>(to_array(tensor).attr("ravel")().attr("tolist")());
  }
}

}  // namespace tiercel::python
