"""The session: loads a model, describes it and runs it."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tiercel import _core
from tiercel._description import ModelMetadata, NodeArg, describe
from tiercel._errors import InvalidArgumentError, UnsupportedError
from tiercel._faults import MismatchError
from tiercel._inputs import make_preparer
from tiercel._options import SessionOptions, to_engine_options
from tiercel._providers import CPU_PROVIDER, Provider, ProviderOptions, check_providers


class InferenceSession:
    """A model that is compiled and ready to run. Any number of threads may share one."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
    ) -> None:
        """Loads a file, which must not change while the session lives, or a model's bytes."""
        check_providers(providers, provider_options)
        options = to_engine_options(sess_options)
        # Private in onnxruntime too, but some libraries read it.
        self._model_path: str | None = None
        if isinstance(path_or_bytes, bytes):
            self._session = _core.Session.from_bytes(path_or_bytes, options)
        else:
            self._model_path = _checked_path(path_or_bytes)
            self._session = _core.Session.from_path(os.fsencode(self._model_path), options)
        self._inputs = {
            value.name: (value, make_preparer(value.type))
            for value in self._session.inputs() + self._session.overridable_inputs()
        }

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: None = None,
    ) -> list[Any]:
        """Computes the named outputs, or all if none is named, as arrays, lists, dicts or None.

        Arrays are read in place while other threads run, so nothing may change them meanwhile.
        """
        if run_options is not None:
            raise UnsupportedError(f"run_options: expected None, found {run_options!r}")
        if not hasattr(input_feed, "items"):
            found = type(input_feed).__name__
            raise InvalidArgumentError(f"input_feed: expected a dict of inputs, found {found}")
        feed = []
        for name, value in input_feed.items():
            if name not in self._inputs:
                known = [value.name for value in self._session.inputs()]
                raise InvalidArgumentError(f"expected an input among {known}, found {name!r}")
            declared, prepare = self._inputs[name]
            try:
                feed.append((declared, prepare(value)))
            except MismatchError as mismatch:
                raise mismatch.for_input(name) from None
        return self._session.run(feed, _checked_names(output_names))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default. A run must supply all but the optional ones."""
        return [describe(value) for value in self._session.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order in which `run` returns them if none is named."""
        return [describe(value) for value in self._session.outputs()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default, and that a run may supply."""
        return [describe(value) for value in self._session.overridable_inputs()]

    def get_modelmeta(self) -> ModelMetadata:
        """What the model's author recorded in it."""
        return ModelMetadata(**self._session.metadata())

    def get_providers(self) -> list[str]:
        """The providers in use."""
        return [CPU_PROVIDER]


def _checked_path(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgumentError(f"expected a path or bytes, found {type(path).__name__}")
    text = os.fsdecode(path)
    # The operating system would stop reading there, and open another file.
    if "\0" in text:
        raise InvalidArgumentError(f"expected a path without a null character, found {text!r}")
    return text


def _checked_names(output_names: Sequence[str] | None) -> list[str]:
    if output_names is None:
        return []
    names = list(output_names)
    if isinstance(output_names, str) or not all(isinstance(name, str) for name in names):
        raise InvalidArgumentError(
            f"output_names: expected a list of names or None, found {output_names!r}"
        )
    return names
