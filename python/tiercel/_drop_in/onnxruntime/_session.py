"""Tiercel's session, with the leniency, the extra methods and the exceptions of onnxruntime's."""

import os
import shutil
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tiercel
from tiercel import NodeArg, OrtValue, RunOptions, _core
from tiercel._options import allows_fallback, portable
from tiercel._providers import CPU_PROVIDER, Provider, ProviderChoice, ProviderOptions

from ._binding import IOBinding
from ._options import SessionOptions, resolved
from ._translation import as_runtime_error, translated
from .capi import onnxruntime_pybind11_state as errors


class InferenceSession(tiercel.InferenceSession):
    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: tiercel.SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
        **kwargs: object,
    ) -> None:
        """The further keywords, such as `disabled_optimizers`, have no effect."""
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"expected a path or the bytes of a model, found {type(path_or_bytes)}")
        if not isinstance(sess_options, tiercel.SessionOptions | None):
            raise TypeError(f"sess_options: expected SessionOptions, found {type(sess_options)}")
        # Libraries read these, private though they are.
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        self._load(path_or_bytes, providers, provider_options)
        if path := getattr(sess_options, "optimized_model_filepath", ""):
            _save_source(path_or_bytes, Path(path), self._sess_options.memory_limit)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_sess_options": portable(self._sess_options)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        try:
            return super().run(output_names, input_feed, run_options)
        except tiercel.Error as error:
            raise translated(error) from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        try:
            return super().run_with_ort_values(output_names, input_dict_ort_values, run_options)
        except tiercel.Error as error:
            raise translated(error) from None

    run_async = as_runtime_error(tiercel.InferenceSession.run_async)
    run_with_iobinding = as_runtime_error(tiercel.InferenceSession.run_with_iobinding)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def get_inputs(self) -> list[NodeArg]:
        return self._with_overrides(super().get_inputs(), self._session.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return self._with_overrides(super().get_outputs(), self._session.outputs)

    def get_session_options(self) -> tiercel.SessionOptions:
        return self._sess_options

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
    ) -> None:
        """Loads the model again."""
        self._load(self._origin.model, providers, provider_options)

    def enable_fallback(self) -> None:
        """Has no effect: a run that fails on a GPU is never tried again on the CPU."""

    def disable_fallback(self) -> None:
        """Has no effect."""

    def _load(
        self,
        source: str | os.PathLike[str] | bytes,
        providers: Sequence[Provider] | None,
        provider_options: Sequence[ProviderOptions] | None,
    ) -> None:
        if providers is None:
            providers = list(getattr(self._sess_options, "_providers", ()))
        if allows_fallback(self._sess_options):
            providers, provider_options = _with_cpu(providers, provider_options)
        try:
            super().__init__(source, resolved(self._sess_options), providers, provider_options)
        except tiercel.Error as error:
            raise translated(error) from None
        self._size_overrides = getattr(self._sess_options, "_sizes", {})
        self._providers = self.get_providers()
        self._provider_options = self.get_provider_options()

    def _with_overrides(
        self, values: list[NodeArg], declarations: Callable[[], list[_core.ValueInfo]]
    ) -> list[NodeArg]:
        sizes = self._size_overrides
        if not sizes:
            return values
        for index, declared in enumerate(declarations()):
            shape = values[index].shape
            for axis, note in enumerate((declared.type.shape or [])[: len(shape)]):
                if not isinstance(shape[axis], int):
                    by_denotation = sizes.get(("denotation", note.denotation), shape[axis])
                    shape[axis] = sizes.get(("name", note.name), by_denotation)
        return values


def _with_cpu(
    providers: Sequence[Provider], options: Sequence[ProviderOptions] | None
) -> tuple[Sequence[Provider], Sequence[ProviderOptions] | None]:
    """Programs count on getting the CPU, with a warning, if what they ask for cannot be had."""
    try:
        ProviderChoice(providers, options, allows_fallback=True)
    except tiercel.UnsupportedError:
        pass
    except tiercel.InvalidArgumentError as error:
        warnings.warn(f"{error}; using {CPU_PROVIDER}", stacklevel=4)
        return [CPU_PROVIDER], None
    return [*providers, CPU_PROVIDER], options and [*options, {}]


def _save_source(source: str | os.PathLike[str] | bytes, path: Path, memory_limit: int) -> None:
    """It must load from there, which it does not if it has left its external data behind."""
    if path.suffix == ".ort":
        raise errors.NotImplemented(f"the format of '{path}' is not implemented by Tiercel")
    draft = path.with_name(f"{path.name}.{threading.get_native_id()}.draft")
    try:
        if isinstance(source, bytes):
            draft.write_bytes(source)
        else:
            shutil.copyfile(Path(source, "model.onnx") if Path(source).is_dir() else source, draft)
        tiercel.InferenceSession(draft, tiercel.SessionOptions(memory_limit=memory_limit))
        draft.replace(path)
    except tiercel.Error as error:
        warnings.warn(f"the model is not saved as '{path}': {error}", stacklevel=3)
    except OSError as error:
        raise errors.Fail(f"cannot save the model as '{path}': {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
