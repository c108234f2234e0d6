#!/usr/bin/env python3
"""Tests and times the CUDA back end on a GPU, without a network.

It runs in a checkout that is built (`make check-gpu`), or in what `make gpu-bundle` packs. Python
needs numpy, ml_dtypes, onnx, onnxruntime and pytest; pytest-xdist saves time, and the benchmark
compares with PyTorch.
"""

import argparse
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/release"
COMMAND = BUILD / "bin/tiercel"
TESTS = ROOT / "tests/python"
WHOLE_MODEL_TESTS = {
    "conformance": [TESTS / "test_gpu_conformance.py", TESTS / "test_gpu_random_graphs.py"],
    "models": [TESTS / "test_gpu_models.py"],
}
# These add no kernel to what the other tests run, so they are not searched for races.
INTERFACE_TESTS = ("command", "dlpack", "profiler", "providers", "values")
# Each process takes some of the GPU's memory, and they share its time.
WORKERS = min(len(os.sched_getaffinity(0)), 8)
PYTEST = [sys.executable, "-m", "pytest", "-q", "-rfE", "--tb=short", "--disable-warnings"]


@dataclass(frozen=True)
class Job:
    name: str
    command: Sequence[str | Path]
    settings: dict[str, str] = field(default_factory=dict)
    lines_shown: int = 2  # From the end of its output, if it passes.
    proof: str = ""  # A pattern that its output must hold.


def kernel_tests() -> list[Path]:
    others = [path for paths in WHOLE_MODEL_TESTS.values() for path in paths]
    return sorted(set(TESTS.glob("test_gpu*.py")).difference(others))


def pytest_job(name: str, files: Sequence[Path], **settings: str) -> list[Job]:
    spread = ["--numprocesses", str(WORKERS)] if find_spec("xdist") else []
    return [Job(name, [*PYTEST, *spread, *files], settings)]


def sanitizer_jobs() -> list[Job]:
    """The engine checks each call's status itself, and some tests make calls fail on purpose."""
    program = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    common = [program, "--error-exitcode", "99", "--print-limit", "10", "--launch-timeout", "0"]
    common += ["--require-cuda-init", "no"]
    ours_only = ["--kernel-name", "kns=tiercel"]
    tools = {
        "memcheck": ["--report-api-errors", "no"],
        "racecheck": ours_only,
        "synccheck": ours_only,
    }
    jobs = []
    for tool, options in tools.items():
        tests = {file.stem.removeprefix("test_gpu_"): [str(file)] for file in kernel_tests()}
        if tool == "memcheck":
            tests["networks"] = [str(TESTS / "test_gpu_models.py"), "-k", "needs_no_fallback"]
        else:
            tests = {name: choice for name, choice in tests.items() if name not in INTERFACE_TESTS}
        for name, choice in tests.items():
            command = [*common, "--tool", tool, *options, *PYTEST, *choice]
            # The sanitizer drops the exit status of a program that never reached the GPU.
            jobs.append(Job(f"{tool}-{name}", command, proof=r"(?m)^\d+ passed(?!.*error)"))
    return jobs


STAGES: dict[str, Callable[[], list[Job]]] = {
    "kernels": lambda: pytest_job("kernels", [*kernel_tests(), TESTS / "test_cuda_library.py"]),
    "models": lambda: pytest_job("models", WHOLE_MODEL_TESTS["models"]),
    "conformance": lambda: pytest_job("conformance", WHOLE_MODEL_TESTS["conformance"]),
    "benchmark": lambda: [Job("benchmark", [sys.executable, "-m", "bench.gpu"], lines_shown=40)],
    "operators": lambda: pytest_job(
        "operators",
        sorted(TESTS.glob("test_ops_*.py")),
        TIERCEL_TEST_PROVIDER="CUDAExecutionProvider",
    ),
    "sanitizer": sanitizer_jobs,
}
NEED_HARDWARE = ("benchmark", "sanitizer")
# Those that the Python module is compiled with.
HEADERS = ("include", "compat/dlr/include")


def build_module() -> None:
    """Compiles the Python module if it was built for another version of Python."""
    module = BUILD / f"python/tiercel/_core{sysconfig.get_config_var('EXT_SUFFIX')}"
    if module.exists():
        return
    nanobind = BUILD / "nanobind"
    if not nanobind.is_dir():
        sys.exit(f"expected {module}, which `make check-gpu` builds")
    print(f"Compiling {module.name}", flush=True)
    includes = [sysconfig.get_path("include"), *(ROOT / name for name in HEADERS)]
    includes += [BUILD / "include", nanobind / "include", nanobind / "ext/robin_map/include"]
    compiler = [os.environ.get("CXX", "g++"), "-std=c++20", "-O2", "-DNDEBUG", "-fPIC"]
    compiler += ["-fvisibility=hidden", "-fno-strict-aliasing", *(f"-I{path}" for path in includes)]

    def compile_source(source: Path) -> Path:
        result = nanobind / f"{source.stem}.o"
        subprocess.run([*compiler, "-c", source, "-o", result], check=True)
        return result

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sources = [nanobind / "src/nb_combined.cpp", *ROOT.glob("python/*.cc")]
        objects = list(pool.map(compile_source, sources))
    libraries = [f"-L{BUILD / 'lib'}", "-ldlr", "-ltiercel_picture", "-ltiercel"]
    draft = module.with_suffix(".draft")
    subprocess.run([*compiler, "-shared", *objects, *libraries, "-o", draft], check=True)
    draft.rename(module)


