"""Runs a small model in every way that takes another path through the engine, and checks each.

    check("Add", [x, y], [x + y])
    check("TopK", [x, k], "onnxruntime", output_count=2, opset=11, largest=0)
    check("Clip", [x, None, high], "reference")
    check_error("Add", [x, wrong], "cannot be broadcast")
    check_model("g (float[2] x) => (float[2] y) { y = Neg(x) }", {"x": x}, [-x], opset=13)

A value is an array or a NumPy scalar (a tensor), a list (a sequence), a dict (a map) or None (an
absent input or optional). Strings are arrays of dtype object or U. Each session runs twice and
must repeat itself, so test a random operator through `run` or `make_session`.
"""

import os
import re
from functools import partial

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

import tiercel

NEWEST_OPSETS = {
    "": onnx.defs.onnx_opset_version(),
    "ai.onnx.ml": onnx.defs.onnx_ml_opset_version(),
}

# How the inputs reach the model. Their shapes are declared as numbers, as names, or not at all;
# or they are initializers: all but the first, as weights are, or all, which folds the graph.
VARIANTS = ("fixed", "free", "unranked", "weights", "constant")

# (rtol, atol), unless a test gives its own. Every other type must match exactly.
TOLERANCES = {
    "float64": (1e-9, 1e-12),
    "complex128": (1e-9, 1e-12),
    "float32": (1e-4, 1e-5),
    "complex64": (1e-4, 1e-5),
    "float16": (2e-3, 1e-3),
    "bfloat16": (1.6e-2, 8e-3),
}


def check(op, inputs, expected, /, *, rtol=None, atol=None, variants=VARIANTS, **node):
    """Checks one node. `node` holds its attributes and the options of `make_node_model`.

    `expected` is a list with a value for each output, one array, "onnxruntime" or "reference".
    """
    if isinstance(expected, list | tuple):
        node.setdefault("output_count", len(expected))
    model = make_node_model(op, inputs, **node)
    check_model(model, make_feeds(inputs), expected, rtol=rtol, atol=atol, variants=variants)


def check_model(model, feeds, expected, *, rtol=None, atol=None, variants=VARIANTS, opset=None):
    """As `check`, for a ModelProto or for text that `parse_model` takes."""
    model = parse_model(model, opset) if isinstance(model, str) else model
    if isinstance(expected, str):
        expected = {"onnxruntime": run_onnxruntime, "reference": run_reference}[expected](
            model, feeds
        )
    elif not isinstance(expected, list | tuple):
        expected = [expected]
    for label, attempt in _attempts(model, feeds, variants):
        try:
            assert_same(attempt(), list(expected), rtol, atol)
        except (AssertionError, tiercel.Error) as error:
            error.add_note(f"with {label}")
            raise


def check_error(op, inputs, match, /, *, error=tiercel.Error, variants=VARIANTS, **node):
    """Checks that loading or running one node raises `error`, with `match` (a regex) in it."""
    model = make_node_model(op, inputs, **node)
    check_model_error(model, make_feeds(inputs), match, error=error, variants=variants)


def check_model_error(model, feeds, match, *, error=tiercel.Error, variants=VARIANTS, opset=None):
    """As `check_error`, for a ModelProto or for text that `parse_model` takes."""
    model = parse_model(model, opset) if isinstance(model, str) else model
    for label, attempt in _attempts(model, feeds, variants):
        try:
            with pytest.raises(error, match=match):
                attempt()
        except (AssertionError, tiercel.Error, pytest.fail.Exception) as failure:
            failure.add_note(f"with {label}")
            raise


def make_node_model(op, inputs, /, output_count=1, *, opset=None, domain="", **attributes):
    """A model with inputs x0, x1... of the given values' types, and untyped outputs y0, y1...

    `opset` is the version of `domain`, by default the newest. An attribute that is an array
    becomes a tensor, and one that is None is left out.
    """
    node = helper.make_node(
        op,
        ["" if value is None else f"x{index}" for index, value in enumerate(inputs)],
        [f"y{index}" for index in range(output_count)],
        domain=domain,
    )
    node.attribute.extend(
        _make_attribute(name, value) for name, value in attributes.items() if value is not None
    )
    graph = helper.make_graph(
        [node],
        op,
        [
            helper.make_value_info(name, type_of(value))
            for name, value in make_feeds(inputs).items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in node.output],
    )
    return _make_model(graph, {domain: opset or NEWEST_OPSETS.get(domain, 1)})


