"""Pack and Unpack, against Python's own integers."""

import math

import numpy as np
import pytest
from onnx import helper

from one_node import check, check_error

CODINGS = [{"bits": bits} for bits in (1, 3, 4, 7, 8)] + [
    {"radix": radix, "group_size": group} for radix, group in [(3, 5), (3, 39), (2, 62), (255, 7)]
]


def pack(codes, radix, group, word):
    width = (radix**group - 1).bit_length()
    stream = sum(
        int(code) * radix ** (index % group) << index // group * width
        for index, code in enumerate(codes)
    )
    count = math.ceil(math.ceil(len(codes) / group) * width / (8 * word.itemsize))
    return np.frombuffer(stream.to_bytes(count * word.itemsize, "little"), word)


@pytest.mark.parametrize("word", [np.dtype(np.uint8), np.dtype(np.uint32)])
@pytest.mark.parametrize("coding", CODINGS, ids=str)
@pytest.mark.parametrize(("shape", "axis"), [((2, 131, 3), 1), ((2, 1), -1), ((0, 2), 0)])
def test_there_and_back(shape, axis, coding, word):
    radix, group = coding.get("radix") or 1 << coding["bits"], coding.get("group_size", 1)
    codes = np.random.default_rng(0).integers(0, radix, shape).astype(np.uint8)
    words = np.apply_along_axis(pack, axis, codes, radix, group, word)
    node = {"opset": 29, "axis": axis, **coding}
    check("Pack", [codes], words, output_type=helper.np_dtype_to_tensor_dtype(word), **node)
    check("Unpack", [words, np.int64(shape[axis])], codes, **node)


def test_padding_is_ignored():
    check("Unpack", [np.uint8([255]), np.int64(2)], np.uint8([7, 7]), opset=29, bits=3)


@pytest.mark.parametrize(
    ("op", "count", "node", "message"),
    [
        ("Pack", None, {"bits": 7}, "codes below 128, found 250"),
        ("Pack", None, {"bits": 9}, "from 1 to 8 bits"),
        ("Pack", None, {}, "radix"),
        ("Pack", None, {"bits": 8, "radix": 3}, "found both"),
        ("Pack", None, {"radix": 2, "group_size": 63}, "less than 2\\^63"),
        ("Pack", None, {"radix": 2, "group_size": 2**62}, "less than 2\\^63"),
        ("Pack", None, {"bits": 8, "output_type": 1}, "uint8 or uint32"),
        ("Pack", None, {"bits": 8, "axis": 1}, "axis"),
        ("Unpack", 5, {"radix": 3, "group_size": 5}, "groups below 243, found 250"),
        ("Unpack", 3, {"bits": 3}, "2 words for 3 codes, found 1"),
        ("Unpack", -1, {"bits": 3}, "count of 0 or more"),
        ("Unpack", 2**62, {"bits": 8}, "does not fit in 64 bits"),
    ],
)
def test_faults(op, count, node, message):
    inputs = [np.uint8([250])] + ([] if count is None else [np.int64(count)])
    check_error(op, inputs, message, opset=29, **node)
