"""The session: loads a model, describes it and runs it."""

import copy
import os
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from numpy.typing import NDArray

from tiercel import _core, _picture_tensors
from tiercel._binding import IOBinding
from tiercel._description import ModelMetadata, NodeArg, Step, describe, describe_outputs
from tiercel._errors import InvalidArgumentError
from tiercel._faults import brief, checked_instance, checked_path
from tiercel._feed import InputTable
from tiercel._options import (
    RunOptions,
    SessionOptions,
    allows_fallback,
    data_folder,
    portable,
    to_engine_options,
    to_flag_and_stream,
)
from tiercel._ortvalue import OrtValue
from tiercel._picture_options import PictureOptions
from tiercel._picture_tensors import PicturePlacement, Pictures
from tiercel._profiler import SessionProfiling
from tiercel._providers import Provider, ProviderChoice, ProviderOptions


class Origin(NamedTuple):
    """The arguments that make the same session in another process."""

    model: Path | bytes
    options: SessionOptions
    providers: Sequence[Provider] | None
    provider_options: Sequence[ProviderOptions] | None


# What a session makes from its Origin, and so leaves out of a pickle.
_DERIVED = (
    "_choice",
    "_executor",
    "_input_table",
    "_output_args",
    "_output_types",
    "_profiling",
    "_session",
)