def make_feeds(inputs):
    """The inputs under the names that `make_node_model` gives them."""
    return {
        f"x{index}": _normalized(value) for index, value in enumerate(inputs) if value is not None
    }


def parse_model(text, opset=None):
    """Reads ONNX's text syntax: a model, or a bare graph, which imports each domain it uses."""
    if text.lstrip().startswith("<"):
        return parser.parse_model(text)
    graph = parser.parse_graph(text)
    opsets = {node.domain: NEWEST_OPSETS.get(node.domain, 1) for node in graph.node}
    return _make_model(graph, opsets | {"": opset or NEWEST_OPSETS[""]})


def with_constants(model, /, **constants):
    """Adds initializers to a ModelProto, or to text that `parse_model` takes. Gives the model."""
    model = parse_model(model) if isinstance(model, str) else model
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    )
    return model


def with_used_constants(model, /, **constants):
    """As `with_constants`, but leaves out those that no node of the main graph reads."""
    used = {name for node in model.graph.node for name in node.input}
    return with_constants(model, **{name: constants[name] for name in constants if name in used})


def type_of(value):
    """The TypeProto of a value. An empty list is taken for a sequence of float32 tensors."""
    if isinstance(value, list):
        element = type_of(value[0] if value else np.float32(0))
        if element.HasField("tensor_type"):
            element.tensor_type.ClearField("shape")
        return helper.make_sequence_type_proto(element)
    if isinstance(value, dict):
        key, item = next(iter(value.items()))
        key_type = onnx.TensorProto.STRING if isinstance(key, str) else onnx.TensorProto.INT64
        return helper.make_map_type_proto(
            key_type, type_of(np.float32(item) if type(item) is float else item)
        )
    array = _normalized(np.asarray(value))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def make_session(model, *, optimize=True, threads=1, providers=None):
    """TIERCEL_TEST_PROVIDER=CUDAExecutionProvider sends the tests of the operators to a GPU."""
    options = tiercel.SessionOptions(intra_op_num_threads=threads)
    if not optimize:
        options.graph_optimization_level = tiercel.GraphOptimizationLevel.ORT_DISABLE_ALL
    providers = providers or os.environ.get("TIERCEL_TEST_PROVIDER", "CPUExecutionProvider").split()
    return tiercel.InferenceSession(model.SerializeToString(), options, providers)


def run(model, feeds, *, optimize=True, threads=1):
    """Tiercel's outputs for one way of running the model."""
    return make_session(model, optimize=optimize, threads=threads).run(None, feeds)


def logged_kernels(model, capfd):
    """The operators and kernels of the compiled model, as its log lists them."""
    tiercel.InferenceSession(
        model.SerializeToString(), tiercel.SessionOptions(log_severity_level=0)
    )
    return re.findall(r"(\S+) \[(\w+)\] ->", capfd.readouterr().err)


def plain_onnxruntime_options():
    """For the graph as it is written, on one thread and without a log."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return options


def run_onnxruntime(model, feeds):
    """ONNX Runtime's outputs. It has no kernel for many types, and for many opsets before 7."""
    import onnxruntime

    session = onnxruntime.InferenceSession(model.SerializeToString(), plain_onnxruntime_options())
    return session.run(None, feeds)


def run_reference(model, feeds):
    """The outputs of onnx's reference evaluator."""
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(model).run(None, feeds)


def assert_same(actual, expected, rtol=None, atol=None):
    """Kinds, shapes and element types must be equal; floats close, and NaN where NaN is."""
    expected = _normalized(expected)
    assert type(actual) is type(expected), f"expected {expected!r}, found {actual!r}"
    if isinstance(expected, list):
        assert len(actual) == len(expected), f"expected {len(expected)} values, found {len(actual)}"
        for actual_element, expected_element in zip(actual, expected, strict=True):
            assert_same(actual_element, expected_element, rtol, atol)
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys(), f"expected {expected!r}, found {actual!r}"
        for key in expected:
            assert_same(actual[key], expected[key], rtol, atol)
    elif isinstance(expected, np.ndarray):
        _assert_same_array(actual, expected, rtol, atol)
    elif isinstance(expected, float):
        # A map's scalar, which is most often a float32.
        _assert_close(actual, expected, TOLERANCES["float32"], rtol, atol)
    else:
        assert actual == expected, f"expected {expected!r}, found {actual!r}"


