"""A compiled folder gives the bits of its model, for all that a graph can hold."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import decoders
import microsoft_models
import tiercel
from conformance import EXCLUSIONS, collect_cases
from decoders import Linked, decode, empty_pasts, make_decoder
from folders import check_folder, open_cached
from one_node import make_session
from places import SHARED, TRAINED_MODELS
from process_memory import private_bytes
from random_graphs import grow
from tiercel import backend


@pytest.mark.parametrize("name", TRAINED_MODELS)
def test_trained_model(name, tmp_path, capfd):
    source = SHARED / "models" / name
    model = source / "model.onnx"
    inputs = tiercel.InferenceSession(model).get_inputs()
    feed = {
        value.name: read_value(source / f"test_data_set_0/input_{index}.pb", value.type)
        for index, value in enumerate(inputs)
    }
    # What is made anew is lists of strings.
    assert check_folder(model, [feed], tmp_path / "compiled", capfd) < 4096


def read_value(path, declared):
    if declared.startswith("tensor"):
        return numpy_helper.to_array(onnx.load_tensor(path))
    if declared.startswith("map"):
        return numpy_helper.to_dict(onnx.MapProto.FromString(path.read_bytes()))
    return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))


@pytest.mark.parametrize("first", [0, 60, 120])
def test_random_graphs(first, tmp_path, capfd):
    for seed in range(first, first + 60):
        graph = grow(seed)
        feeds = [graph.feeds(run) for run in range(3)]
        check_folder(graph.to_model().SerializeToString(), feeds, tmp_path / "compiled", capfd)


def test_one_of_onnx_s_cases_for_each_operator(tmp_path, capfd):
    seen = set()

    def prepare(model, device, **_):
        operators = {node.op_type for node in model.graph.node}
        if operators <= seen:
            raise StopIteration
        seen.update(operators)
        tiercel.compile(model.SerializeToString(), tmp_path / "compiled")
        open_cached(tmp_path / "compiled", capfd)
        return backend.prepare(tmp_path / "compiled", device)

    cases = collect_cases(SimpleNamespace(prepare=prepare, supports_device=backend.supports_device))
    for name in sorted(cases.keys() - EXCLUSIONS.keys()):
        try:
            cases[name]()
        except StopIteration:
            pass
        except Exception as error:
            error.add_note(name)
            raise
    assert len(seen) > 190


@pytest.mark.parametrize("form", decoders.ATTENTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_linked_decoder(form, dtype, tmp_path, capfd):
    model = make_decoder(form, dtype)
    tiercel.compile(model.SerializeToString(), tmp_path / "compiled")
    cached, made = open_cached(tmp_path / "compiled", capfd)
    found, expected = (
        decode(Linked(session, empty_pasts(model, 1)), np.int64([[1, 2, 3]]), 9)
        for session in (cached, make_session(model))
    )
    assert (made, found.tobytes()) == (0, expected.tobytes())


@pytest.mark.parametrize("writer", [microsoft_models.Writer, microsoft_models.FourBitWriter])
def test_encoder_of_onnxruntime_s_operators(writer, tmp_path, capfd):
    model = microsoft_models.make_encoder(writer(np.float32)).SerializeToString()
    feeds = [microsoft_models.encoder_feeds(length) for length in (3, 8)]
    assert check_folder(model, feeds, tmp_path / "compiled", capfd) == 0


def test_opening_takes_no_private_memory_for_weights(tmp_path, capfd):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1, 2048] x) => (float[1, 4096] y) '
        "{ t = Transpose(w) y = MatMul(x, t) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(np.ones((4096, 2048), np.float32), "w"))
    tiercel.compile(model.SerializeToString(), tmp_path / "compiled")
    before = private_bytes()
    session, made = open_cached(tmp_path / "compiled", capfd)
    assert (session.run(None, {"x": np.ones((1, 2048), np.float32)})[0] == 2048).all()
    assert made == 0
    assert private_bytes() - before < 8 << 20
