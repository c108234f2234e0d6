"""`import onnxruntime` as Tiercel. Each program runs in a process of its own, on both engines."""

import subprocess
import sys
import textwrap
from pathlib import Path

import onnx
import pytest

import tiercel
from bench.clients.race import differences, run_job
from drop_in_models import write_models

pytestmark = pytest.mark.usefixtures("scratch_folder")

LAUNCHER = [sys.executable, "-m", "tiercel.as_onnxruntime"]
PRELUDE = """
import sys
import numpy as np
import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as errors
six = np.arange(1, 7, dtype=np.float32).reshape(3, 2)
"""
PROOF = """
print("tiercel" in sys.modules, "onnxruntime_pybind11_state" in open("/proc/self/maps").read())
"""


@pytest.fixture(autouse=True)
def models(scratch_folder):
    write_models()


def python(*arguments, command=(sys.executable,), code=0):
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stderr
    return done


def on_both(program):
    """What it prints, which must be the same on both."""
    Path("program.py").write_text(PRELUDE + textwrap.dedent(program) + PROOF)
    *theirs, their_proof = python("program.py").stdout.splitlines()
    *ours, our_proof = python("program.py", command=LAUNCHER).stdout.splitlines()
    assert (their_proof, our_proof) == ("False True", "True False")
    assert ours == theirs
    return ours


def on_tiercel(program):
    return python("-c", PRELUDE + textwrap.dedent(program), command=LAUNCHER).stdout.splitlines()


def test_tuning_options_are_accepted_and_missing_providers_give_the_cpu():
    printed = on_both("""
        ort.set_default_logger_severity(4)
        ort.disable_telemetry_events()
        info = ort.OrtMemoryInfo(
            "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
        ort.create_and_register_allocator(info, ort.OrtArenaCfg(0, -1, -1, -1))
        options = ort.SessionOptions()
        options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
        options.intra_op_num_threads = -1
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_free_dimension_override_by_name("N", 3)
        options.optimized_model_filepath = "saved.onnx"
        session = ort.InferenceSession(
            "pair.onnx", options, ["TensorrtExecutionProvider"], [{}], disabled_optimizers=[])
        session.disable_fallback()
        print(session.get_providers(), session._providers, session._model_path)
        print([(value.name, value.shape) for value in session.get_inputs() + session.get_outputs()])
        session.set_providers(["CPUExecutionProvider"])
        print(session.get_session_options().optimized_model_filepath)
        for each in session, ort.InferenceSession("saved.onnx"):
            print(each.run(["m"], {"x": six, "k": [4]}))
        print(isinstance(session, ort.capi.onnxruntime_inference_collection.InferenceSession))
        print(tuple(map(int, ort.__version__.split("."))) >= (1, 17))
    """)
    assert printed[1] == "[('x', [3, 2]), ('k', [1]), ('y', [3, 2]), ('m', [1])]"


def test_handlers_catch_what_they_catch_from_onnxruntime():
    printed = on_both("""
        ort.set_default_logger_severity(4)
        def attempt(action, *handlers):
            try:
                action()
            except Exception as error:
                caught = next(kind for kind in handlers if isinstance(error, kind))
                print(caught.__name__, [each for each in WORDS if each in str(error)])
        WORDS = ("PROTOBUF", "NO_SUCHFILE", "Invalid input name: Z", "Invalid output name",
            "Invalid rank for input: X", "Got invalid dimensions for input: X",
            "Unexpected input data type", "Required inputs (['X']) are missing",
            "Missing Input: X")
        opening = errors.NoSuchFile, errors.InvalidProtobuf, errors.InvalidGraph, TypeError
        for source in "absent.onnx", "garbage.onnx", "mistyped.onnx", 7:
            attempt(lambda: ort.InferenceSession(source), *opening)
        attempt(lambda: ort.InferenceSession("unknown.onnx"), errors.Fail)
        mul, reshape = ort.InferenceSession("mul.onnx"), ort.InferenceSession("reshape.onnx")
        running = errors.Fail, errors.InvalidArgument
        attempt(lambda: mul.run(None, {"X": six.T}), *running)
        attempt(lambda: mul.run(None, {"X": six[0]}), *running)
        attempt(lambda: mul.run(None, {"X": six.astype(int)}), *running)
        attempt(lambda: mul.run(None, {"X": six, "Z": six}), *running)
        attempt(lambda: ort.SessionOptions().get_session_config_entry("absent"), RuntimeError)
        attempt(lambda: mul.io_binding().bind_cpu_input("Q", six), RuntimeError)
        attempt(lambda: mul.run(["Q"], {"X": six}), *running)
        attempt(lambda: mul.run(None, {}), ValueError)
        attempt(lambda: reshape.run(None, {"x": six[0], "s": [3]}), *running)
        stop = ort.RunOptions()
        stop.terminate = True
        attempt(lambda: mul.run(None, {"X": six}, stop), *running)
        binding = mul.io_binding()
        binding.bind_output("Y")
        attempt(lambda: mul.run_with_iobinding(binding), RuntimeError)
    """)
    assert len(printed) == 16


def test_what_onnxruntime_lets_pass_gives_the_same_results():
    on_both("""
        import contextlib, io
        gpu, cpu = "CUDAExecutionProvider", "CPUExecutionProvider"
        for choice in (cpu, None), ([gpu, cpu], [{}]), ([(cpu, None)], None), ([gpu], [{"x": 1}]):
            with contextlib.redirect_stdout(io.StringIO()):
                session = ort.InferenceSession("any.onnx", None, *choice)
            print(session.get_providers()[-1], session.run(None, {"x": six}))
        print(ort.InferenceSession("default.onnx").run(None, {"a": [1], "b": None}))
        print(ort.InferenceSession("zip.onnx").run(None, {"x": six}))
        print(len({ort.SessionOptions(), ort.SessionOptions(), *session.get_inputs()}))
    """)


