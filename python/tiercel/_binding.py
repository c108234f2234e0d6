"""IOBinding: inputs and outputs that are tied to memory once, for many runs."""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from tiercel import _core, _dlpack, _memory
from tiercel._dtypes import ElementType, element_name
from tiercel._errors import InvalidArgumentError
from tiercel._faults import brief, checked_instance
from tiercel._feed import InputTable
from tiercel._memory import Allocator
from tiercel._ortvalue import OrtValue
from tiercel._picture import Picture
from tiercel._picture_options import PictureOptions, to_engine_options
from tiercel._picture_tensors import Batch, Pictures, as_list

if TYPE_CHECKING:
    from tiercel._session import InferenceSession


class IOBinding:
    """Keeps its session and its values alive, and each run reads them anew.

    Binding a name again replaces its value, and a call that is refused changes nothing. One thread
    may use it at a time; while it runs, its methods raise an error.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session._session
        self._stream = session._stream
        self._input_table = session._input_table
        self._output_types = session._output_types
        self._binding = _core.Binding(self._session)
        self._guard = _core.Guard()
        self._computes_unbound = True
        # The inputs that cannot be read in place, and so are bound again before each run.
        self._rebinders: dict[str, Callable[[], None]] = {}
        # The caller's own object for each bound output, or None, in the order of first binding.
        self._outputs: dict[str, object] = {}
        self._resizables: dict[str, OrtValue] = {}
        # The input of each linked output.
        self._links: dict[str, str] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: object) -> None:
        """Binds anything that `run` takes. A flat list or array gets the input's own shape."""
        value = arr_on_cpu
        bind = partial(_bind_value, self._binding, self._input_table, _checked_name(name), value)
        if isinstance(value, OrtValue):
            is_steady = value._is_steady()
        elif isinstance(value, np.ndarray):
            is_steady = _memory.obstacle(value) is None
        else:
            is_steady = _dlpack.is_on_gpu(value)
        self._set_input(name, bind, is_steady)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, checked_instance("ortvalue", ortvalue, OrtValue))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds the memory at an address, which must be large enough and outlive the binding."""
        device = _memory.checked_device(device_type, device_id)
        value = _memory.view_address(element_name(element_type), shape, buffer_ptr, device)
        self.bind_cpu_input(name, OrtValue(value))

    def bind_picture_input(
        self, name: str, pictures: Pictures, **options: Unpack[PictureOptions]
    ) -> None:
        """Binds a Picture, a PIL image or a file, or a list of them as a batch.

        Each run converts the pixels anew; a file is read once. Options override the model's.
        """
        batch = Batch(pictures)
        converted = to_engine_options(options)
        bind = partial(_bind_batch, self._binding, _checked_name(name), batch, converted)
        self._set_input(name, bind, batch.is_steady)

    def bind_picture_output(
        self, name: str, pictures: Picture | Sequence[Picture], **options: Unpack[PictureOptions]
    ) -> None:
        """Each run fills this very frame, or one for each batch entry, stretched to its size."""
        frames = []
        for frame in as_list(pictures):
            if not isinstance(frame, Picture):
                raise InvalidArgumentError(
                    f"output {name!r}: expected a Picture, found {brief(frame)}"
                )
            frames.append(frame._picture)
        converted = to_engine_options(options)
        with self._guard:
            _core.bind_picture_output(self._binding, _checked_name(name), frames, converted)
            self._record_output(name, pictures)

    def bind_cpu_output(self, name: str, array: object) -> None:
        """The result lands in an array, or a DLPack tensor, of exactly its type and shape."""
        if isinstance(array, OrtValue):
            self.bind_ortvalue_output(name, array)
            return
        if _dlpack.is_on_gpu(array):
            on_gpu = _dlpack.to_gpu_value(array, self._stream, f"output {name!r}: ")
            self._set_tensor_output(name, OrtValue(on_gpu), array)
            return
        view = array if isinstance(array, np.ndarray) else _dlpack.to_array(array)
        if view is None:
            raise InvalidArgumentError(f"output {name!r}: expected an array, found {brief(array)}")
        self._set_tensor_output(name, OrtValue.ortvalue_from_numpy(view), array)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """The result lands in a tensor of exactly its type and shape, or in `OrtValue.empty`."""
        self._set_tensor_output(name, checked_instance("ortvalue", ortvalue, OrtValue), ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
        *,
        allocator: Allocator | None = None,
    ) -> None:
        """Binds the memory at an address, or else a device alone.

        The result then has whatever shape each run gives it, in memory from `allocator` if there
        is one, and a later run never changes a result that the caller still holds.
        """
        device = _memory.checked_device(device_type, device_id)
        if buffer_ptr is None:
            if element_type is not None:
                element_name(element_type)  # Refuses an allocator that was given by position.
            lease = _memory.to_lease(allocator, device)
            with self._guard:
                self._binding.bind_output_to_device(_checked_name(name), device, lease)
                self._record_output(name, None)
            return
        if element_type is None or shape is None or allocator is not None:
            raise InvalidArgumentError(
                f"output {name!r}: buffer_ptr needs an element_type and a shape, and no allocator"
            )
        value = OrtValue(
            _memory.view_address(element_name(element_type), shape, buffer_ptr, device)
        )
        self._set_tensor_output(name, value, value)

    def link(self, output: str, input: str) -> None:
        """Makes each successful run's `output` the next run's `input`.

        That is for a recurrent state, or for a cache, which then grows in place. Bind the input as
        usual for the first run, and again to start afresh. `get_output` gives a copy of the state.
        Binding the output, or `clear_binding_outputs`, ends the link.
        """
        with self._guard:
            self._binding.link(_checked_name(output), _checked_name(input))
            self._links[output] = input
            self._outputs.pop(output, None)
            self._resizables.pop(output, None)

    @property
    def compute_unbound_outputs(self) -> bool:
        """Whether runs also compute the outputs that are not bound, for `get_output`."""
        return self._computes_unbound

    @compute_unbound_outputs.setter
    def compute_unbound_outputs(self, enabled: bool) -> None:
        with self._guard:
            self._binding.compute_unbound_outputs(bool(enabled))
            self._computes_unbound = bool(enabled)

    def get_output(self, name: str) -> Any:
        """The very object that was bound to an output, or else the last result as an OrtValue."""
        with self._guard:
            own = self._outputs.get(_checked_name(name))
            if own is not None:
                return own
            return OrtValue(self._binding.output(name), self._output_types[name])

    def get_output_names(self) -> list[str]:
        """The bound outputs, in the order in which they were first bound."""
        with self._guard:
            return list(self._outputs)

    def get_outputs(self) -> list[Any]:
        """As `get_output`, for each bound output. Before a run, an OrtValue may have no value."""
        with self._guard:
            pairs = zip(self._outputs.items(), self._binding.bound_outputs(), strict=True)
            return [
                OrtValue(value, self._output_types[name]) if own is None else own
                for (name, own), value in pairs
            ]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """A copy of each bound output, in the form in which `run` returns it."""
        with self._guard:
            return [_copy_to_cpu(OrtValue(value)) for value in self._binding.bound_outputs()]

    def clear_binding_inputs(self) -> None:
        with self._guard:
            self._binding.clear_inputs()
            self._rebinders.clear()

    def clear_binding_outputs(self) -> None:
        with self._guard:
            self._binding.clear_outputs()
            self._outputs.clear()
            self._resizables.clear()
            self._links.clear()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the session's GPU, such as a stream's that fills an input."""
        with self._guard:
            self._binding.synchronize_inputs()

    def synchronize_outputs(self) -> None:
        """The same. A run needs neither for its own work, which is done when it returns."""
        with self._guard:
            self._binding.synchronize_outputs()

    def _set_input(self, name: str, bind: Callable[[], None], is_steady: bool) -> None:
        with self._guard:
            bind()
            self._rebinders.pop(name, None)
            if not is_steady:
                self._rebinders[name] = bind

    def _set_tensor_output(self, name: str, tensor: OrtValue, own: object) -> None:
        tensor._require_in_place(f"output {name!r}")
        with self._guard:
            self._binding.bind_output(_checked_name(name), tensor._resizable or tensor._filled())
            self._record_output(name, own)
            if tensor._resizable is not None:
                self._resizables[name] = tensor

    def _record_output(self, name: str, own: object) -> None:
        self._outputs[name] = own
        self._resizables.pop(name, None)
        self._links.pop(name, None)

    def _run(self, flag: _core.StopFlag | None, stream: int) -> None:
        """The caller holds the guard."""
        for bind in self._rebinders.values():
            bind()
        try:
            self._binding.run(flag, stream)
        finally:
            for tensor in self._resizables.values():
                if tensor._resizable is not None:
                    tensor._value = tensor._resizable.pinned()
        if self._rebinders:
            # Binding a linked input again would start afresh.
            for name in self._links.values():
                self._rebinders.pop(name, None)

    def _start(self, executor: Executor, flag: _core.StopFlag | None, stream: int) -> Future[None]:
        """The binding is in use from now until just before the future is done."""

        def run_and_release() -> None:
            try:
                self._run(flag, stream)
            finally:
                self._guard.__exit__()

        # The executor's own future could be cancelled, and the guard would then stay held.
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        self._guard.__enter__()
        try:
            executor.submit(run_and_release).add_done_callback(partial(_pass_on, future))
        except RuntimeError:
            self._guard.__exit__()
            raise
        return future


def _bind_value(binding: _core.Binding, inputs: InputTable, name: str, value: object) -> None:
    binding.bind_input(name, inputs.keep(name, value))


def _bind_batch(
    binding: _core.Binding, name: str, batch: Batch, options: _core.PictureOptions
) -> None:
    _core.bind_picture_input(binding, name, batch.read(), options)


def _copy_to_cpu(value: OrtValue) -> Any:
    if not value.has_value():
        return None
    return copy.deepcopy(value.numpy()) if value.device_name() == "cpu" else value.numpy()


def _pass_on(target: Future[None], source: Future[None]) -> None:
    if error := source.exception():
        target.set_exception(error)
    else:
        target.set_result(None)


def _checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise InvalidArgumentError(f"name: expected a string, found {brief(name)}")
    return name
