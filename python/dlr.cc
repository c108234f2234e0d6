// DLR's model class, on which `tiercel.dlr` builds. Arrays are passed by their addresses.
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "dlr_tvm.h"
#include "interpreter.h"
#include "parts.h"
#include "text.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;
using dlr::TVMModel;
using Shape = std::vector<int64_t>;

void* pointer_to(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const dmlc::Error& error) {
    const nb::object type = nb::module_::import_("tiercel.dlr.dlr_model").attr("DLRError");
    PyErr_SetObject(type.ptr(), decode_for_display(error.what()).ptr());
  }
}

void load(TVMModel* self, const nb::bytes& path, int device_type, int device_id) {
  const std::vector<std::string> paths{{path.c_str(), path.size()}};
  const Unlocked unlocked;
  new (self) TVMModel(paths, {static_cast<DLDeviceType>(device_type), device_id});
}

Shape output_shape(const TVMModel& model, int index) {
  int64_t size = 0;
  int rank = 0;
  model.GetOutputSizeDim(index, &size, &rank);
  Shape shape(rank);
  model.GetOutputShape(index, shape.data());
  return shape;
}

/// `code` and `bits` are DLPack's.
void set_input(TVMModel& model, const nb::str& name, Shape shape, uint8_t code, uint8_t bits,
               uintptr_t address) {
  DLTensor tensor{pointer_to(address),
                  {kDLCPU, 0},
                  static_cast<int>(shape.size()),
                  {code, bits, 1},
                  shape.data()};
  model.SetInputTensor(encode(name).c_str(), &tensor);
}

/// The shape, DLPack's code and bits, and a copy of the elements.
nb::tuple get_input(const TVMModel& model, const nb::str& name) {
  const DLManagedTensor* lent = nullptr;
  model.GetInputTensor(encode(name).c_str(), &lent);
  const std::shared_ptr<DLManagedTensor> owner(const_cast<DLManagedTensor*>(lent), lent->deleter);
  const DLTensor& tensor = owner->dl_tensor;
  const Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  const int64_t width = (tensor.dtype.bits + 7) / 8;
  // Beside a 0, the other sizes may overflow.
  const int64_t size = std::ranges::count(shape, 0) > 0
                           ? 0
                           : std::reduce(shape.begin(), shape.end(), width, std::multiplies());
  return nb::make_tuple(shape, tensor.dtype.code, tensor.dtype.bits, nb::bytes(tensor.data, size));
}

template <auto kMethod>
nb::str text_at(const TVMModel& model, int index) {
  return decode((model.*kMethod)(index));
}

nb::str api_version() {
  const char* version = "";
  GetDLRVersion(&version);
  return decode(version);
}

}  // namespace

void bind_dlr(nb::module_& module) {
  nb::register_exception_translator(&translate_error);
  nb::class_<TVMModel>(module, "DlrModel")
      .def("__init__", &load)
      .def_static("version", &api_version)
      .def("input_count", &TVMModel::GetNumInputs)
      .def("output_count", &TVMModel::GetNumOutputs)
      .def("has_metadata", &TVMModel::HasMetadata)
      .def("input_name", &text_at<&TVMModel::GetInputName>)
      .def("input_type", &text_at<&TVMModel::GetInputType>)
      .def("output_name", &text_at<&TVMModel::GetOutputName>)
      .def("output_type", &text_at<&TVMModel::GetOutputType>)
      .def("weight_count", &TVMModel::GetNumWeights)
      .def("weight_name", &text_at<&TVMModel::GetWeightName>)
      .def("output_shape", &output_shape)
      .def("set_input", &set_input)
      .def("get_input", &get_input)
      .def("get_output", [](const TVMModel& self, int index,
                            uintptr_t address) { self.GetOutput(index, pointer_to(address)); })
      .def("run", [](TVMModel& self) {
        const Unlocked unlocked;
        self.Run();
      });
}

}  // namespace tiercel::python
