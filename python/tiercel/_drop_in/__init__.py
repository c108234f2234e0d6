"""Makes `import onnxruntime` give Tiercel.

This folder holds a package of that name, and only has to come first in the search path.
"""

import importlib
import sys
from pathlib import Path

from tiercel._errors import Error

FOLDER = str(Path(__file__).parent)


def replace_onnxruntime() -> None:
    """From now on `import onnxruntime` gives Tiercel, also in the workers of `multiprocessing`.

    Call it before anything imports Microsoft's package, which could not be taken back.
    """
    loaded = sys.modules.get("onnxruntime")
    if loaded is not None and not hasattr(loaded, "__tiercel_version__"):
        raise Error(
            f"replace_onnxruntime() must come before `import onnxruntime`; found {loaded!r}. "
            "Call it earlier, or run the program with `python -m tiercel.as_onnxruntime`"
        )
    sys.path[:] = [FOLDER, *(entry for entry in sys.path if entry != FOLDER)]
    # What the program puts in front later must not matter.
    importlib.import_module("onnxruntime")
