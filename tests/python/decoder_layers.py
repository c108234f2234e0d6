"""The parts of a decoder's layer as formulas, and sizes to run them at, for the CPU and the GPU."""

from layers import Net

TOKENS = ("batch", "length", 24)
RUNS = [{"batch": 2, "length": 5}, {"batch": 1, "length": 1}, {"batch": 3, "length": 19}]
DECODER_RUNS = [RUNS[0] | {"old": 0}, RUNS[1] | {"old": 6}, RUNS[2] | {"old": 3}]
ANGLES = ("batch", 1, "length", 8)
GATES = {
    "swish": lambda net, x: x * net.Sigmoid(x),
    "gelu": lambda net, x: net.Gelu(x),
    "tanh_gelu": lambda net, x: net.Gelu(x, approximate="tanh"),
    "relu": lambda net, x: net.Relu(x),
}


def join(net, heads):
    return heads.permute(0, 2, 1, 3).reshape(net.x.size(0), net.x.size(1), -1)


def swap_halves(net, x, half):
    return net.Concat(net.Neg(x.cut(half)), x.cut(0, half), axis=-1)


def interleave(net, first, second):
    stack = net.Concat(first.unsqueeze(4), second.unsqueeze(4), axis=4)
    return stack.reshape(0, 0, 0, -1)


def turn_pairs(first, second, cos, sin):
    cos, sin = cos.cut(0, 4), sin.cut(0, 4)
    return first * cos - sin * second, first * sin + second * cos


def turn_partly(net, x, cos, sin):
    part = x.cut(0, 6)
    turned = part * cos.cut(0, 6) + swap_halves(net, part, 3) * sin.cut(0, 6)
    return net.Concat(turned, x.cut(6), axis=3)


def turn_by_operator(net, x, cos, sin):
    tables = (net.Squeeze(table.cut(0, 2), [1]) for table in (cos, sin))
    return net.RotaryEmbedding(x, *tables, interleaved=1, rotary_embedding_dim=4)


ROTATIONS = {
    "halves": lambda net, x, cos, sin: x * cos + swap_halves(net, x, 4) * sin,
    "neighbours": lambda net, x, cos, sin: (
        sin * interleave(net, net.Neg(x.cut(1, step=2)), x.cut(0, step=2)) + cos * x
    ),
    "split": lambda net, x, cos, sin: net.Concat(
        *turn_pairs(*net.Split(x, axis=-1, num_outputs=2, outputs=2), cos, sin), axis=3
    ),
    "stacked": lambda net, x, cos, sin: interleave(
        net, *turn_pairs(x.cut(0, step=2), x.cut(1, step=2), cos, sin)
    ),
    "partial": turn_partly,
    "operator": turn_by_operator,
}


def repeat(net, x, axis=2):
    sizes = [x.size(0), 2, x.size(2), 8]
    repeated = net.Expand(x.unsqueeze(axis), net.sizes(*sizes[:axis], 3, *sizes[axis:]))
    return repeated.reshape(x.size(0), 6, x.size(2), 8)


def make_decoder(rotate, repeat_keys=repeat, prepare=lambda net, x: x):
    cache = ("batch", 2, "old", 8)
    net = Net(x=TOKENS, cos=ANGLES, sin=ANGLES, past_keys=cache, past_values=cache)
    queries, keys, values = (
        net.heads(net.dense(net.x, 24, width, bias=False), 8) for width in (48, 16, 16)
    )
    queries, keys = (rotate(net, prepare(net, x), net.cos, net.sin) for x in (queries, keys))
    keys = net.Concat(net.past_keys, keys, axis=2)
    values = net.Concat(net.past_values, values, axis=2)
    y = join(net, net.attend(queries, repeat_keys(net, keys), repeat(net, values)))
    return net, [y, keys, values]