def test_a_memory_limit_holds_in_a_pickle_and_both_kinds_of_handler_catch_it():
    printed = on_tiercel("""
        import pickle, tiercel
        options = ort.SessionOptions(memory_limit=2**20, profiler=tiercel.Profiler())
        session = pickle.loads(pickle.dumps(ort.InferenceSession("any.onnx", options)))
        large = np.ones(2**19, np.float32)
        binding = session.io_binding()
        binding.bind_cpu_input("x", large)
        for action, handler in (
            (lambda: session.run(None, {"x": large}), errors.Fail),
            (lambda: session.run_with_iobinding(binding), RuntimeError),
        ):
            try:
                action()
            except tiercel.OutOfMemoryError as error:
                print(isinstance(error, handler))
        session.trim()
        print(session.run(None, {"x": six})[0].sum())
    """)
    assert printed == ["True", "True", "-21.0"]


def test_setting_providers_loads_the_same_file_or_else_changes_nothing():
    printed = on_tiercel("""
        import os
        path = os.path.abspath("mul.onnx")
        session = ort.InferenceSession("mul.onnx")
        os.chdir("/")
        session.set_providers(["CPUExecutionProvider"])
        os.remove(path)
        try:
            session.set_providers(["CUDAExecutionProvider"])
        except errors.NoSuchFile:
            print(session.get_providers(), session.run(None, {"X": six})[0].sum())
    """)
    assert printed == ["['CPUExecutionProvider'] 91.0"]


def test_a_name_that_reads_like_an_error_is_reported_promptly():
    model = onnx.load("any.onnx")
    name = "' has the wrong shape: expected [], found [" * 10_000
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    onnx.save(model, "any.onnx")
    printed = on_tiercel("""
        try:
            ort.InferenceSession("any.onnx").run(None, {})
        except errors.InvalidArgument as error:
            print("are missing from input feed" in str(error))
    """)
    assert printed == ["True"]


def test_microsofts_tools_in_plain_python_stay_usable():
    on_both("""
        from onnxruntime.quantization import quantize_dynamic
        quantize_dynamic("mul.onnx", "quantized.onnx")
        print(ort.InferenceSession("quantized.onnx").run(None, {"X": six}))
    """)


def test_the_launcher_passes_on_arguments_status_and_tiercel_itself():
    Path("parent.py").write_text(
        "import subprocess, sys\n"
        "print(__name__, sys.argv, sys.flags.optimize, flush=True)\n"
        "child = 'import onnxruntime; print(onnxruntime.get_build_info())'\n"
        "subprocess.run([sys.executable, '-c', child])\n"
        "sys.exit(5)"
    )
    launcher = [sys.executable, "-O", *LAUNCHER[1:]]
    printed = python("parent.py", "-m", "a b", command=launcher, code=5).stdout
    assert printed == f"__main__ ['parent.py', '-m', 'a b'] 1\nTiercel {tiercel.__version__}\n"
    assert "usage" in python(command=LAUNCHER, code=2).stderr
    assert Path(python("--library", command=LAUNCHER).stdout.strip()).is_file()


@pytest.mark.parametrize("options", ["-I", "-uE", "-s -E", "-W ignore -I", "-Xdev -E"])
def test_the_launcher_refuses_options_that_would_give_microsofts_engine(options):
    assert "-E or -I" in python(*options.split(), "-c", "", command=LAUNCHER, code=2).stderr
    python("-X", "-E", "-c", "", *options.split(), command=LAUNCHER)


def test_replacing_reaches_the_workers_of_multiprocessing():
    Path("pool.py").write_text(
        textwrap.dedent("""
        import multiprocessing
        def work():
            import onnxruntime
            onnxruntime.InferenceSession("unknown.onnx")
        if __name__ == "__main__":
            import tiercel
            tiercel.replace_onnxruntime()
            tiercel.replace_onnxruntime()
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                try:
                    pool.apply(work)
                except tiercel.UnsupportedError as error:
                    print(error)
    """)
    )
    assert "acme.Frobnicate" in python("pool.py").stdout


def test_replacing_too_late_is_an_error():
    done = python("-c", "import onnxruntime, tiercel; tiercel.replace_onnxruntime()", code=1)
    assert "must come before `import onnxruntime`" in done.stderr


def test_outputs_show_the_sizes_that_follow_from_the_inputs():
    assert tiercel.InferenceSession("pair.onnx").get_outputs()[0].shape == ["N", 2]


def test_a_config_entry_names_the_folder_of_external_data():
    Path("weights").mkdir()
    model = onnx.load("mul.onnx")
    [weights] = model.graph.initializer
    weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights), "W"))
    onnx.save(model, "weights/m.onnx", save_as_external_data=True, size_threshold=0)
    printed = on_both("""
        options = ort.SessionOptions()
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, "weights")
        session = ort.InferenceSession(open("weights/m.onnx", "rb").read(), options)
        print(session.run(None, {"X": six})[0].sum())
    """)
    assert printed == ["91.0"]


def test_magika_gives_the_same_answers():
    ours, theirs = (run_job("magika", engine, Path()) for engine in ("tiercel", "onnxruntime"))
    assert differences(ours, theirs) == []
    assert {"python", "png", "markdown"} <= set(ours.words)
