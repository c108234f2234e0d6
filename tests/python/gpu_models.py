"""Small models, and the mock's streams, for the tests of the ways to use a GPU."""

import ctypes
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np

import tiercel
from gpu import GPU_ALONE, mock_count, mock_library
from one_node import with_constants

WIDTH = 256
X = np.arange(4 * WIDTH, dtype=np.float32).reshape(4, WIDTH)


def _with_weights(text):
    return with_constants(text, w=2 * np.eye(WIDTH, dtype=np.float32)).SerializeToString()


# A product that doubles its input exactly.
DOUBLE = _with_weights("g (float[n, 256] x) => (float[n, 256] y) { y = MatMul(x, w) }")
# The same, beside a determinant, for which the GPU has no kernel.
MIXED = _with_weights("""g (float[n, 256] x, float[2, 2] m) => (float[n, 256] y, float d) {
    y = MatMul(x, w)
    d = Det(m)
}""")
MIXED_FEED = {"x": X, "m": np.float32([[2, 0], [0, 3]])}


def doubling(options=None, providers=GPU_ALONE):
    return tiercel.InferenceSession(DOUBLE, options, providers)


def on_gpu(array, index=0):
    return tiercel.OrtValue.ortvalue_from_numpy(array, "cuda", index)


def bytes_crossed():
    return mock_count("UPLOADED_BYTES"), mock_count("DOWNLOADED_BYTES")


@contextmanager
def mock_stream():
    library, stream = mock_library(), ctypes.c_void_p()
    assert library.cudaSetDevice(0) == 0
    assert library.cudaStreamCreateWithFlags(ctypes.byref(stream), 1) == 0
    try:
        yield stream.value
    finally:
        library.cudaStreamDestroy(stream)


def queue_copy(target, source, stream):
    """The mock does the copy only when something waits for the stream."""
    addresses = ctypes.c_void_p(target.data_ptr()), ctypes.c_void_p(source.data_ptr())
    size, device_to_device = ctypes.c_size_t(source.tensor_size_in_bytes()), 3
    library = mock_library()
    assert library.cudaSetDevice(0) == 0
    assert library.cudaMemcpyAsync(*addresses, size, device_to_device, ctypes.c_void_p(stream)) == 0


def run_script(script, **environment):
    """Its output, in a process of its own, since the CUDA library is loaded only once."""
    command = [sys.executable, "-c", script]
    environment = os.environ | environment
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
