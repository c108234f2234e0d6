"""What Tiercel does to the process that it runs in. Each program runs in a fresh one."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, signal, threading, time
import numpy as np, tiercel
from onnx import parser

MODEL = parser.parse_model('''<ir_version: 8, opset_import: ["": 17]>
    g (float[256, 256] x) => (float[256, 256] y) { y = MatMul(x, x) }''').SerializeToString()
FEED = {"x": np.ones((256, 256), np.float32)}

def open_session(threads=0):
    return tiercel.InferenceSession(MODEL, tiercel.SessionOptions(intra_op_num_threads=threads))

def works(session):
    return (session.run(None, FEED)[0] == 256).all()

def threads():
    return len(os.listdir("/proc/self/task"))
"""


def run(program):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    settings = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_sessions_share_their_threads_unless_they_name_a_number():
    run("""
        first = open_session()
        with_one = threads()
        others = [open_session() for _ in range(5)]
        del first
        assert all(map(works, others)) and threads() == with_one
        own = open_session(3)
        assert threads() == with_one + 2
    """)


def test_idle_sessions_use_no_processor_time():
    run("""
        session = open_session(4)
        assert works(session)
        time.sleep(0.2)
        before = time.process_time()
        time.sleep(0.5)
        assert time.process_time() - before < 0.02
    """)


def test_sessions_work_in_the_child_of_a_fork_even_while_another_runs():
    run("""
        shared, own, unused, busy = open_session(), open_session(3), open_session(2), open_session()
        assert works(shared) and own.run_async(None, FEED).result()
        is_done = False
        def keep_busy():
            while not is_done:
                assert works(busy)
        neighbour = threading.Thread(target=keep_busy)
        neighbour.start()
        statuses = []
        for _ in range(20):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                is_right = works(own) and threads() == 3 and works(shared) and works(open_session())
                is_right = is_right and own.run_async(None, FEED).result()[0][0, 0] == 256
                del shared, own, unused
                os._exit(0 if is_right else 1)
            statuses.append(os.waitpid(child, 0)[1])
        is_done = True
        neighbour.join()
        assert statuses == [0] * 20 and works(own)
    """)


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="it holds freed memory")
@pytest.mark.parametrize("megabytes", [16, 256])
def test_trimming_gives_working_memory_back_to_the_system(megabytes):
    run(f"""
        from process_memory import private_bytes
        session = tiercel.InferenceSession(parser.parse_model(
            '''<ir_version: 8, opset_import: ["": 17]> g (float[1] x, int64[1] n) => (float[] y)
            {{ wide = Expand(x, n)  y = ReduceMax(wide) }}''').SerializeToString())
        size = {megabytes} << 20
        for _ in range(3):
            assert session.run(None, {{"x": np.float32([2]), "n": [size // 4]}})[0] == 2
            before = private_bytes()
            session.trim()
            assert before - private_bytes() > 0.9 * size
    """)
