"""Reads a process's use of memory, and runs probes where earlier tests cannot disturb it.

Probes import this module, so it must stay light: nothing but the standard library.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path


def _status_bytes(field):
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


def peak_bytes():
    return _status_bytes("VmHWM")


def private_bytes():
    """Resident memory that no file backs."""
    return _status_bytes("RssAnon")


def run_probe(script, *arguments, model=b""):
    """The numbers that a new interpreter prints. It finds `model` on its standard input."""
    printed = subprocess.check_output(
        [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)],
        input=model,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    return [float(word) for word in printed.split()]
