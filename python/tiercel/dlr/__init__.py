"""The Python API of AWS's DLR: `from tiercel import dlr`."""

from tiercel import _core
from tiercel.dlr import counter, dlr_model
from tiercel.dlr.dlr_model import DLRError, DLRModel

__all__ = ["DLRError", "DLRModel", "counter", "dlr_model"]

__version__: str = _core.DlrModel.version()