class InferenceSession:
    """A model that is compiled and ready to run. Any number of threads may share one."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
    ) -> None:
        """Loads a model's bytes, a compiled folder, or a file that stays as it is from now on."""
        given = SessionOptions() if sess_options is None else sess_options
        options = to_engine_options(checked_instance("sess_options", given, SessionOptions))
        choice = ProviderChoice(providers, provider_options, allows_fallback=allows_fallback(given))
        profiling = SessionProfiling(given, options)
        path: str | None = None
        model: Path | bytes
        if isinstance(path_or_bytes, bytes):
            model = path_or_bytes
            load = partial(_core.Session.from_bytes, path_or_bytes, data_folder(given))
        else:
            path = checked_path(path_or_bytes)
            model = Path(path).absolute()
            load = partial(_core.Session.from_path, os.fsencode(path))
        # `set_providers` loads into a session that is in use, so nothing changes before this.
        self._session = choice.load(load, options)
        self._choice = choice
        self._stream = choice.gpu.user_compute_stream if choice.gpu else 0
        # Private in onnxruntime too, but some libraries read it.
        self._model_path = path
        self._profiling = profiling
        self._profiling.begin()
        self._input_table = InputTable(self._session, self._stream)
        self._output_args = describe_outputs(self._session)
        self._output_types = {value.name: value.type_info for value in self._output_args}
        self._executor: tuple[int, ThreadPoolExecutor] | None = None
        self._origin = Origin(
            model, portable(given), copy.copy(providers), copy.copy(provider_options)
        )

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model's bytes, or else only its path. The copy has no profiler."""
        if self._stream:
            raise InvalidArgumentError("a session with a user_compute_stream cannot be pickled")
        return {name: value for name, value in vars(self).items() if name not in _DERIVED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        InferenceSession.__init__(self, *self._origin)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Computes the named outputs, or all if none is named, as arrays, lists, dicts or None.

        Any other value of the main graph may be named too. Arrays are read in place while other
        threads run, so nothing may change them meanwhile.
        """
        flag, stream = to_flag_and_stream(run_options, self._stream)
        declared = self._input_table.declarations
        results = self._session.run_plain(declared, input_feed, output_names, flag, stream)
        if results is not None:
            return results
        feed = self._input_table.prepare(input_feed, stream)
        return self._session.run(feed, _checked_names(output_names), flag, stream)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, but the results are OrtValues."""
        flag, stream = to_flag_and_stream(run_options, self._stream)
        feed = self._input_table.prepare(input_dict_ort_values, stream)
        names = _checked_names(output_names) or [value.name for value in self._session.outputs()]
        values = self._session.run_to_values(feed, names, flag, stream)
        return [
            OrtValue(value, self._output_types.get(name))
            for name, value in zip(names, values, strict=True)
        ]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object] | None = None,
        user_data: object = None,
        run_options: RunOptions | None = None,
    ) -> Future[list[Any]]:
        """Starts `run` on another thread, which ends with `callback(results, user_data, error)`.

        `error` is a message, and empty on success. The future is done after the callback.
        """
        if callback is not None and not callable(callback):
            raise InvalidArgumentError(f"callback: expected a function, found {brief(callback)}")
        flag, stream = to_flag_and_stream(run_options, self._stream)
        feed = self._input_table.prepare(input_feed, stream)
        names = _checked_names(output_names)
        work = partial(self._session.run, feed, names, flag, stream)
        if callback is None:
            return self._threads().submit(work)
        return self._threads().submit(_run_and_report, work, callback, user_data)

    def get_steps(self) -> list[Step]:
        """What the model was compiled to, and where each step runs."""
        return [Step(**fields) for fields in self._session.steps()]

    def trim(self) -> None:
        """Gives back the working memory that is kept for the next run. Runs may go on meanwhile."""
        self._session.trim()

    def io_binding(self) -> IOBinding:
        """A new binding for this session, with nothing bound."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Computes the binding's outputs from its inputs."""
        self._check_binding(iobinding)
        with iobinding._guard:
            iobinding._run(*to_flag_and_stream(run_options, self._stream))

    def run_with_iobinding_async(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> Future[None]:
        """Starts the same on another thread. Leave the bound memory alone until it is done."""
        self._check_binding(iobinding)
        return iobinding._start(self._threads(), *to_flag_and_stream(run_options, self._stream))

    def picture_to_tensor(
        self, name: str, pictures: Pictures, **options: Unpack[PictureOptions]
    ) -> NDArray[Any]:
        """What an input would get if the pictures were bound to it."""
        declared = self._input_table.declared(name)
        tensor = _picture_tensors.convert(self._session, declared, pictures, options)
        array: NDArray[Any] = tensor.to_python()
        return array

    def place_picture(
        self, name: str, picture: Pictures, **options: Unpack[PictureOptions]
    ) -> PicturePlacement:
        """Where a picture lands in an input, to map a detector's boxes back."""
        declared = self._input_table.declared(name)
        return _picture_tensors.place(self._session, declared, picture, options)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default. A run must supply all but the optional ones."""
        return [describe(value) for value in self._session.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order in which `run` returns them if none is named."""
        return [replace(value, shape=list(value.shape)) for value in self._output_args]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default, and that a run may supply."""
        return [describe(value) for value in self._session.overridable_inputs()]

    def get_modelmeta(self) -> ModelMetadata:
        """What the model's author recorded in it."""
        return ModelMetadata(**self._session.metadata())

    def get_providers(self) -> list[str]:
        """The providers in use. The CPU follows a GPU if it may compute what that cannot."""
        return list(self._choice.options_in_use())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """For each provider in use, the options that have an effect."""
        return self._choice.options_in_use()

    def end_profiling(self) -> str:
        """Writes the trace of `enable_profiling` and gives its name. Empty if there is none."""
        return self._profiling.end()

    def get_profiling_start_time_ns(self) -> int:
        """When the trace began, in nanoseconds since 1970. 0 without `enable_profiling`."""
        return self._profiling.start_time_ns

    def _threads(self) -> ThreadPoolExecutor:
        """They end with the session. The child of a fork has none of its parent's."""
        if self._executor is None or self._executor[0] != os.getpid():
            self._executor = os.getpid(), ThreadPoolExecutor(thread_name_prefix="tiercel")
        return self._executor[1]

    def _check_binding(self, binding: object) -> None:
        if checked_instance("iobinding", binding, IOBinding)._session is not self._session:
            raise InvalidArgumentError(
                "expected a binding made for this session, found one of another"
            )


def _run_and_report(
    work: Callable[[], list[Any]],
    callback: Callable[[list[Any], Any, str], object],
    user_data: object,
) -> list[Any]:
    def report(results: list[Any], message: str) -> None:
        try:
            callback(results, user_data, message)
        except Exception:
            # Programs for onnxruntime never look at the future, where this would be lost.
            traceback.print_exc()

    try:
        results = work()
    except Exception as error:
        report([], str(error) or repr(error))
        raise
    report(results, "")
    return results


def _checked_names(output_names: Sequence[str] | None) -> list[str]:
    if output_names is None:
        return []
    if isinstance(output_names, Iterable) and not isinstance(output_names, str):
        names = list(output_names)
        if all(isinstance(name, str) for name in names):
            return names
    raise InvalidArgumentError(
        f"output_names: expected a list of names or None, found {output_names!r}"
    )
