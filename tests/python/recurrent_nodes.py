"""The inputs and attributes of RNN, GRU and LSTM nodes."""

import numpy as np

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def make_inputs(op, sizes=(4, 3, 5, 6), directions=1, lengths=None):
    """Every input of the operator, for sizes of (steps, batch, input, hidden)."""
    steps, batch, width, hidden = sizes
    rng = np.random.default_rng(0)

    def normal(*shape, fan_in=1):
        return (rng.standard_normal(shape) / np.sqrt(max(fan_in, 1))).astype(np.float32)

    rows = GATES[op] * hidden
    inputs = [
        normal(steps, batch, width),
        normal(directions, rows, width, fan_in=width),
        normal(directions, rows, hidden, fan_in=2 * hidden),
        normal(directions, 2 * rows, fan_in=4),
        None if lengths is None else np.array(lengths, np.int32),
        normal(directions, batch, hidden),
    ]
    if op == "LSTM":
        inputs += [normal(directions, batch, hidden), normal(directions, 3 * hidden, fan_in=4)]
    return inputs


def options(op, hidden_size=6, **attributes):
    count = 3 if op == "LSTM" else 2
    return {"output_count": count, "opset": 14, "hidden_size": hidden_size} | attributes
