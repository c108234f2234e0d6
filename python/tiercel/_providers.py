"""Execution providers, which are onnxruntime's way to choose a device."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from tiercel import _core
from tiercel._errors import InvalidArgumentError, UnsupportedError

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"

ProviderOptions = Mapping[Any, Any]
Provider = str | tuple[str, ProviderOptions]


def get_available_providers() -> list[str]:
    """The providers that a session can use."""
    return [CPU_PROVIDER]


def get_device() -> str:
    """The kind of device that this build computes on."""
    return "CPU"


def choose_provider(
    providers: Sequence[Provider] | None,
    options: Sequence[ProviderOptions] | None,
    engine_options: _core.Options,
) -> None:
    """Makes sure that nobody who asked for another device gets the CPU without being told."""
    if isinstance(providers, str):
        raise InvalidArgumentError(f"providers: expected a list of names, found {providers!r}")
    names = [_name_of(provider) for provider in providers or []]
    if options and len(options) != len(names):
        raise InvalidArgumentError(
            f"provider_options: expected {len(names)}, one for each provider, found {len(options)}"
        )
    if providers and names == [CUDA_PROVIDER]:
        own = {} if isinstance(providers[0], str) else providers[0][1]
        engine_options.use_gpu(
            own.get("device_id", 0), own.get("allow_cpu_fallback", True), own.get("use_tf32", False)
        )
        return
    missing = ", ".join(name for name in names if name != CPU_PROVIDER)
    if not missing:
        return
    if CPU_PROVIDER not in names:
        raise UnsupportedError(f"providers: expected {CPU_PROVIDER} among them, found {missing}")
    # The level is that of the code that makes the session.
    warnings.warn(f"Tiercel has no {missing}; using {CPU_PROVIDER}", stacklevel=3)


def _name_of(provider: object) -> str:
    match provider:
        case str(name) | (str(name), Mapping()):
            return name
    raise InvalidArgumentError(
        f"providers: expected a name or a pair of a name and options, found {provider!r}"
    )
