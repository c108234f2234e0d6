"""Where onnxruntime defines the classes that are written in Python."""

from tiercel import OrtValue

from .._binding import IOBinding
from .._session import InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]

Session = InferenceSession
