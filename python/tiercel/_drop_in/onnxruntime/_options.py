"""The session options that only programs written for onnxruntime need."""

import copy
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NoReturn

import tiercel
from tiercel._faults import checked_integer
from tiercel._providers import Provider, ProviderOptions

from ._translation import as_runtime_error
from .capi import onnxruntime_pybind11_state as errors

_default_severity = -1


class ExecutionOrder(IntEnum):
    """Has no effect."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(IntEnum):
    """Has no effect."""

    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions(tiercel.SessionOptions):
    optimized_model_filepath: str = ""
    """Gets a copy of the source model, which serves as well when the program loads it later."""

    # These have no effect.
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    use_per_session_threads: bool = True

    # By ("name" or "denotation", its text).
    _sizes: dict[tuple[str, str], int] = field(default_factory=dict, init=False, repr=False)
    _providers: tuple[Provider, ...] = field(default=(), init=False, repr=False)

    def get_session_config_entry(self, key: str) -> str:
        return as_runtime_error(tiercel.SessionOptions.get_session_config_entry)(self, key)

    def add_provider(self, name: str, options: ProviderOptions, /) -> None:
        """For sessions that are given no `providers`."""
        self._providers += ((name, options),)

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        """Has no effect."""

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """The session's inputs and outputs show this size. The engine gains nothing from it."""
        self._sizes = {**self._sizes, ("name", name): size}

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._sizes = {**self._sizes, ("denotation", denotation): size}

    # To ignore these would change results.

    def add_initializer(self, name: str, value: object, /) -> NoReturn:
        raise errors.NotImplemented("add_initializer is not implemented by Tiercel")

    def add_external_initializers(self, names: object, values: object, /) -> NoReturn:
        raise errors.NotImplemented("add_external_initializers is not implemented by Tiercel")

    def register_custom_ops_library(self, path: str, /) -> NoReturn:
        raise errors.NotImplemented("register_custom_ops_library is not implemented by Tiercel")


def set_default_logger_severity(severity: int, /) -> None:
    """For later sessions whose options name none."""
    global _default_severity
    _default_severity = checked_integer("severity", severity, 0, 4)


def resolved(options: tiercel.SessionOptions) -> tiercel.SessionOptions:
    """With the defaults that onnxruntime puts in the place of negative numbers."""
    options = copy.copy(options)
    options.intra_op_num_threads = max(options.intra_op_num_threads, 0)
    if options.log_severity_level == -1:
        options.log_severity_level = _default_severity
    return options
