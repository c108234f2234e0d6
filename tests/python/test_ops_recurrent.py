"""RNN, GRU and LSTM, beyond what ONNX's backend cases cover."""

import ml_dtypes
import numpy as np
import pytest

from instruction_sets import check_against_portable
from one_node import check, check_error, make_feeds, make_node_model, run, run_onnxruntime
from recurrent_nodes import GATES, make_inputs, options

FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
CELLS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]


def peer(op, inputs, **node):
    return run_onnxruntime(make_node_model(op, inputs, **node), make_feeds(inputs))


@pytest.mark.parametrize("lengths", [None, [2, 0, 4], [1, 2, 1]])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("op", "attributes"), CELLS)
def test_directions_lengths_and_layouts(op, attributes, direction, lengths):
    inputs = make_inputs(op, directions=1 + (direction == "bidirectional"), lengths=lengths)
    node = options(op, direction=direction, **attributes)
    y, *states = peer(op, inputs, **node)
    check(op, inputs, [y, *states], **node)
    swapped = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    check(op, swapped, expected, layout=1, **node)


@pytest.mark.parametrize(
    ("name", "parameters", "formula"),
    [
        ("Relu", {}, lambda x: np.maximum(x, 0)),
        ("sigmoid", {}, lambda x: 1 / (1 + np.exp(-x))),
        ("Affine", {}, lambda x: x),
        ("Affine", {"alpha": [0.5], "beta": [2.0]}, lambda x: x / 2 + 2),
        ("LeakyRelu", {}, lambda x: np.maximum(x, x / 100)),
        ("LeakyRelu", {"alpha": [0.5]}, lambda x: np.maximum(x, x / 2)),
        ("ThresholdedRelu", {}, lambda x: x * (x >= 1)),
        ("ScaledTanh", {"alpha": [2.0], "beta": [0.5]}, lambda x: 2 * np.tanh(x / 2)),
        ("HardSigmoid", {}, lambda x: np.clip(x / 5 + 0.5, 0, 1)),
        ("Elu", {"alpha": [2.0]}, lambda x: np.where(x < 0, 2 * np.expm1(x), x)),
        ("Softsign", {}, lambda x: x / (1 + abs(x))),
        ("Softplus", {}, lambda x: np.logaddexp(x, 0)),
    ],
)
def test_each_activation(name, parameters, formula):
    x = np.float32([-80, -2, -0.5, 0, 0.5, 1, 3, 80]).reshape(1, 8, 1)
    one = np.ones((1, 1, 1), np.float32)
    attributes = {f"activation_{key}": value for key, value in parameters.items()}
    check("RNN", [x, one, one], [formula(x)[None]], activations=[name], **attributes)


@pytest.mark.parametrize(("op", "attributes"), [*CELLS, ("LSTM", {"input_forget": 1})])
def test_clip_and_parameters_in_the_order_of_use(op, attributes):
    names = ["HardSigmoid", "Softsign", "ScaledTanh", "Sigmoid", "LeakyRelu", "Elu"]
    count = FUNCTIONS[op]
    node = options(
        op,
        direction="bidirectional",
        clip=0.8,
        activations=names[:count] + names[3 : 3 + count],
        activation_alpha=[0.3, 0.7, 0.2, 0.9],
        activation_beta=[0.4, 1.5],
        **attributes,
    )
    check(op, make_inputs(op, directions=2), "onnxruntime", **node)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16])
def test_other_types(op, dtype):
    inputs = [x if x is None else x.astype(dtype) for x in make_inputs(op)]
    node = options(op, opset=22)
    if dtype == np.float64:
        # The reference evaluator lacks the last output of LSTM.
        check(op, inputs, "reference", **node | {"output_count": 2})
    else:
        wide = [x if x is None else x.astype(np.float32) for x in inputs]
        check(op, inputs, [y.astype(dtype) for y in peer(op, wide, **node)], **node)


@pytest.mark.parametrize("op", GATES)
def test_first_opset_and_absent_inputs_and_outputs(op):
    inputs = make_inputs(op)[:3]
    y, last, *_ = peer(op, inputs, **options(op))
    check(op, inputs, [y], opset=1, output_sequence=1)
    model = make_node_model(op, inputs, 2)
    model.graph.node[0].output[0] = ""
    del model.graph.output[0]
    np.testing.assert_allclose(run(model, make_feeds(inputs))[0], last, atol=1e-5)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("sizes", [(0, 2, 3, 4), (2, 0, 3, 4), (2, 2, 3, 0)])
def test_empty_results(op, sizes):
    steps, batch, _, hidden = sizes
    shapes = [(steps, 1, batch, hidden), (1, batch, hidden)]
    check(op, make_inputs(op, sizes), [np.zeros(shape, np.float32) for shape in shapes])


@pytest.mark.parametrize("op", GATES)
def test_inputs_of_no_width_add_nothing(op):
    x, w, *rest = make_inputs(op)
    check(op, [x[..., :0], w[..., :0], *rest], peer(op, [x * 0, w, *rest], **options(op)))


@pytest.mark.parametrize(("op", "attributes"), CELLS)
@pytest.mark.parametrize("sizes", [(3, 1, 1, 1), (9, 13, 7, 37), (2, 5, 19, 150)])
def test_fast_kernels_match_portable_ones(op, attributes, sizes):
    lengths = np.arange(sizes[1])[::-1] % sizes[0] + 1
    inputs = make_inputs(op, sizes, 2, lengths)
    node = options(op, sizes[3], direction="bidirectional", **attributes)
    check_against_portable(make_node_model(op, inputs, **node), make_feeds(inputs))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"direction": "sideways"}, "direction"),
        ({"direction": "bidirectional"}, "shape"),
        ({"layout": 2}, "layout 0 or 1"),
        ({"hidden_size": 5}, "shape"),
        ({"hidden_size": -1}, "hidden_size"),
        ({"hidden_size": 2**62}, "64 bits"),
        ({"clip": -1.0}, "positive clip"),
        ({"activations": ["Tanh"]}, "expected 3 activations, found 1"),
        ({"activations": ["Tanh", "Tanh", "Gelu"]}, "found 'Gelu'"),
    ],
)
def test_bad_attributes(attributes, message):
    check_error("LSTM", make_inputs("LSTM"), message, **attributes)


@pytest.mark.parametrize("index", range(8))
def test_bad_shapes(index):
    inputs = make_inputs("LSTM", lengths=[1, 2, 3])
    inputs[index] = inputs[index][..., 1:]
    check_error("LSTM", inputs, "to have the shape", hidden_size=6)


@pytest.mark.parametrize("length", [-1, 5])
def test_bad_lengths(length):
    check_error("GRU", make_inputs("GRU", lengths=[1, length, 1]), f"0 to 4, found {length}")
