"""Writing compiled folders, and opening them whatever has happened to them."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import command
import tiercel
from command import BAD_ARGUMENT, BAD_FILE, UNSUPPORTED, assert_refused, report
from folders import assert_same_bits, open_cached
from gpu import GPU, needs_gpu
from places import ROOT

pytestmark = pytest.mark.usefixtures("scratch_folder")

FORMAT_1 = ROOT / "tests/data/format_1"
FOLDER = Path("compiled")
PROGRAM, WEIGHTS = FOLDER / "tiercel.cache/program", FOLDER / "tiercel.cache/weights"
X = np.random.default_rng(0).standard_normal((3, 64), np.float32)


def write_model(path="source.onnx", seed=1, columns=96, **saving):
    model = command.parse("(float[N, 64] x) => (float[N, ?] y) { p = MatMul(x, w) y = Add(p, b) }")
    random = np.random.default_rng(seed)
    for name, shape in {"w": (64, columns), "b": (columns,)}.items():
        weights = random.standard_normal(shape, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(model, path, **saving)
    return path


def run(path):
    return tiercel.InferenceSession(path).run(None, {"x": X})


def contents(folder=FOLDER):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_recovers(capfd, words, source="source.onnx"):
    capfd.readouterr()
    assert_same_bits(run(FOLDER), run(source))
    [warning] = capfd.readouterr().err.splitlines()
    assert "warning: model 'compiled' is compiled anew" in warning
    assert words in warning


def flip(path, position):
    """Keeps the time stamp, as a failing disk would."""
    status = path.stat()
    damaged = bytearray(path.read_bytes())
    damaged[position] ^= 0x40
    path.write_bytes(damaged)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_every_subcommand_takes_the_folder():
    written = report("compile", write_model(), "-o", "a/b/", "--shape", "x=3x64")
    assert written == {"folder": "a/b/"}
    assert report("inspect", "a/b")["inputs"][0]["shape"] == [3, 64]
    done = command.tiercel("run", "a/b/", command.write_array("x.npy", X), "-o", "y.npy")
    assert done.stderr == ""
    assert_same_bits([np.load("y.npy")], run("source.onnx"))
    for subcommand in (["bench", "--runs", "1"], ["profile", "--runs", "1"], ["diff"]):
        assert command.tiercel(*subcommand, "a/b").stderr == ""
    Path("a/b/test_data_set_0").mkdir()
    for name, array in (("input", X), ("output", np.load("y.npy"))):
        onnx.save_tensor(numpy_helper.from_array(array), f"a/b/test_data_set_0/{name}_0.pb")
    assert "from its cache" in command.tiercel("test", "a/b", "--verbose").stderr


def test_fixed_shapes_are_in_the_metadata_but_do_not_rest_on_it(capfd):
    tiercel.compile(write_model(), FOLDER, shapes={"x": X.shape})
    assert json.loads((FOLDER / "compiled.meta").read_text()) == {
        "Requirements": {"TargetDeviceType": "cpu"},
        "Model": {
            "Inputs": [{"name": "x", "dtype": "float32", "shape": [3, 64]}],
            "Outputs": [{"name": "y", "dtype": "float32", "shape": [3, 96]}],
        },
    }
    tiercel.compile(FOLDER, FOLDER)
    for change in (lambda path: path.write_text("{}"), Path.unlink):
        change(FOLDER / "compiled.meta")
        session, _ = open_cached(FOLDER, capfd)
        assert_same_bits(session.run(None, {"x": X}), run("source.onnx"))
        with pytest.raises(
            tiercel.InvalidArgumentError, match=r"\[3, 64\], found float32\[2, 64\]"
        ):
            session.run(None, {"x": X[:2]})


def test_the_folder_holds_external_data_and_works_when_copied_and_read_only(capfd):
    Path("source/data").mkdir(parents=True)
    source = write_model("source/net.onnx", save_as_external_data=True, location="data/w.bin")
    expected = run(source)
    tiercel.compile(source, "first")
    shutil.rmtree("source")
    shutil.copytree("first", FOLDER, copy_function=shutil.copy)
    subprocess.run(["chmod", "-R", "a-w", FOLDER], check=True)
    before = contents()
    session, made = open_cached(FOLDER, capfd)
    assert made == 0
    assert_same_bits(session.run(None, {"x": X}), expected)
    assert session.run(["p"], {"x": X})[0].shape == (3, 96)
    assert contents() == before
    subprocess.run(["chmod", "-R", "u+w", FOLDER], check=True)


@pytest.mark.parametrize("path", [PROGRAM, WEIGHTS])
def test_a_cache_that_is_cut_short_damaged_or_gone_is_done_without(path, capfd):
    tiercel.compile(write_model(), FOLDER)
    whole = path.read_bytes()
    for size in (0, 5, 8, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert_recovers(capfd, path.name)
    for position in range(0, len(whole), len(whole) // 23):
        path.write_bytes(whole)
        flip(path, position)
        assert_recovers(capfd, path.name)
    path.unlink()
    assert_recovers(capfd, "No such file")


def test_no_run_starts_before_the_weights_are_checked(capfd):
    tiercel.compile(write_model(columns=20_000), FOLDER)
    expected = run("source.onnx")
    flip(WEIGHTS, 3_000_000)
    session = tiercel.InferenceSession(FOLDER)
    assert capfd.readouterr().err == ""
    with ThreadPoolExecutor(4) as threads:
        for results in threads.map(lambda _: session.run(None, {"x": X}), range(4)):
            assert_same_bits(results, expected)
    assert capfd.readouterr().err.count("has changed since it was compiled") == 1


def test_a_cache_for_another_instruction_set_is_done_without(capfd):
    command.tiercel("compile", write_model(), "-o", FOLDER, "--isa", "portable")
    assert_recovers(capfd, "it is for the instruction set portable, and this Session uses")


@pytest.mark.parametrize("columns", [96, 97])
def test_a_model_that_was_swapped_in_is_the_one_that_runs(columns, capfd):
    tiercel.compile(write_model(), FOLDER)
    swapped = write_model(FOLDER / "model.onnx", seed=2, columns=columns)
    assert_recovers(capfd, "'model.onnx'", source=swapped)


def test_a_folder_of_format_1_opens(capfd):
    session = tiercel.InferenceSession(FORMAT_1)
    assert session.get_inputs()[0].shape == [1, 2]
    assert session.run(None, {"x": np.float32([[1, 2]])})[0].tolist() == [[9, 12, 15]]
    assert "it is from Tiercel 0.1.0+" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"format": 2}, UNSUPPORTED, "expected format 1, found 2"),
        ({"format": "1"}, BAD_FILE, "tiercel.format"),
        ({"device": "tpu"}, BAD_FILE, "found 'tpu'"),
        ({"input_shapes": []}, BAD_FILE, "expected 0 inputs, found 1"),
        ({"input_shapes": [[1, 2, 3]]}, BAD_FILE, "found float32[1, 2, 3]"),
        ({"data_files": 5}, BAD_FILE, "is damaged"),
    ],
)
def test_a_format_file_that_makes_no_sense_is_refused(change, code, words):
    tiercel.compile(write_model(), FOLDER)
    file = FOLDER / "tiercel.format"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    assert_refused("inspect", FOLDER, code=code, words=[words])


def test_a_folder_for_another_device_is_refused():
    command.tiercel("compile", write_model(), "-o", FOLDER, "--device", "cuda")
    command.tiercel("compile", FOLDER, "-o", FOLDER)
    assert '"gpu"' in (FOLDER / "compiled.meta").read_text()
    assert_refused("bench", FOLDER, code=BAD_ARGUMENT, words=["for 'cuda'", "for 'cpu'"])


@needs_gpu
def test_a_gpu_runs_its_own_folders_and_no_others():
    tiercel.compile(write_model(), "cpu")
    tiercel.compile("source.onnx", "cuda", device="cuda")
    sessions = (tiercel.InferenceSession(path, providers=GPU) for path in ("cuda", "source.onnx"))
    assert_same_bits(*(session.run(None, {"x": X}) for session in sessions))
    with pytest.raises(tiercel.InvalidArgumentError, match=r"for 'cpu', but .* for 'cuda:0'"):
        tiercel.InferenceSession("cpu", providers=GPU)


def test_replacing_keeps_what_the_user_added_and_what_is_open():
    tiercel.compile(write_model(save_as_external_data=True, location="old.bin"), FOLDER)
    expected = run("source.onnx")
    (FOLDER / "notes").mkdir()
    (FOLDER / "notes/labels.txt").write_text("cat")
    Path("link").symlink_to(FOLDER)
    still_open = tiercel.InferenceSession(FOLDER)
    tiercel.compile(write_model("new.onnx", seed=2), "link")
    assert (FOLDER / "notes/labels.txt").read_text() == "cat"
    assert not (FOLDER / "old.bin").exists()
    assert_same_bits(run(FOLDER), run("new.onnx"))
    assert_same_bits(still_open.run(None, {"x": X}), expected)


def test_an_open_session_keeps_the_external_data_that_it_was_opened_with():
    external = {"save_as_external_data": True, "location": "w.bin"}
    tiercel.compile(write_model(**external), FOLDER)
    expected, session = run("source.onnx"), tiercel.InferenceSession(FOLDER)
    Path("w.bin").unlink()
    tiercel.compile(write_model(seed=2, **external), FOLDER)
    np.testing.assert_allclose(session.run(["y", "p"], {"x": X})[0], expected[0], atol=1e-4)


def test_compiling_again_mends_a_folder_but_overwrites_no_added_file(monkeypatch):
    source = write_model(save_as_external_data=True, location="w.bin")
    tiercel.compile(source, FOLDER)
    (FOLDER / "tiercel.format").write_text("{")
    tiercel.compile(source, FOLDER)
    assert_same_bits(run(FOLDER), run(source))
    tiercel.compile(write_model("plain.onnx"), FOLDER)
    (FOLDER / "w.bin").write_text("mine")
    assert_refused("compile", source, "-o", FOLDER, code=BAD_ARGUMENT, words=["compiled/w.bin"])
    monkeypatch.chdir(FOLDER)
    assert_refused("compile", ".", "-o", ".", code=BAD_ARGUMENT, words=["current folder"])
    assert Path("w.bin").read_text() == "mine"


def test_nothing_else_is_overwritten_and_a_failure_leaves_no_trace():
    write_model()
    command.write_model("(float[1] x) => (float[1] y) { y = acme.Foo(x) }", "odd.onnx")
    before = contents(".")
    for target, words in ((".", "one with other files"), ("odd.onnx", "a file"), ("", "empty")):
        assert_refused("compile", "source.onnx", "-o", target, code=BAD_ARGUMENT, words=[words])
    assert_refused("compile", "odd.onnx", "-o", FOLDER, code=UNSUPPORTED, words=["acme.Foo"])
    assert_refused(
        "compile", "source.onnx", "-o", "odd.onnx/a", code=BAD_FILE, words=["odd.onnx/a"]
    )
    for shapes in ({"z": [1]}, {"x": [1, 2]}, {"x": [-1, 64]}, {"x": "1x64"}, [1, 64]):
        with pytest.raises(tiercel.InvalidArgumentError, match="expected"):
            tiercel.compile("source.onnx", FOLDER, shapes=shapes)
    assert contents(".") == before
    assert len(list(Path().iterdir())) == len(before)


def start_compiling(source, **options):
    words = [os.environ["TIERCEL_COMMAND"], "compile", source, "-o", FOLDER]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options)


def test_a_kill_at_any_moment_leaves_the_old_folder_or_the_new(capfd):
    sources = [write_model(f"{seed}.onnx", seed, columns=20_000) for seed in (0, 1)]
    answers = [run(source)[0].tobytes() for source in sources]
    begun = time.perf_counter()
    start_compiling(sources[0]).communicate()
    duration = time.perf_counter() - begun
    for attempt, delay in enumerate(np.linspace(0, 1.2 * duration, 25)):
        with start_compiling(sources[attempt % 2]) as process:
            time.sleep(delay)
            process.kill()
        session, _ = open_cached(FOLDER, capfd)
        [result] = session.run(None, {"x": X})
        source = sources[answers.index(result.tobytes())]
        assert (FOLDER / "model.onnx").read_bytes() == Path(source).read_bytes()
    start_compiling(sources[0]).communicate()
    assert not list(Path().glob(".tiercel-partial-*"))


@pytest.mark.parametrize("spare_bytes", [-1000, 100])
def test_a_full_disk_leaves_the_old_folder(spare_bytes):
    tiercel.compile(write_model(), FOLDER)
    limit = Path(write_model("new.onnx", seed=2)).stat().st_size + spare_bytes
    before = contents(".")

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    process = start_compiling("new.onnx", preexec_fn=limit_files, restore_signals=False)
    assert b"folder 'compiled': cannot write" in process.communicate()[1]
    assert process.returncode == BAD_FILE
    assert contents(".") == before
