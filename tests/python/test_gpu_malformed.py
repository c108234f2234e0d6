"""Bad indices, and sizes at the extremes, must end on the GPU as they do on the CPU."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

import tiercel
from gpu import CPU, GPU_ALONE, check_op_on_gpu, gpu_kernels, needs_gpu, run_thrice
from one_node import assert_same, make_session, parse_model

pytestmark = needs_gpu

HUGE = 2**40
LOWEST = -(2**63)
# Too many for the table to be dequantised while the model loads.
ROWS = 2**15


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize("index", [ROWS, -ROWS - 1, LOWEST])
def test_gather_from_a_quantised_table_reports_a_bad_index(index):
    model = parse_model("""g (int64[2] indices) => (float[2, 32] y) {
        table = DequantizeLinear<axis = 1, block_size = 16>(numbers, scales)
        y = Gather(table, indices)
    }""")
    numbers = (np.arange(ROWS * 32).reshape(ROWS, 32) % 7).astype(ml_dtypes.int4)
    for name, array in {"numbers": numbers, "scales": ones(ROWS, 2)}.items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    gpu = make_session(model, providers=GPU_ALONE)
    assert gpu_kernels(gpu) == ["block_gather"]
    for session in (make_session(model, providers=CPU), gpu):
        with pytest.raises(tiercel.Error, match=f"expected an index .* found {index}"):
            session.run(None, {"indices": np.array([1, index])})
    rows = run_thrice(gpu, {"indices": np.array([3, -ROWS])})
    assert_same(rows, [numbers[[3, 0]].astype(np.float32)])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("GlobalAveragePool", [ones(1, 2, 0, HUGE)], {}),
        ("GridSample", [ones(1, 1, 0, HUGE), ones(1, 2, 2, 2)], {"padding_mode": "reflection"}),
        ("LayerNormalization", [ones(2, 0, HUGE), ones(1)], {"axis": 1, "output_count": 3}),
        ("Pad", [ones(0, HUGE), np.array([1, 0, 1, 3 - HUGE])], {}),
    ],
)
def test_an_empty_input_may_have_a_huge_axis(op, inputs, attributes):
    check_op_on_gpu(op, inputs, **attributes)
