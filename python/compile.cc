// Compiling a model into a folder.
#include "tiercel/compile.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "interpreter.h"
#include "parts.h"
#include "text.h"
#include "tiercel/picture.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;

void compile_folder(const nb::bytes& source, bool is_path, const nb::bytes& folder,
                    std::optional<bool> for_gpu,
                    const std::vector<std::pair<nb::str, Shape>>& shapes,
                    const nb::str& instruction_set) {
  CompileOptions options{.instruction_set = encode(instruction_set),
                         .custom_operators = {image_decoder()}};
  if (for_gpu) {
    options.device = *for_gpu ? DeviceKind::kCuda : DeviceKind::kCpu;
  }
  for (const auto& [name, shape] : shapes) {
    options.shapes[encode(name)] = shape;
  }
  const std::string_view given(source.c_str(), source.size());
  const std::filesystem::path target = to_path(folder);
  const Unlocked unlocked;
  const Model model =
      is_path ? Model(std::filesystem::path(given)) : Model(std::as_bytes(std::span(given)));
  compile(model, target, options);
}

}  // namespace

void bind_compile(nb::module_& module) {
  module.def("compile", &compile_folder, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg());
}

}  // namespace tiercel::python
