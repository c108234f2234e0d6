"""Motifs for the patterns that are fused, or tempt one to fuse them, and their near misses."""

import math

import numpy as np

from .sources import axis_of, floats, picture, rows


def convolve(graph, x, outputs=None, *, keeps_size=False):
    channels = x.shape[1]
    rank = x.rank - 2
    groups = 1 if outputs else graph.pick(1, 1, channels, 2 - channels % 2)
    outputs = outputs or graph.pick(channels, groups * graph.pick(1, 2, 3 if groups > 2 else 17))
    side = graph.pick(1, 3, 3, 5 if rank < 3 else 1)
    kernel = [side] * rank
    window = {"pads": [side // 2] * 2 * rank}
    if not keeps_size and graph.chance(0.5):
        kernel = graph.pick(kernel, [graph.pick(1, 2, 3) for _ in kernel])
        window = graph.pick(
            {"pads": [graph.pick(0, 1, 2) for _ in range(2 * rank)]},
            {"auto_pad": graph.pick("SAME_UPPER", "SAME_LOWER", "VALID")},
        )
        window[graph.pick("strides", "dilations")] = [graph.pick(1, 2) for _ in kernel]
    shape = [outputs, channels // groups, *kernel]
    weights = graph.weights(shape, x.dtype, 0.7 / math.sqrt(math.prod(shape[1:])))
    if graph.chance(0.08):
        weights = graph.add("Mul", graph.input(shape, x.dtype), 0.125)
    return graph.add("Conv", x, weights, *bias(graph, outputs, x.dtype), group=groups, **window)


def bias(graph, size, dtype):
    """A list of one bias, or of none."""
    make = graph.pick(graph.weights, graph.weights, graph.weights, graph.input)
    return [make([size], dtype)][: graph.pick(0, 1)]


def conv(graph):
    x = picture(graph)
    if graph.chance(0.85):
        return convolve(graph, x)
    axes = range(x.rank - 2)
    outputs = graph.pick(x.shape[1], 5)
    weights = graph.weights([x.shape[1], outputs, *(graph.pick(2, 3) for _ in axes)], x.dtype, 0.1)
    window = {"strides": [graph.pick(1, 2) for _ in axes]}
    window["pads"] = [graph.pick(0, 0, 1) for _ in [*axes, *axes]]
    return graph.add("ConvTranspose", x, weights, *bias(graph, outputs, x.dtype), **window)


def product(graph):
    x = rows(graph)
    depth = x.shape[-1]
    width = graph.pick(1, 5, 18, depth, x.shape[0])
    shape = graph.pick([depth, width], [depth, width], [depth], [2, depth, width])
    weights = (
        graph.weights(shape, x.dtype, 0.25) if graph.chance(0.8) else graph.input(shape, x.dtype)
    )
    return graph.add("MatMul", x, weights)


def number(graph, x, usual):
    """A constant that a pattern expects to be the scalar `usual`."""
    values = graph.vary(
        usual,
        other_number=usual + 0.5,
        number_adds_axes=np.full([1] * (x.rank + 1), usual),
        number_is_a_list=usual + np.arange(x.shape[-1] if x.rank else 2) % 2,
    )
    return graph.constant(values, x.dtype)


def twin(graph, x):
    """`x`, where a pattern expects to meet it again."""
    return graph.add("Neg", x) if graph.vary(False, other_operand=True) else x


def operand_along(graph, x, axis):
    """What a pattern expects to be a constant that varies only along `axis`."""
    line = [x.shape[axis]] + [1] * (x.rank - 1 - axis % x.rank)
    other = axis_of(graph, x) % x.rank
    alike = [i for i in range(x.rank) if i != axis % x.rank and x.shape[i] == x.shape[axis] > 1]
    shape = graph.vary(
        graph.pick(line, line, [1] * (x.rank - len(line)) + line, [], [1]),
        varies_on_other_axis=[x.shape[other]] + [1] * (x.rank - 1 - other),
        varies_on_axis_of_equal_size=None,
        varies_on_all_axes=x.shape[1:],
        adds_axes=[1] * (x.rank + 1 - len(line)) + line,
        widens=[3] + [1] * (x.rank - 1),
    )
    if shape is None:
        shape = [x.shape[axis]] + [1] * (x.rank - 1 - graph.pick(*alike))
    return graph.vary(graph.weights, not_constant=graph.input)(shape, x.dtype)


def swish(graph):
    x = floats(graph)
    gate = graph.add(graph.vary("Sigmoid", other_gate="Tanh"), twin(graph, x))
    return graph.either_order(graph.vary("Mul", other_operator="Add"), x, graph.inner(gate))


def gated_hard_swish(graph):
    x = floats(graph)
    alpha, beta = graph.vary((1 / 6, 0.5), other_slope=(0.2, 0.5), other_offset=(1 / 6, 0.6))
    gate = graph.add("HardSigmoid", twin(graph, x), alpha=alpha, beta=beta)
    return graph.either_order("Mul", x, graph.inner(gate))


def spelt_hard_swish(graph):
    x = graph.input(["L", 3], np.int32) if graph.vary(False, integers=True) else floats(graph)
    shifted = graph.either_order("Add", twin(graph, x), number(graph, x, 3))
    bounds = graph.vary((0.0, 6.0), other_low=(1.0, 6.0), other_high=(0.0, 4.0))
    gate = graph.inner(graph.add("Clip", shifted, *bounds))
    if graph.chance(0.5):
        return graph.either_order("Mul", x, graph.add("Div", gate, number(graph, x, 6)))
    return graph.add("Div", graph.either_order("Mul", x, gate), number(graph, x, 6))


def activate(graph, x):
    op, inputs, attributes = graph.pick(
        *[(op, [x], {}) for op in ("Relu", "Relu", "Sigmoid", "Tanh", "HardSwish", "Abs")],
        ("LeakyRelu", [x], {"alpha": graph.pick(0.1, -0.5, 2.0)}),
        ("HardSigmoid", [x], {"alpha": graph.pick(0.3, -0.4)}),
        ("Clip", [x, *graph.pick((-0.5, 1.0), (None, 0.25), (0.5,), (1.0, -1.0))], {}),
        (graph.pick("Max", "Min"), graph.pick([x, 0.5], [0.5, x]), {}),
    )
    return graph.add(op, *inputs, **attributes)


def host_activation(graph):
    x = graph.inner(graph.pick(conv, product)(graph))
    if graph.vary(False, two_activations=True):
        x = activate(graph, x)
    if graph.chance(0.25):
        return graph.add(graph.pick("Max", "Min"), x, number(graph, x, 0.25))
    return activate(graph, x)


def arithmetic_along(graph, x, axis):
    if graph.vary(False, activation_between=True):
        x = activate(graph, x)
    op = graph.vary(graph.pick("Add", "Add", "Mul"), subtracts="Sub")
    return graph.either_order(op, graph.inner(x), operand_along(graph, x, axis))


def conv_affine(graph):
    x = arithmetic_along(graph, conv(graph), 1)
    return arithmetic_along(graph, x, 1) if graph.chance(0.4) else x


def product_bias(graph):
    x = product(graph)
    if x.rank == 0:
        return graph.add("Add", x, 1.5)
    x = arithmetic_along(graph, x, -1)
    return arithmetic_along(graph, x, -1) if graph.chance(0.3) else x


def batch_norm(graph):
    x = graph.inner(graph.pick(conv, conv_affine, picture, rows)(graph))
    channels = [x.shape[1] if x.rank > 1 else 1]
    scale = graph.vary(graph.weights, not_constant=graph.input)(channels, x.dtype)
    mean = graph.weights(channels, x.dtype, graph.vary(1, far_mean=32))
    variance = graph.constant(graph.numbers.integers(4, 16, channels) / 8, x.dtype)
    inputs = [x, scale, graph.weights(channels, x.dtype), mean, variance]
    return graph.add("BatchNormalization", *inputs, epsilon=graph.pick(1e-5, 0.25))


def residual(graph):
    x = picture(graph)
    y = graph.inner(convolve(graph, x, x.shape[1], keeps_size=True))
    other = graph.vary(
        lambda: x if graph.chance(0.5) else convolve(graph, x, x.shape[1], keeps_size=True),
        adds_itself=lambda: y,
        addend_depends_on_it=lambda: graph.add("Neg", y),
        addend_is_smaller=lambda: graph.add("ReduceMax", x, [-1]),
        addend_has_own_sizes=lambda: graph.input(
            [graph.pick("N", "L"), *x.shape[1:2], "H", 1], x.dtype
        ),
    )()
    y = graph.either_order("Add", y, other)
    return graph.pick(
        lambda: y, lambda: activate(graph, y), lambda: arithmetic_along(graph, y, 1)
    )()


def padded_window(graph):
    x = picture(graph)
    pads = np.array([[0, 0] + [graph.pick(0, 1, 1, 3) for _ in x.shape[2:]] for _ in range(2)])
    axis, amount = graph.vary((1, 0), crops=(-1, -1), pads_channels=(1, 1), pads_batch=(0, 1))
    pads[graph.pick(0, 1), axis] = amount
    mode = graph.vary("constant", edge="edge", reflect="reflect", wrap="wrap")
    rest = graph.vary(graph.pick([], [0.0]), other_value=[1.5], value_is_input=None)
    rest = [graph.input([], x.dtype)] if rest is None else rest
    if graph.vary(False, names_axes=True):
        pads, rest = pads[:, ::-1], [None, list(range(x.rank))[::-1]]
    x = graph.inner(graph.add("Pad", x, pads.ravel().tolist(), *rest, mode=mode))
    return graph.vary(convolve, pools=pool)(graph, x)


def pool(graph, x):
    axes = range(x.rank - 2)
    window = {"kernel_shape": [graph.pick(2, 3) for _ in axes]}
    window["pads"] = [graph.pick(0, 1, 1) for _ in [*axes, *axes]]
    window["strides"] = [graph.pick(1, 1, 2) for _ in axes]
    if graph.chance(0.5):
        return graph.add("MaxPool", x, **window)
    return graph.add("AveragePool", x, count_include_pad=graph.pick(0, 1), **window)


def spatial_mean(graph):
    x = picture(graph)
    axes = graph.vary(
        graph.pick([2, 3], [-1, -2]), one_axis=[2], other_axes=[1, 3], three=[1, 2, 3]
    )
    mean = graph.add("ReduceMean", x, axes, keepdims=graph.pick(0, 1, 1))
    if mean.rank < 4 or graph.chance(0.5):
        return mean
    return graph.either_order(graph.pick("Mul", "Add"), x, convolve(graph, mean, x.shape[1]))


def gemm(graph):
    x = rows(graph)
    perm = graph.vary([1, 0], identity_perm=[0, 1])
    flips = {"transA": graph.pick(0, 1), "transB": graph.pick(0, 1)}
    a = graph.add("Transpose", x, perm=perm) if flips["transA"] else x
    shape = [x.shape[-1], 4][:: -1 if flips["transB"] else 1]
    c = graph.weights(graph.pick([4], [], [1, 4], [x.shape[0], 1], [x.shape[0], 4]), x.dtype)
    factors = {"alpha": graph.pick(1.0, 1.0, 0.5), "beta": graph.pick(1.0, 1.0, 0.0, -2.0)}
    return graph.add("Gemm", a, graph.weights(shape, x.dtype, 0.25), c, **flips, **factors)


def layer_norm(graph):
    def mean(values):
        axes = graph.vary([-1], other_axis=[0])
        return graph.add("ReduceMean", values, axes, keepdims=graph.vary(1, drops_axis=0))

    x = rows(graph)
    centred = graph.add("Sub", *graph.vary(lambda pair: pair, swapped=reversed)((x, mean(x))))
    square = graph.add("Pow", graph.inner(centred), graph.vary(2.0, other_power=4.0))
    deviation = graph.add("Sqrt", graph.either_order("Add", mean(square), number(graph, x, 0.25)))
    y = graph.inner(graph.add("Div", twin(graph, centred), deviation))
    y = graph.either_order("Mul", y, operand_along(graph, y, -1))
    return graph.either_order("Add", y, operand_along(graph, y, -1))


def gelu(graph):
    x = floats(graph)
    if graph.chance(0.5):
        curve = graph.add("Erf", graph.add("Div", twin(graph, x), number(graph, x, math.sqrt(2))))
    else:
        cube = graph.either_order("Mul", graph.add("Pow", x, 3.0), number(graph, x, 0.044715))
        total = graph.either_order("Add", twin(graph, x), cube)
        curve = graph.add("Tanh", graph.either_order("Mul", total, math.sqrt(2 / math.pi)))
    gate = graph.inner(graph.either_order("Add", curve, number(graph, x, 1)))
    return graph.either_order("Mul", graph.either_order("Mul", x, gate), number(graph, x, 0.5))


def attention(graph):
    x = graph.input(["N", graph.pick("L", 4), 8])

    def heads(perm):
        projected = graph.add("MatMul", x, graph.weights([8, 8], x.dtype, 0.125))
        return graph.add("Transpose", graph.add("Reshape", projected, [0, 0, 2, 4]), perm=perm)

    keys = heads(graph.vary([0, 2, 3, 1], keys_not_transposed=[0, 2, 1, 3]))
    scores = graph.add("MatMul", heads([0, 2, 1, 3]), keys)
    scores = graph.add("Div", scores, number(graph, scores, 2))
    if graph.chance(0.5):
        mask = graph.input(graph.pick(["N", 1, 1, "L"], ["L", "L"], ["L", 1], [2, 1, 1]))
        scores = graph.either_order("Add", scores, mask)
    weights = graph.add("Softmax", scores, axis=graph.vary(-1, other_axis=2))
    mixed = graph.add("MatMul", graph.inner(weights), heads([0, 2, 1, 3]))
    if mixed.rank > 4:
        return mixed
    return graph.add("Reshape", graph.add("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, 8])