def _assert_same_array(actual, expected, rtol, atol):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"expected {expected.dtype}{expected.shape}, found {actual.dtype}{actual.shape}"
    )
    name = expected.dtype.name
    if "float" in name or "complex" in name:
        wide = np.complex128 if "complex" in name else np.float64
        defaults = TOLERANCES.get(name, (0, 0))
        _assert_close(actual.astype(wide), expected.astype(wide), defaults, rtol, atol)
    elif expected.dtype.type.__module__ == ml_dtypes.__name__:
        np.testing.assert_array_equal(actual.astype(np.int8), expected.astype(np.int8))
    else:
        np.testing.assert_array_equal(actual, expected)


def _assert_close(actual, expected, defaults, rtol, atol):
    np.testing.assert_allclose(
        actual,
        expected,
        rtol=defaults[0] if rtol is None else rtol,
        atol=defaults[1] if atol is None else atol,
    )


def _normalized(value):
    """Turns NumPy's scalars into arrays, and its fixed-width strings into objects."""
    if isinstance(value, list):
        return [_normalized(element) for element in value]
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value, object if value.dtype.kind == "U" else None)
    return value


def _make_attribute(name, value):
    if isinstance(value, np.ndarray):
        return helper.make_attribute(name, numpy_helper.from_array(_normalized(value)))
    if isinstance(value, list | tuple) and not value:
        return helper.make_attribute(name, value, attr_type=onnx.AttributeProto.INTS)
    return helper.make_attribute(name, value)


def _make_model(graph, opsets):
    opsets = {"": NEWEST_OPSETS[""]} | opsets
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return helper.make_model(graph, opset_imports=imports)


def _attempts(model, feeds, variants):
    """Yields a label and a function for each way to load and run the model."""
    feeds = {name: _normalized(value) for name, value in feeds.items()}
    seen = []
    for variant in variants:
        varied, remaining = make_variant(model, feeds, variant)
        if varied in seen:
            continue
        seen.append(varied)
        for optimize in (False, True):
            threads = 2 if optimize and variant in ("free", "weights") else 1
            label = f"{variant} inputs, optimize={optimize}, threads={threads}"
            yield label, partial(_run_twice, varied, remaining, optimize, threads)


def _run_twice(model, feeds, optimize, threads):
    """The second run finds the first one's plans and leftovers, so it is the one to check."""
    session = make_session(model, optimize=optimize, threads=threads)
    first = session.run(None, feeds)
    second = session.run(None, feeds)
    assert_same(second, first, rtol=0, atol=0)
    return second


def make_variant(model, feeds, variant):
    """A copy of the model that takes its tensors in the given way, and what is left to feed it."""
    assert variant in VARIANTS, f"expected one of {VARIANTS}, found {variant!r}"
    varied = onnx.ModelProto()
    varied.CopyFrom(model)
    remaining = dict(feeds)
    graph = varied.graph
    defaulted = {weight.name for weight in graph.initializer}
    for position, declared in enumerate(list(graph.input)):
        name = declared.name
        array = feeds.get(name)
        if array is None or name in defaulted or not declared.type.HasField("tensor_type"):
            continue
        tensor_type = declared.type.tensor_type
        if variant == "free":
            sizes = [f"{name}_{axis}" for axis in range(np.ndim(array))]
            declared.type.CopyFrom(helper.make_tensor_type_proto(tensor_type.elem_type, sizes))
        elif variant == "unranked":
            tensor_type.ClearField("shape")
        elif variant == "constant" or (variant == "weights" and position > 0):
            graph.initializer.append(numpy_helper.from_array(remaining.pop(name), name))
            graph.input.remove(declared)
    return varied, remaining
