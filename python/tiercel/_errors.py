"""The exceptions. The native extension looks them up here by name."""


class Error(Exception):
    """Any failure that Tiercel reports. A session that raised one stays usable."""

    # Tracebacks and pickles should show the public name.
    __module__ = "tiercel"


class InvalidArgumentError(Error, ValueError):
    """An input, a name or an option is wrong."""

    __module__ = "tiercel"


class NoSuchFileError(Error, FileNotFoundError):
    """The file of a model, of its weights or of a picture does not exist."""

    __module__ = "tiercel"


class InvalidModelError(Error):
    """The model is damaged, is not ONNX, or has a graph that makes no sense."""

    __module__ = "tiercel"
    # Whether the file could not even be read as ONNX.
    _is_in_the_bytes = False


class UnsupportedError(Error):
    """The request is valid, but Tiercel cannot serve it."""

    __module__ = "tiercel"


class CancelledError(Error):
    """`RunOptions.terminate` stopped the run."""

    __module__ = "tiercel"


class DeviceError(Error, RuntimeError):
    """A GPU, its driver or a library for it is missing or has failed."""

    __module__ = "tiercel"


class OutOfMemoryError(Error, MemoryError):
    """The host or a GPU has too little memory, or `SessionOptions.memory_limit` forbids more."""

    __module__ = "tiercel"
