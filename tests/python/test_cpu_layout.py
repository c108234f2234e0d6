"""The rewrites that spare the CPU copies: what they leave of a graph, and that results stay."""

import numpy as np
import onnx
import pytest

from command import report
from one_node import check_model, check_model_error, parse_model, run

POOL = "MaxPool<kernel_shape=[1, 1]>"


def model_of(shape, body, **constants):
    """`body` takes x to y. A list is a constant of int64, and a tuple a shape of floats."""
    random = np.random.default_rng(0)
    model = parse_model(f"g (float{shape} x) => (float[] y) {{ {body} }}")
    for name, value in constants.items():
        is_list = isinstance(value, list)
        array = np.array(value, np.int64) if is_list else random.standard_normal(value, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model, {"x": random.standard_normal(shape, np.float32)}


@pytest.fixture
def steps_of(tmp_path):
    """Checks a model's results, and gives the operators of the steps that are not views."""

    def check_and_list(shape, body, **constants):
        model, feeds = model_of(shape, body, **constants)
        check_model(model, feeds, run(model, feeds, optimize=False))
        onnx.save(model, tmp_path / "model.onnx")
        np.save(tmp_path / "x.npy", feeds["x"])
        found = report("profile", tmp_path / "model.onnx", f"x={tmp_path / 'x.npy'}", "--runs=1")
        return [step["op"] for step in found["steps"] if step["kernel"] != "view"]

    return check_and_list


@pytest.mark.parametrize(
    "move",
    [
        'q = DepthToSpace<blocksize=2, mode="CRD">(p)',
        'q = DepthToSpace<blocksize=2, mode="DCR">(p)',
        "q = SpaceToDepth<blocksize=2>(p)",
        "a = Reshape(p, apart)  b = Transpose<perm=[0,1,4,2,5,3]>(a)  q = Reshape(b, joined)",
    ],
)
def test_a_pixel_shuffle_between_layers_is_one_copy(steps_of, move):
    body = f"p = {POOL}(x)  {move}  r = Abs(q)  y = {POOL}(r)"
    steps = steps_of([2, 12, 4, 6], body, apart=[2, 3, 2, 2, 4, 6], joined=[2, 3, 8, 12])
    assert steps == ["Transpose", "MaxPool", "Transpose", "Abs", "MaxPool", "Transpose"]


def test_transposes_whose_axes_do_not_nest_stay_apart(steps_of):
    body = "a = Transpose(x)  b = Reshape(a, other)  y = Transpose(b)"
    assert steps_of([4, 6], body, other=[4, 6]) == ["Transpose", "Transpose"]
    assert steps_of([4, 6], body, other=[2, 12]) == ["Transpose"]


def test_chains_of_random_rearrangements():
    random = np.random.default_rng(1)
    for _ in range(60):
        shapes = []
        for _ in range(3):
            shape = [1] * random.integers(1, 5)
            for factor in (2, 2, 2, 3, 3):
                shape[random.integers(len(shape))] *= factor
            shapes.append(shape)
        a, b, c = (f"Transpose<perm={random.permutation(len(s)).tolist()}>" for s in shapes)
        body = f"a = {a}(x)  r = Reshape(a, s)  b = {b}(r)  q = Reshape(b, t)  y = {c}(q)"
        model, feeds = model_of(shapes[0], body, s=shapes[1], t=shapes[2])
        check_model(model, feeds, "reference", variants=("fixed", "free"))


def test_heads_that_are_joined_as_tokens_are_not_transposed(steps_of):
    body = f"""a = {POOL}(x)  b = MaxPool<kernel_shape=[2, 2]>(x)
        c = Reshape(a, flat)  d = Reshape(b, flat)  j = Concat<axis=2>(c, d)
        y = Transpose<perm=[0, 2, 1]>(j)"""
    assert steps_of([2, 5, 4, 6], body, flat=[2, 5, -1]).count("Transpose") == 1


@pytest.mark.parametrize(("axis", "axes"), [(1, [2, 3]), (3, [1, 2])])
@pytest.mark.parametrize(("order", "merges"), [("abcd", True), ("acbd", True), ("abdc", False)])
def test_the_four_phases_of_a_picture_are_one_copy(steps_of, axis, axes, order, merges):
    slices = " ".join(f"{name} = Slice(x, {name}0, ends, axes, steps)" for name in order)
    body = f"{slices}  y = Concat<axis={axis}>({', '.join(order)})"
    starts = {"a0": [0, 0], "b0": [0, 1], "c0": [1, 0], "d0": [1, 1]}
    steps = steps_of([2, 4, 6, 8], body, **starts, ends=[99, 99], axes=axes, steps=[2, 2])
    assert (steps == ["Transpose"]) == merges
    assert "Slice" in steps_of([2, 4, 6, 8], body, **starts, ends=[4, 4], axes=axes, steps=[2, 2])


def test_a_models_own_transposes_sink_and_cancel(steps_of):
    body = f"""t = Transpose<perm=[0, 3, 1, 2]>(x)  a = Pad(t, pads)  b = Abs(a)  p = {POOL}(b)
        m = ReduceMax(p, one)  s = Softmax<axis=1>(p)  j = Concat<axis=1>(m, s)
        y = Transpose<perm=[0, 2, 3, 1]>(j)"""
    assert "Transpose" not in steps_of([2, 4, 6, 5], body, pads=[0, 0, 1, 2, 0, 0, 1, 0], one=[1])


@pytest.mark.parametrize("parts", ["a, b, c", "b, a, c", "c, a, c, b, p", "j, c", "e, j, a"])
def test_parts_that_lie_within_wider_values(steps_of, parts):
    body = f"""p = {POOL}(x)  a, b = Split<axis=1>(p, lengths)  c = Conv(b, w)  d = Conv(a, v)
        e = Slice(d, start, end, one)  f = Abs(e)  j = Concat<axis=1>(f, c)
        k = Concat<axis=1>({parts})  y = {POOL}(k)"""
    weights = {"w": (18, 21, 1, 1), "v": (40, 16, 1, 1)}
    steps_of([2, 37, 3, 5], body, lengths=[16, 21], start=[3], end=[22], one=[1], **weights)


def test_parts_of_a_concat_that_turn_out_to_differ():
    body = f"""a = {POOL}(x)  b = MaxPool<kernel_shape=[9, 9], strides=[9, 9]>(x)
        y = Concat<axis=1>(b, a)"""
    model, _ = model_of([1, 16, 1, 1], body)
    for axis in (2, 3):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"size{axis}"
    feeds = {"x": np.ones((1, 16, 200, 200), np.float32)}
    check_model_error(model, feeds, "cannot join", variants=("fixed",))


@pytest.mark.parametrize(
    ("window", "count"),
    [("pads=[2, 1, 0, 3]", 2), ('auto_pad="SAME_UPPER"', 2), ("strides=[2, 1]", 1)],
)
def test_a_large_max_pool_is_separated(steps_of, window, count):
    body = f"y = MaxPool<kernel_shape=[5, 7], {window}>(x)"
    assert steps_of([1, 3, 9, 11], body).count("MaxPool") == count


@pytest.mark.parametrize(("gain", "is_alone"), [((6, 1, 1), True), ((6,), False)])
def test_a_group_norm_as_pytorch_writes_it(steps_of, gain, is_alone):
    body = f"""p = {POOL}(x)  g = Reshape(p, grouped)  n = InstanceNormalization(g, scale, bias)
        r = Reshape(n, whole)  m = Mul(r, gain)  a = Add(m, shift)  y = Relu(a)"""
    constants = {"scale": (2,), "bias": (2,), "gain": gain, "shift": (1, 6, 1, 1)}
    steps = steps_of([2, 6, 5, 6], body, grouped=[0, 2, -1], whole=[2, 6, 5, 6], **constants)
    assert steps[:3] == ["Transpose", "MaxPool", "GroupNormalization"]
    assert (steps[3:] == ["Transpose"]) == is_alone
