"""Runs a Python program with Tiercel in the place of onnxruntime.

usage: python -m tiercel.as_onnxruntime (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]

It takes whatever `python` takes. It works through PYTHONPATH, so Python programs that this one
starts get Tiercel too, and --library prints the path of our libonnxruntime.so.
"""

import os
import re
import sys
from pathlib import Path

from tiercel._drop_in import FOLDER


def _ignores_environment(arguments: list[str]) -> bool:
    """Whether -E or -I is among Python's own options, which end at the program."""
    words = iter(arguments)
    for word in words:
        # Letters may be joined, up to the first that takes a value.
        option = re.fullmatch(r"-([^-cmWX]*)(?:([cmWX])(.*))?", word, re.DOTALL)
        if option is None or word == "-":
            return False
        if re.search("[EI]", option[1]):
            return True
        if option[2] in ("c", "m"):
            return False
        if option[2] and not option[3]:
            next(words, None)
    return False


def _main(arguments: list[str]) -> int:
    if not arguments:
        print(__doc__, file=sys.stderr)
        return 2
    if arguments[0] in ("-h", "--help"):
        print(__doc__)
        return 0
    if arguments == ["--library"]:
        print(Path(FOLDER, "onnxruntime/capi/libonnxruntime.so.1"))
        return 0
    if sys.flags.ignore_environment or _ignores_environment(arguments):
        print("error: with -E or -I, Python would not find Tiercel", file=sys.stderr)
        return 2
    search_path = os.pathsep.join(filter(None, [FOLDER, os.environ.get("PYTHONPATH")]))
    # The options that came before `-m` are meant for the program.
    own = sys.orig_argv[1 : -len(arguments)]
    options = own[:-2] if own[-2:-1] == ["-m"] else own[:-1]
    command = [sys.executable, *options, *arguments]
    return os.execve(sys.executable, command, os.environ | {"PYTHONPATH": search_path})


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
