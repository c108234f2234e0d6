"""Tiercel's binding, with the exceptions of onnxruntime's."""

import tiercel

from ._translation import as_runtime_error


class IOBinding(tiercel.IOBinding):
    bind_cpu_input = as_runtime_error(tiercel.IOBinding.bind_cpu_input)
    bind_ortvalue_output = as_runtime_error(tiercel.IOBinding.bind_ortvalue_output)
    bind_output = as_runtime_error(tiercel.IOBinding.bind_output)