def prepare_environment(library: Path) -> None:
    """NVIDIA's Python packages come before the system's CUDA, since PyTorch will load those."""
    nvidia = find_spec("nvidia")
    packages = nvidia.submodule_search_locations or [] if nvidia else []
    folders = [Path(package, part, "lib") for package in packages for part in ("cu13", "cudnn")]
    for name, first in (
        ("LD_LIBRARY_PATH", [BUILD / "lib", *folders]),
        ("PYTHONPATH", [BUILD / "python"]),
    ):
        rest = filter(None, [os.environ.get(name)])
        os.environ[name] = os.pathsep.join([*map(str, first), *rest])
    os.environ.update(
        TIERCEL_COMMAND=str(COMMAND),
        TIERCEL_CUDA_LIBRARY=str(library),
        OPENBLAS_NUM_THREADS="1",
        PYTHONUNBUFFERED="1",
        # Whatever else is installed has no say in the tests.
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
        PYTEST_PLUGINS="xdist.plugin" if find_spec("xdist") else "",
    )


def find_failure(job: Job, log: Path, deadline: float) -> str | None:
    if time.monotonic() >= deadline:
        log.write_text("")
        return "the stage ran out of time before it"
    with log.open("w") as output:
        try:
            process = subprocess.Popen(
                job.command,
                cwd=ROOT,
                env=os.environ | job.settings,
                stdout=output,
                stderr=subprocess.STDOUT,
                process_group=0,
            )
        except OSError as error:
            return str(error)
    try:
        status = process.wait(deadline - time.monotonic())
        return f"status {status}" if status else None
    except subprocess.TimeoutExpired:
        return "the stage ran out of time"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_stage(name: str, logs: Path, seconds: float) -> bool:
    deadline = time.monotonic() + seconds

    def run_job(job: Job) -> bool:
        start = time.monotonic()
        log = logs / f"{job.name}.log"
        failure = find_failure(job, log, deadline)
        output = log.read_text(errors="replace")
        if failure is None and not re.search(job.proof, output):
            failure = "its tests did not pass"
        verdict = f"FAILED ({failure}; see {log})" if failure else "passed"
        shown = output.splitlines()[-max(job.lines_shown, 20 if failure else 0) :]
        heading = f"{job.name}: {verdict} in {time.monotonic() - start:.0f} s"
        print("\n    ".join([heading, *shown]), flush=True)
        return failure is None

    jobs = STAGES[name]()
    if len(jobs) == 1:
        return run_job(jobs[0])
    with ThreadPoolExecutor(WORKERS) as pool:
        return all(list(pool.map(run_job, jobs)))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("stages", nargs="*", help=f"some of {', '.join(STAGES)}; by default all")
    add("--mock", action="store_true", help="rehearse on the mock GPU, with the stages that can")
    add("--logs", type=Path, default=ROOT / "build/gpu-logs", help="the folder for all output")
    add("--seconds", type=float, default=300, help="the limit for each stage (%(default)s)")
    arguments = parser.parse_args()
    possible = [name for name in STAGES if not (arguments.mock and name in NEED_HARDWARE)]
    for name in arguments.stages:
        if name not in possible:
            parser.error(f"expected one of the stages {', '.join(possible)}; found '{name}'")
    arguments.stages = arguments.stages or possible
    return arguments


def main() -> int:
    arguments = parse_arguments()
    library = BUILD / f"lib/libtiercel_cuda{'_mock' if arguments.mock else ''}.so"
    for path in (COMMAND, library):
        if not path.exists():
            sys.exit(f"expected {path}, which `make check-gpu` builds")
    prepare_environment(library)
    # Without a GPU, one clear message is better than thousands of failed tests.
    demo = [ROOT / "examples/demo/model.onnx", ROOT / "examples/demo/sample.png"]
    subprocess.run([COMMAND, "devices"], check=False)
    trial: list[str | Path] = [COMMAND, "run", *demo, "--device", "cuda"]
    if subprocess.run(trial, stdout=subprocess.DEVNULL, check=False).returncode != 0:
        return 1
    build_module()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    logs = arguments.logs.resolve()
    failed = [name for name in arguments.stages if not run_stage(name, logs, arguments.seconds)]
    print(f"Failed: {', '.join(failed)}" if failed else f"Passed: {', '.join(arguments.stages)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
