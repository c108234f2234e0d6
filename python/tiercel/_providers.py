"""Execution providers, which are onnxruntime's way to choose a device."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from tiercel import _core, _cuda_libraries
from tiercel._errors import DeviceError, InvalidArgumentError, OutOfMemoryError, UnsupportedError
from tiercel._faults import LARGEST_ADDRESS, LARGEST_C_INT, checked_integer

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"

ProviderOptions = Mapping[Any, Any]
Provider = str | tuple[str, ProviderOptions]

# These tune parts of onnxruntime that Tiercel does not have, or choices that it makes itself.
_IGNORED_CUDA_OPTIONS = (
    "arena_extend_strategy",
    "cudnn_conv1d_pad_to_nc1d",
    "cudnn_conv_algo_search",
    "cudnn_conv_use_max_workspace",
    "do_copy_in_default_stream",
    "enable_cuda_graph",
    "enable_cudnn",
    "enable_skip_layer_norm_strict_mode",
    "fuse_conv_bias",
    "gpu_external_alloc",
    "gpu_external_empty_cache",
    "gpu_external_free",
    "gpu_mem_limit",
    "has_user_compute_stream",
    "prefer_nhwc",
    "sdpa_kernel",
    "tunable_op_enable",
    "tunable_op_max_tuning_duration_ms",
    "tunable_op_tuning_enable",
    "use_ep_level_unified_stream",
)


@dataclass(frozen=True)
class CudaOptions:
    """The options of the CUDA provider that have an effect, by their own names."""

    device_id: int = 0
    use_tf32: bool = False
    user_compute_stream: int = 0
    allow_cpu_fallback: bool = True

    def as_strings(self) -> dict[str, str]:
        return {field.name: str(int(getattr(self, field.name))) for field in fields(self)}


def get_available_providers() -> list[str]:
    """The providers that a session can use, the fastest first."""
    return [CUDA_PROVIDER, CPU_PROVIDER] if usable_gpus() else [CPU_PROVIDER]


def get_device() -> str:
    """The best kind of device that can be used: "GPU" or "CPU"."""
    return "GPU" if usable_gpus() else "CPU"


def usable_gpus() -> list[int]:
    _cuda_libraries.preload()
    return _core.usable_gpus()


class ProviderChoice:
    """Makes sure that nobody who asked for one device gets another without being told."""

    def __init__(
        self,
        providers: Sequence[Provider] | None,
        options: Sequence[ProviderOptions] | None,
        *,
        allows_fallback: bool,
    ) -> None:
        listed = _by_name(providers, options)
        gpu = _cuda_options(listed.get(CUDA_PROVIDER, {}))
        allows_fallback = allows_fallback and gpu.allow_cpu_fallback
        known = [name for name in listed if name in (CPU_PROVIDER, CUDA_PROVIDER)]
        self._missing = ", ".join(name for name in listed if name not in known)
        if self._missing and not known:
            raise UnsupportedError(
                f"providers: expected {CPU_PROVIDER} or {CUDA_PROVIDER} among them, "
                f"found {self._missing}"
            )
        self._cpu_may_stand_in = allows_fallback and CPU_PROVIDER in known
        # None if the session is for the CPU.
        self.gpu: CudaOptions | None = None
        if known[:1] == [CUDA_PROVIDER]:
            self.gpu = replace(gpu, allow_cpu_fallback=allows_fallback)
        elif not allows_fallback and listed and next(iter(listed)) != CPU_PROVIDER:
            raise UnsupportedError(
                f"providers: Tiercel has no {self._missing}, "
                "and falling back to the CPU is switched off"
            )

    def load(
        self, load: Callable[[_core.Options], _core.Session], options: _core.Options
    ) -> _core.Session:
        """The warnings point at the code that makes the InferenceSession."""
        if self._missing:
            using = CUDA_PROVIDER if self.gpu else CPU_PROVIDER
            warnings.warn(f"Tiercel has no {self._missing}; using {using}", stacklevel=3)
        if self.gpu is None:
            return load(options)
        _cuda_libraries.preload()
        options.use_gpu(self.gpu.device_id, self.gpu.allow_cpu_fallback, self.gpu.use_tf32)
        try:
            return load(options)
        except (DeviceError, OutOfMemoryError) as error:
            if not self._cpu_may_stand_in:
                raise
            cause = str(error)
        warnings.warn(f"{CUDA_PROVIDER} failed: {cause}; using {CPU_PROVIDER}", stacklevel=3)
        self.gpu = None
        options.use_cpu()
        return load(options)

    def options_in_use(self) -> dict[str, dict[str, str]]:
        """By provider. The CPU is among them if it may compute nodes."""
        in_use = {CUDA_PROVIDER: self.gpu.as_strings()} if self.gpu else {}
        if self.gpu is None or self.gpu.allow_cpu_fallback:
            in_use[CPU_PROVIDER] = {}
        return in_use


def _by_name(
    providers: Sequence[Provider] | None, options: Sequence[ProviderOptions] | None
) -> dict[str, ProviderOptions]:
    """In order. Of a provider that is listed twice, the first entry counts."""
    if isinstance(providers, str) or not isinstance(providers or [], Sequence):
        raise InvalidArgumentError(f"providers: expected a list of names, found {providers!r}")
    if not isinstance(options or [], Sequence) or not all(
        isinstance(more, Mapping) for more in options or []
    ):
        raise InvalidArgumentError(f"provider_options: expected a list of dicts, found {options!r}")
    pairs = [_as_pair(provider) for provider in providers or []]
    if options and len(options) != len(pairs):
        raise InvalidArgumentError(
            f"provider_options: expected {len(pairs)}, one for each provider, found {len(options)}"
        )
    listed: dict[str, ProviderOptions] = {}
    for (name, own), more in zip(pairs, options or [{}] * len(pairs), strict=True):
        listed.setdefault(name, {**own, **more})
    return listed


def _as_pair(provider: object) -> tuple[str, ProviderOptions]:
    match provider:
        case str(name):
            return name, {}
        case (str(name), Mapping() as options):
            return name, options
    raise InvalidArgumentError(
        f"providers: expected a name or a pair of a name and options, found {provider!r}"
    )


def _cuda_options(given: ProviderOptions) -> CudaOptions:
    names = [field.name for field in fields(CudaOptions)]
    for name in given:
        if name not in names and name not in _IGNORED_CUDA_OPTIONS:
            raise InvalidArgumentError(
                f"{CUDA_PROVIDER}: expected an option among {names}, or one with which "
                f"onnxruntime is tuned, found {name!r}"
            )
    return CudaOptions(
        device_id=_number(given, "device_id", LARGEST_C_INT),
        use_tf32=_flag(given, "use_tf32", default=False),
        user_compute_stream=_number(given, "user_compute_stream", LARGEST_ADDRESS),
        allow_cpu_fallback=_flag(given, "allow_cpu_fallback", default=True),
    )


def _number(given: ProviderOptions, name: str, highest: int) -> int:
    value = given.get(name, 0)
    if isinstance(value, str) and value.isdecimal() and len(value) <= len(str(highest)):
        value = int(value)
    return checked_integer(name, value, 0, highest)


def _flag(given: ProviderOptions, name: str, *, default: bool) -> bool:
    value = given.get(name, default)
    text = str(value).lower()
    if text not in ("0", "1", "false", "true"):
        raise InvalidArgumentError(f"{name}: expected 0, 1, False or True, found {value!r}")
    return text in ("1", "true")
