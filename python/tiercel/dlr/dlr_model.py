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
        inputs = range(self._model.input_count())
        self._input_names = [self._model.input_name(index) for index in inputs]
        self._input_dtypes = [self._model.input_type(index) for index in inputs]
        outputs = range(self._model.output_count())
        self._output_dtypes = [self._model.output_type(index) for index in outputs]

    def run(self, input_values: Mapping[str, ArrayLike] | NDArray[Any]) -> list[NDArray[Any]]:
        """Takes arrays by name, or one for the first input. A float32 input converts any type."""
        if isinstance(input_values, np.ndarray | np.generic):
            input_values = {self.get_input_name(0): input_values}
        if not isinstance(input_values, Mapping):
            raise InvalidArgumentError(
                f"input_values: expected an array or a dict of them, found {brief(input_values)}"
            )
        arrays = [self._prepare(name, value) for name, value in input_values.items()]
        with self._lock:
            for index, array in arrays:
                self._model.set_input(index, list(array.shape), array.ctypes.data)
            self._model.run()
            return [self._get_output(index) for index in range(len(self._output_dtypes))]

    def get_input(self, name: str, shape: Sequence[int] | None = None) -> NDArray[Any]:
        """A copy of what the input holds now."""
        index = self._input_index(name)
        with self._lock:
            sizes = self._model.input_shape(index)
            if -1 in sizes:
                raise InvalidArgumentError(f"input '{name}' has not been set")
            array = np.empty(sizes, number_type(self._input_dtypes[index]).dtype)
            self._model.get_input(index, array.ctypes.data)
        return array if shape is None else array.reshape(shape)

    def get_input_names(self) -> list[str]:
        return list(self._input_names)

    def get_output_names(self) -> list[str]:
        """Empty unless the metadata names them all."""
        try:
            return [self._model.output_name(index) for index in range(len(self._output_dtypes))]
        except DLRError:
            return []

    def get_input_dtypes(self) -> list[str]:
        return list(self._input_dtypes)

    def get_output_dtypes(self) -> list[str]:
        return list(self._output_dtypes)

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
        return self._model.version()

    def _input_index(self, name: str) -> int:
        if name not in self._input_names:
            known = " or ".join(map(repr, self._input_names))
            raise InvalidArgumentError(f"{name} is not a valid input name: expected {known}")
        return self._input_names.index(name)

    def _prepare(self, name: str, value: ArrayLike) -> tuple[int, NDArray[Any]]:
        index = self._input_index(name)
        expected = self._input_dtypes[index]
        array = np.asarray(value)
        if expected not in ("float32", array.dtype.name):
            raise InvalidArgumentError(
                f"input '{name}' has the wrong type: expected {expected}, found {array.dtype}"
            )
        return index, np.asarray(array, number_type(expected).dtype, order="C")

    def _get_output(self, index: int) -> NDArray[Any]:
        dtype = number_type(self._output_dtypes[index]).dtype
        array = np.empty(self._model.output_shape(index), dtype)
        self._model.get_output(index, array.ctypes.data)
        return array
