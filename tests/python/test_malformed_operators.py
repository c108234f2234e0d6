"""Nodes with absurd sizes, ranks and attributes get a quick answer or a quick error."""

import time

import numpy as np
import pytest
from onnx import TensorProto, helper

import tiercel
from one_node import (
    check,
    check_error,
    check_model_error,
    make_feeds,
    make_node_model,
    make_session,
    parse_model,
    run,
)


def empty(*shape):
    return np.empty(shape, np.float32)


def test_negative_size_beside_a_symbol():
    check_model_error(
        """g (int64[N, 1] i, float[2, 2] x) => (y) {
            sizes = Constant<value_ints = [1, -100000000]>()
            tuples = Expand(i, sizes)
            y = GatherND(x, tuples)
        }""",
        {"i": np.zeros((1, 1), np.int64), "x": np.ones((2, 2), np.float32)},
        "negative size",
    )


def test_input_of_too_many_axes():
    model = parse_model("g () => (y) { y = ReduceSum<keepdims = 0>(x) }")
    model.graph.initializer.append(helper.make_tensor("x", TensorProto.FLOAT, [1] * 65, [1.0]))
    with pytest.raises(tiercel.Error, match="at most 64"):
        make_session(model)


def test_permutation_of_too_many_axes():
    x = np.ones(2, np.float32)
    check_error("Transpose", [x], "at most 64 axes", perm=[0] * 65, variants=["unranked"])


def test_optionals_nested_too_deep():
    nodes = " ".join(f"v{depth + 1} = Optional(v{depth})" for depth in range(65))
    model = parse_model(f"g (float[1] v0) => (y) {{ {nodes} y = OptionalHasElement(v65) }}")
    with pytest.raises(tiercel.Error, match="nested more than 32 deep"):
        make_session(model)


def test_max_pool_with_indices_over_long_axes_before_an_empty_one():
    shape = (1, 1, 1, 1, 1)
    check(
        "MaxPool",
        [empty(1, 1, 2**24, 2**24, 0)],
        [np.full(shape, -np.inf, np.float32), np.zeros(shape, np.int64)],
        kernel_shape=[2**24, 2**24, 1],
        pads=[0, 0, 1, 0, 0, 0],
    )


def test_split_of_an_empty_tensor_into_a_sequence():
    check("SplitToSequence", [empty(3, 0)], [[empty(1, 0)] * 3])
    check_error("SplitToSequence", [empty(2**40, 0)], "into more than 1048576 parts")


def test_pads_at_the_ends_of_int64():
    inputs = [np.ones(5, np.float32), np.array([-(2**63), 2**63 - 1])]
    check("Pad", inputs, [np.zeros(4, np.float32)], variants=["fixed", "weights", "constant"])


def test_local_response_size_is_checked_while_loading():
    with pytest.raises(tiercel.Error, match="positive size"):
        make_session(make_node_model("LRN", [np.ones((1, 3, 2), np.float32)], size=-1))


def test_labels_that_would_share_a_bucket():
    count = 200_000
    buckets = 202_409  # What libstdc++ reserves for so many.
    inputs = [np.array([7 * buckets, 1])]
    model = make_node_model(
        "LabelEncoder",
        inputs,
        domain="ai.onnx.ml",
        keys_int64s=list(range(0, count * buckets, buckets)),
        values_int64s=list(range(count)),
    )
    start = time.process_time()
    assert run(model, make_feeds(inputs))[0].tolist() == [7, -1]
    assert time.process_time() - start < 10
