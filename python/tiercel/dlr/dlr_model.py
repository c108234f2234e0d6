"""DLR's model class, for compiled folders, ONNX files and TVM's CPU artifacts."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiercel import _core
from tiercel._dtypes import number_type
from tiercel._errors import Error, InvalidArgumentError
from tiercel._faults import brief, checked_path

_DEVICE_TYPES = {"cpu": 1, "gpu": 2, "opencl": 4}
# The code and the bits of each element type.
_DLPACK_TYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "bool": (1, 1),
}


class DLRError(Error):
    """A model could not be loaded or run."""


class DLRModel:
    """Inputs stay set between runs. Threads that share a model take turns."""

    def __init__(
        self,
        model_path: str | os.PathLike[str],
        dev_type: str | None = None,
        dev_id: int | None = None,
        error_log_file: str | None = None,
        use_default_dlr: bool = False,
    ) -> None:
        """A TVM artifact holds machine code, which this runs. The last two have no effect."""
        path = checked_path(model_path)
        if not Path(path).exists() and not all(Path(part).exists() for part in path.split(":")):
            raise InvalidArgumentError(f"model_path {path} doesn't exist")
        device_type = _DEVICE_TYPES.get("cpu" if dev_type is None else dev_type)
        if device_type is None:
            raise InvalidArgumentError(
                f"dev_type: expected 'cpu', 'gpu' or 'opencl', found {brief(dev_type)}"
            )
        self._model = _core.DlrModel(os.fsencode(path), device_type, dev_id or 0)
        self._lock = threading.Lock()
        self.model_path = path
        self.backend = "tvm"
        self.version = self._model.version()
        self.num_inputs = self._model.input_count()
        self.num_weights = self._model.weight_count()
        self.num_outputs = self._model.output_count()
        self.input_names = [*map(self._model.input_name, range(self.num_inputs))]
        self.input_dtypes = [*map(self._model.input_type, range(self.num_inputs))]
        self.weight_names = [*map(self._model.weight_name, range(self.num_weights))]
        self.output_dtypes = [*map(self._model.output_type, range(self.num_outputs))]

    @property
    def output_shapes(self) -> list[list[int]]:
        """With -1 for a size that only a run can tell."""
        with self._lock:
            return [*map(self._model.output_shape, range(self.num_outputs))]

    def run(self, input_values: Mapping[str, ArrayLike] | NDArray[Any]) -> list[NDArray[Any]]:
        """Takes arrays by name, or one for the first input. A float32 input converts any type."""
        if isinstance(input_values, np.ndarray | np.generic):
            input_values = {self.get_input_name(0): input_values}
        if not isinstance(input_values, Mapping):
            raise InvalidArgumentError(
                f"input_values: expected an array or a dict of them, found {brief(input_values)}"
            )
        arrays = {name: self._prepare(name, value) for name, value in input_values.items()}
        with self._lock:
            for name, array in arrays.items():
                code, bits = _DLPACK_TYPES[array.dtype.name]
                self._model.set_input(name, list(array.shape), code, bits, array.ctypes.data)
            self._model.run()
            return [*map(self._get_output, range(self.num_outputs))]

    def get_input(self, name: str, shape: Sequence[int] | None = None) -> NDArray[Any]:
        """A copy of what an input or a weight holds now."""
        self._check_name(name)
        with self._lock:
            sizes, code, bits, elements = self._model.get_input(name)
        [dtype] = (known for known, form in _DLPACK_TYPES.items() if form == (code, bits))
        array = np.frombuffer(bytearray(elements), number_type(dtype).dtype)
        return array.reshape(sizes if shape is None else shape)

    def get_input_names(self) -> list[str]:
        return list(self.input_names)

    def get_output_names(self) -> list[str]:
        """Empty unless the metadata names them all."""
        try:
            return [self._model.output_name(index) for index in range(self.num_outputs)]
        except DLRError:
            return []

    def get_input_dtypes(self) -> list[str]:
        return list(self.input_dtypes)

    def get_output_dtypes(self) -> list[str]:
        return list(self.output_dtypes)

    def get_input_name(self, index: int) -> str:
        return self._model.input_name(index)

    def get_output_name(self, index: int) -> str:
        return self._model.output_name(index)

    def get_input_dtype(self, index: int) -> str:
        return self._model.input_type(index)

    def get_output_dtype(self, index: int) -> str:
        return self._model.output_type(index)

    def has_metadata(self) -> bool:
        return self._model.has_metadata()

    def get_version(self) -> str:
        """That of DLR's API. Tiercel's own is `tiercel.__version__`."""
        return self.version

    def _check_name(self, name: str) -> None:
        if name not in self.input_names and name not in self.weight_names:
            known = " or ".join(map(repr, self.input_names))
            raise InvalidArgumentError(f"{name} is not a valid input name: expected {known}")

    def _prepare(self, name: str, value: ArrayLike) -> NDArray[Any]:
        """A weight's type is left to the library to check, but float64 is taken for float32."""
        self._check_name(name)
        array = np.asarray(value)
        found = array.dtype.name
        if name in self.input_names:
            expected = self.input_dtypes[self.input_names.index(name)]
        else:
            expected = found if found in _DLPACK_TYPES and found != "float64" else "float32"
        if expected not in ("float32", found):
            raise InvalidArgumentError(
                f"input '{name}' has the wrong type: expected {expected}, found {found}"
            )
        return np.asarray(array, number_type(expected).dtype, order="C")

    def _get_output(self, index: int) -> NDArray[Any]:
        dtype = number_type(self.output_dtypes[index]).dtype
        array = np.empty(self._model.output_shape(index), dtype)
        self._model.get_output(index, array.ctypes.data)
        return array
