"""onnxruntime's exceptions. Its native module also has the classes that the package exports."""

import importlib
from typing import Any, NoReturn

import tiercel


class Fail(tiercel.Error):
    pass


class InvalidArgument(tiercel.InvalidArgumentError):
    pass


class NoSuchFile(tiercel.NoSuchFileError):
    pass


class RuntimeException(tiercel.Error):
    pass


class InvalidProtobuf(tiercel.InvalidModelError):
    pass


class NotImplemented(tiercel.UnsupportedError):
    pass


class InvalidGraph(tiercel.InvalidModelError):
    pass


class EPFail(tiercel.Error):
    pass


# Programs name the rest in their handlers, but nothing here raises them.


class NoModel(tiercel.Error):
    pass


class EngineError(tiercel.Error):
    pass


class ModelLoaded(tiercel.Error):
    pass


class ModelLoadCanceled(tiercel.Error):
    pass


class ModelRequiresCompilation(tiercel.Error):
    pass


class NotFound(tiercel.Error):
    pass


def __getattr__(name: str) -> Any:
    def refuse(*arguments: object) -> NoReturn:
        raise NotImplemented(f"{name} is not implemented by Tiercel")  # noqa: F901

    # Microsoft's quantisers import these, though only some of their methods call them.
    if name.startswith("quantize_"):
        return refuse
    package = importlib.import_module("...", __name__)
    if name not in getattr(package, "__all__", ()):
        raise AttributeError(f"Tiercel's stand-in for {__name__} has no {name!r}")
    return getattr(package, name)
