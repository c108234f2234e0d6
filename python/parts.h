// The parts of the extension that have files of their own. Each adds its names to the module.
#pragma once

#include <nanobind/nanobind.h>

namespace tiercel::python {

void bind_binding(nanobind::module_& module);
void bind_compile(nanobind::module_& module);
void bind_diff(nanobind::module_& module);
void bind_dlpack(nanobind::module_& module);
void bind_dlr(nanobind::module_& module);
void bind_profiler(nanobind::module_& module);
void bind_pictures(nanobind::module_& module);

}  // namespace tiercel::python
