"""Runs one job on one engine in a fresh process, and proves that it was that engine."""

import ctypes
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.cases import BenchError
from bench.clients import jobs
from bench.report import OURS

LIBRARY = jobs.ROOT / "build/release/lib/libonnxruntime.so"
# The one job that reaches its engine through the C library.
NATIVE = "sherpa-onnx"
# Of the largest number.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Result:
    words: list[str]
    numbers: NDArray[np.float64]
    first_seconds: float  # From before the package is imported to its first answer.
    later_seconds: list[float]


def _release_of(library: Path) -> str:
    get_base = ctypes.CDLL(str(library)).OrtGetApiBase
    get_base.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.c_char_p))
    release: bytes = get_base()[1]()
    return release.decode()


def _engines_in(evidence: str, job: str) -> set[str]:
    if job == NATIVE:
        return {OURS if evidence.endswith(f"release {_release_of(LIBRARY)}") else "onnxruntime"}
    marks = {OURS: "tiercel/_core.", "onnxruntime": "onnxruntime_pybind11_state"}
    return {engine for engine, mark in marks.items() if mark in evidence}


def run_job(job: str, engine: str, folder: Path, seconds: float = 0) -> Result:
    command = [sys.executable]
    settings = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": ""}
    if engine == OURS and job == NATIVE:
        settings["LD_PRELOAD"] = str(LIBRARY)
    elif engine == OURS:
        command += ["-m", "tiercel.as_onnxruntime"]
    with tempfile.NamedTemporaryFile() as answer:
        command += [jobs.__file__, job, str(folder), str(seconds), answer.name]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, check=False)
        if done.returncode != 0:
            raise BenchError(f"{job} failed on {engine}: {done.stderr.decode(errors='replace')}")
        *fields, evidence = pickle.load(answer)
    if (found := _engines_in(evidence, job)) != {engine}:
        raise BenchError(f"{job}: expected it to run on {engine}, found {sorted(found)}")
    return Result(*fields)


def differences(ours: Result, theirs: Result) -> list[str]:
    if ours.words != theirs.words:
        return [f"expected {theirs.words}, found {ours.words}"]
    error = np.abs(ours.numbers - theirs.numbers).max(initial=0)
    allowed = TOLERANCE * np.abs(theirs.numbers).max(initial=0)
    return (
        [] if error <= allowed else [f"expected an error of at most {allowed:g}, found {error:g}"]
    )
