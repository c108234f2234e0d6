"""A decoder that generates text a token at a time, with each engine's best way to keep its cache.

All engines are fed the tokens that ONNX Runtime chose, so they do the same work even where one
would choose another. Choosing the same at every step is the same as generating the same text.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from bench.cases import BenchError, read_tolerance
from bench.check import DEFAULT_TOLERANCE, Case, Series
from bench.engines import Feed, Run, loaders, open_request, open_session, read_network

TOKENS = 256
FIRST_TOKEN = 1
PAST = "past_key_values"

# Takes the inputs other than the cache, and gives the logits. A mask of one token starts afresh.
Step = Callable[[Feed], NDArray[Any]]


@dataclass(frozen=True)
class Decoder:
    links: dict[str, str]  # From each output of the cache to its input.
    heads: int
    depth: int
    dtype: np.dtype[Any]
    has_positions: bool
    shares_cache: bool  # Whether ONNX Runtime can write the present into the past.

    def cache(self, tokens: int) -> NDArray[Any]:
        return np.zeros((1, self.heads, tokens, self.depth), self.dtype)


def describe(graph: onnx.GraphProto, folder: Path) -> Decoder:
    past = [value for value in graph.input if value.name.startswith(PAST)]
    if not past:
        raise BenchError(f"expected inputs whose names begin with {PAST}; found none")
    tensor = past[0].type.tensor_type
    heads, depth = tensor.shape.dim[1].dim_value, tensor.shape.dim[3].dim_value
    if depth == 0:
        config = json.loads((folder / "genai_config.json").read_bytes())
        depth = config["model"]["decoder"]["head_size"]
    return Decoder(
        links={value.name.replace(PAST, "present"): value.name for value in past},
        heads=heads,
        depth=depth,
        dtype=onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type),
        has_positions=any(value.name == "position_ids" for value in graph.input),
        shares_cache=any(node.op_type == "GroupQueryAttention" for node in graph.node),
    )


def count_weight_bytes(graph: onnx.GraphProto) -> int:
    """Of the constants that matrix products read."""
    transposed = {n.output[0]: n.input[0] for n in graph.node if n.op_type == "Transpose"}
    products = [node for node in graph.node if node.op_type in ("Gemm", "MatMul", "MatMulNBits")]
    read = {transposed.get(name, name) for node in products for name in node.input}
    return sum(
        math.prod(weight.dims) * onnx.helper.tensor_dtype_to_np_dtype(weight.data_type).itemsize
        for weight in graph.initializer
        if weight.name in read
    )


def with_links(session: Any, decoder: Decoder) -> Step:
    binding = session.io_binding()
    for present, past in decoder.links.items():
        binding.link(present, past)

    def step(feed: Feed) -> NDArray[Any]:
        if feed["attention_mask"].size == 1:
            for past in decoder.links.values():
                binding.bind_cpu_input(past, decoder.cache(0))
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        session.run_with_iobinding(binding)
        logits: NDArray[Any] = binding.get_output("logits").numpy()
        return logits

    return step


def with_shared_cache(session: Any, decoder: Decoder) -> Step:
    from onnxruntime import OrtValue

    binding = session.io_binding()
    logits: NDArray[Any] = np.empty((1, 1, session.get_outputs()[0].shape[-1]), decoder.dtype)
    # The binding does not keep these alive, so the step does.
    buffers = [OrtValue.ortvalue_from_numpy(decoder.cache(TOKENS)) for _ in decoder.links]
    binding.bind_ortvalue_output("logits", OrtValue.ortvalue_from_numpy(logits))
    for (present, past), buffer in zip(decoder.links.items(), buffers, strict=True):
        binding.bind_ortvalue_input(past, buffer)
        binding.bind_ortvalue_output(present, buffer)

    def step(feed: Feed, _owners: object = buffers) -> NDArray[Any]:
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        session.run_with_iobinding(binding)
        return logits

    return step


def with_cache_handed_back(session: Any, decoder: Decoder) -> Step:
    names = ["logits", *decoder.links]
    cache: list[NDArray[Any]] = []

    def step(feed: Feed) -> NDArray[Any]:
        if feed["attention_mask"].size == 1:
            cache[:] = [decoder.cache(0) for _ in decoder.links]
        past = dict(zip(decoder.links.values(), cache, strict=True))
        results: list[NDArray[Any]] = session.run(names, {**feed, **past})
        cache[:] = results[1:]
        return results[0]

    return step


def with_openvino_state(model: Path, decoder: Decoder, threads: int) -> Step:
    """It keeps a cache in place if that is a state gathered by beam, as its own exports have."""
    from openvino import opset13
    from openvino.passes import MakeStateful, Manager

    network = read_network(model)
    shapes = dict.fromkeys(decoder.links.values(), (1, decoder.heads, -1, decoder.depth))
    network.reshape({p.any_name: list(shapes.get(p.any_name, (1, -1))) for p in network.inputs})
    beams = opset13.parameter([1], np.int32)
    beams.output(0).set_names({"beam_idx"})
    for past in decoder.links.values():
        port = network.input(past)
        readers = port.get_target_inputs()
        gathered = opset13.gather(port, beams, 0)
        for reader in readers:
            reader.replace_source_output(gathered.output(0))
    network.add_parameters([beams])
    manager = Manager()
    manager.register_pass(MakeStateful({past: present for present, past in decoder.links.items()}))
    manager.run_passes(network)
    for node in network.get_ops():
        if node.get_type_name() == "ReadValue":
            node.set_arguments([opset13.constant(decoder.cache(0))])
    network.validate_nodes_and_infer_types()
    request = open_request(network, threads)
    first_beam = {"beam_idx": np.zeros(1, np.int32)}

    def step(feed: Feed) -> NDArray[Any]:
        if feed["attention_mask"].size == 1:
            request.reset_state()
        logits: NDArray[Any] = request.infer({**feed, **first_beam}, share_outputs=True)["logits"]
        return logits

    return step


def generate(step: Step, decoder: Decoder, fed: Sequence[int] | None) -> list[NDArray[Any]]:
    """The last logits, and the token chosen at each step. Without `fed`, it feeds its choices."""
    mask = np.ones((1, TOKENS), np.int64)
    chosen = [FIRST_TOKEN]
    for at in range(TOKENS):
        token = (chosen if fed is None else fed)[at]
        feed = {"input_ids": np.array([[token]]), "attention_mask": mask[:, : at + 1]}
        if decoder.has_positions:
            feed["position_ids"] = np.array([[at]])
        logits = step(feed)
        chosen.append(int(logits.argmax()))
    return [logits.copy(), np.array(chosen)]


def session_step(engine: str, model: Path, decoder: Decoder, threads: int) -> Step:
    session = open_session(engine, model, threads)
    if engine == "tiercel":
        return with_links(session, decoder)
    return (with_shared_cache if decoder.shares_cache else with_cache_handed_back)(session, decoder)


@dataclass(frozen=True)
class Loaders:
    decoder: Decoder
    outputs: int  # How many of the results are checked.

    def for_session(self, engine: str, model: Path, feed: Feed, threads: int) -> Run:
        return self._run(session_step(engine, model, self.decoder, threads), feed)

    def for_openvino(self, model: Path, feed: Feed, threads: int) -> Run:
        return self._run(with_openvino_state(model, self.decoder, threads), feed)

    def _run(self, step: Step, feed: Feed) -> Run:
        return lambda: generate(step, self.decoder, feed["tokens"].tolist())[: self.outputs]


def read_case(folder: Path) -> Case:
    model = folder / "model.onnx"
    graph = onnx.load(model, load_external_data=False).graph
    decoder = describe(graph, folder)
    logits, tokens = generate(session_step("onnxruntime", model, decoder, 1), decoder, None)
    tolerance = read_tolerance(folder)
    expected = {"last logits": logits}
    # A model that needs a wider tolerance may choose another of two tokens that nearly tie.
    if tolerance <= DEFAULT_TOLERANCE:
        expected["tokens"] = tokens
    ways = Loaders(decoder, len(expected))
    read = count_weight_bytes(graph) + len(decoder.links) * decoder.cache(TOKENS // 2).nbytes
    series = Series(loaders(ways.for_session, ways.for_openvino), TOKENS, read)
    return Case(model, {"tokens": tokens}, expected, tolerance, series)
