"""Rotary embeddings, grouped keys and gated blocks that are written as formulas, on the GPU."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from decoder_layers import ANGLES, DECODER_RUNS, GATES, ROTATIONS, RUNS, TOKENS, make_decoder
from gpu import check_on_gpu, needs_gpu
from layers import Net

pytestmark = needs_gpu


def in_float16(model, feeds):
    for declared in model.graph.input:
        declared.type.tensor_type.elem_type = TensorProto.FLOAT16
    for weight in model.graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            halves = numpy_helper.to_array(weight).astype(np.float16)
            weight.CopyFrom(numpy_helper.from_array(halves, weight.name))
    return model, {name: value.astype(np.float16) for name, value in feeds.items()}


def kernels_of(net, outputs, sizes, is_half=False):
    model, feeds = net.model(*outputs), net.feeds(sizes)
    if is_half:
        # Float16 is rounded after each kernel on the GPU, and only at the end on the CPU.
        return check_on_gpu(*in_float16(model, feeds), atol=2e-2, variants=["fixed"])
    return check_on_gpu(model, feeds, variants=["fixed"])


@pytest.mark.parametrize("is_half", [False, True])
@pytest.mark.parametrize("rotation", ROTATIONS)
def test_a_decoder_layer(rotation, is_half):
    kernels = kernels_of(*make_decoder(ROTATIONS[rotation]), DECODER_RUNS[2], is_half)
    for name in ("cublas_matmul", "split heads", "attention"):
        assert kernels.count(name) == 1, kernels
    assert not any(name.startswith("elementwise") for name in kernels)


@pytest.mark.parametrize("shapes", [{}, {"cos": (1, 1, 5, 8)}, {"x": (1, 3, 1, 8)}])
def test_angles_that_broadcast(shapes):
    net = Net(x=("batch", 3, "length", 8), cos=ANGLES, sin=("length", 8))
    y = ROTATIONS["halves"](net, net.x, net.cos, net.sin)
    assert kernels_of(net, [y], RUNS[0] | shapes) == ["split heads"]


@pytest.mark.parametrize("is_half", [False, True])
@pytest.mark.parametrize("gate", [*GATES, "Mish", "Selu"])
def test_a_gated_block(gate, is_half):
    net = Net(x=TOKENS)
    hidden = net.dense(net.x, 24, 7)
    activated = GATES[gate](net, hidden) if gate in GATES else getattr(net, gate)(hidden)
    y = net.dense(net.x, 24, 7, bias=False) * activated
    assert kernels_of(net, [y], RUNS[0], is_half) == ["cublas_matmul", "gate"]
