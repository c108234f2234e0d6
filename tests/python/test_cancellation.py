"""Runs on other threads, and the ways in which a run ends early."""

import signal
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiercel
from bound_models import (
    COUNTING,
    FOREVER,
    THRICE,
    TWO_OUTPUTS,
    Pool,
    load,
    model_bytes,
    rows,
    start_script,
)

ENDLESS_SCRIPT = """
    import sys, threading, time
    import numpy as np
    import tiercel

    session = tiercel.InferenceSession(sys.argv[1])
    feed = {"turns": np.array(2**62), "x": np.zeros(1, np.float32)}
    binding = session.io_binding()
    for name, value in feed.items():
        binding.bind_cpu_input(name, value)
"""


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "counting.onnx"
    path.write_bytes(model_bytes(COUNTING))
    return path


def finish(process):
    try:
        output, errors = process.communicate(timeout=60)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, "")
    return output


def test_a_bound_run_on_another_thread_owns_its_binding_until_it_is_cancelled():
    session = load(COUNTING)
    binding = session.io_binding()
    for name, value in FOREVER.items():
        binding.bind_cpu_input(name, value)
    options = tiercel.RunOptions()
    future = session.run_with_iobinding_async(binding, options)
    try:
        for call in (binding.clear_binding_inputs, lambda: session.run_with_iobinding(binding)):
            with pytest.raises(tiercel.InvalidArgumentError, match="in use"):
                call()
        assert session.run(None, THRICE)[0] == [3]
        assert not future.done()
    finally:
        options.terminate = True
    with pytest.raises(tiercel.CancelledError):
        future.result(timeout=60)
    options.terminate = False
    binding.bind_cpu_input("turns", 4)
    assert session.run_with_iobinding_async(binding, options).result(timeout=60) is None
    assert binding.get_output("y").numpy() == [4]


def test_many_futures_keep_their_session_and_inputs_alive():
    session = load(TWO_OUTPUTS)
    futures = [session.run_async(["y"], {"x": rows(count)}) for count in range(50)]
    del session
    for count, future in enumerate(futures):
        assert_array_equal(future.result(timeout=60)[0], 2 * rows(count))


def test_a_failing_callback_is_reported(capsys):
    future = load(TWO_OUTPUTS).run_async(["y"], {"x": rows(1)}, lambda *_: 1 / 0)
    assert_array_equal(future.result(timeout=60)[0], [[2, 4]])
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_another_thread_may_allocate_and_free():
    session = load(TWO_OUTPUTS)
    pool = Pool()
    binding = session.io_binding()
    binding.bind_output("y", allocator=pool)
    for count in range(1, 4):
        binding.bind_cpu_input("x", rows(count))
        session.run_with_iobinding_async(binding).result(timeout=60)
    assert (pool.calls, len(pool.in_use)) == (3, 1)
    assert_array_equal(np.asarray(binding.get_output("y")), 2 * rows(3))


@pytest.mark.parametrize("call", ["run(None, feed)", "run_with_iobinding(binding)"])
def test_ctrl_c_stops_an_endless_loop(model, call):
    script = f"""
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        print("running", flush=True)
        session.{call}
    except KeyboardInterrupt:
        binding.bind_cpu_input("turns", 2)
        session.run_with_iobinding(binding)
        print(binding.get_output("y").numpy())
    """
    process = start_script(ENDLESS_SCRIPT + script, model)
    assert process.stdout.readline() == "running\n"
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert finish(process) == "[2.]\n"


def test_a_handler_that_raises_nothing_lets_the_run_go_on(model):
    script = """
    import signal
    options = tiercel.RunOptions()
    calls = []
    def handle(*_):
        calls.append(1)
        options.terminate = len(calls) >= 3
    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
    try:
        session.run(None, feed, options)
    except tiercel.CancelledError:
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(calls) >= 3)
    """
    assert finish(start_script(ENDLESS_SCRIPT + script, model)) == "True\n"


def test_the_program_may_end_while_daemon_threads_run(model):
    script = """
    class Heap:
        allocate = bytearray
        def free(self, buffer): pass

    def work(turns):
        own = session.io_binding()
        own.bind_cpu_input("turns", turns)
        own.bind_cpu_input("x", [0])
        while True:
            own.bind_output("y", allocator=Heap())
            session.run_with_iobinding(own)

    for turns in (1, 1000, 2**62):
        threading.Thread(target=work, args=[turns], daemon=True).start()
    kept = tiercel.OrtValue.ortvalue_from_shape_and_type([4], np.float32, allocator=Heap())
    time.sleep(0.1)
    print("done")
    """
    assert finish(start_script(ENDLESS_SCRIPT + script, model)) == "done\n"
