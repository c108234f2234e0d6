"""Every element type and every kind of value, on their way from Python and back."""

import gc
import sys
import weakref
from types import MappingProxyType

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import tiercel
from one_node import assert_same, make_session, parse_model

LOW_PRECISION = [
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float4_e2m1fn",
    "int4",
    "uint4",
    "int2",
    "uint2",
]
ONE = np.float32([1])
ROWS = "seq(map(string, float[]))"
DEEP = "map(int64, seq(optional(map(string, float[]))))"


def identity(declared):
    """A session whose output is its input, of a type in ONNX's text syntax."""
    return make_session(parse_model(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}"))


def through(declared, value):
    return identity(declared).run(None, {"x": value})[0]


def tensor_of(dtype):
    number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return f"{TensorProto.DataType.Name(number).lower()}[]"


def refusal(declared, value):
    with pytest.raises(tiercel.InvalidArgumentError) as caught:
        through(declared, value)
    return str(caught.value)


def every_value(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=f"u{dtype.itemsize}").view(dtype)


class TestElementTypes:
    @pytest.mark.parametrize("name", LOW_PRECISION)
    def test_low_precision_bits_are_the_engines(self, name):
        """The cast shows that packing has the engine's order, which a round trip would not."""
        array = every_value(name)
        declared = tensor_of(array.dtype)
        graph = (
            f"g ({declared} x) => ({declared} y, float[] z) {{ y = Identity(x) z = Cast<to=1>(x) }}"
        )
        session = make_session(parse_model(graph))
        for part in (array, array[1:], array[::-3], array.reshape(2, -1).T, array[:0], array[3]):
            same, wide = session.run(None, {"x": part})
            assert (same.dtype, same.shape) == (part.dtype, part.shape)
            assert same.tobytes() == np.asarray(part).tobytes()
            with np.errstate(invalid="ignore"):
                assert_same(wide, np.asarray(part).astype(np.float32), rtol=0, atol=0)
            assert same.flags.writeable

    @pytest.mark.parametrize("dtype", ["complex64", "complex128"])
    def test_complex(self, dtype):
        array = np.array([[1 + 2j, -3j]], dtype)
        assert_same(through(tensor_of(dtype), array), array)
        assert_same(through(tensor_of(dtype), [[1 + 2j, -3j]]), array)

    @pytest.mark.parametrize(
        "strings",
        [
            np.array([["猫", ""], ["a\0b", "x" * 100]], object).T,
            np.array(["猫", "dog"]),
            np.array("scalar"),
            np.empty((2, 0), object),
            [["a\0", "b"]],
            "text",
            np.str_("text"),
        ],
    )
    def test_strings_come_out_as_objects(self, strings):
        expected = np.array(strings, object)
        result = through("string[]", strings)
        assert_same(result, expected)
        assert all(type(item) is str for item in result.flat)

    @pytest.mark.parametrize(
        "strings", [np.array([b"\xff\xc3\xa9"]), [b"\xff\xc3\xa9"], ["\udcffé"]]
    )
    def test_bytes_that_are_not_utf8_survive(self, strings):
        [text] = through("string[]", strings)
        assert text.encode(errors="surrogateescape") == b"\xff\xc3\xa9"

    def test_only_the_declared_low_precision_type_is_taken(self):
        assert "expected bfloat16, found uint16" in refusal("bfloat16[]", np.uint16([1]))
        assert "expected int4, found uint4" in refusal("int4[]", every_value("uint4"))
        assert "expected float32, found bfloat16" in refusal("float[]", every_value("bfloat16"))


class TestLiterals:
    @pytest.mark.parametrize(
        ("dtype", "value"),
        [
            (ml_dtypes.bfloat16, [[0.1, float("inf")]]),
            (ml_dtypes.float8_e4m3fn, [448, float("nan")]),
            (ml_dtypes.float4_e2m1fn, [-6, 0.6]),
            (ml_dtypes.int4, [-8, 7, 0]),
            (ml_dtypes.uint2, 3),
            (np.uint64, [2**64 - 1, 1, True]),
            (np.uint64, [True]),
            (np.int64, [2.0, 2**53 + 1]),
            (np.int64, range(3)),
            (np.int32, [[], []]),
            (np.bool_, [0, 1]),
            (np.float32, [3.4028235e38, 2**70]),
            (np.float32, (np.float64([1, 2]), [3, 4])),
        ],
    )
    def test_take_the_inputs_type(self, dtype, value):
        assert_same(through(tensor_of(dtype), value), np.array(value, dtype), rtol=0, atol=0)

    @pytest.mark.parametrize(
        ("declared", "value", "path", "found"),
        [
            ("int4[]", [[1, 8]], "[0][1]", "int 8, which is out of range"),
            ("int64[]", [1, 2**63], "[1]", f"int {2**63}, which is out of range"),
            ("uint64[]", [2**63, -1], "[1]", "int -1, which is out of range"),
            ("int64[]", [1, 1.5], "[1]", "float 1.5"),
            ("int64[]", float("nan"), "", "float nan"),
            ("float[]", [0, 1e39], "[1]", "float 1e+39, which is out of range"),
            ("double[]", [10**5000], "[0]", "an int of 16610 bits, which is out of range"),
            ("float16[]", [70000], "[0]", "int 70000, which is out of range"),
            ("float8e4m3fn[]", [float("inf")], "[0]", "float inf, which is out of range"),
            ("float4e2m1[]", [12], "[0]", "int 12, which is out of range"),
            ("float4e2m1[]", [float("nan")], "[0]", "float nan, which is out of range"),
            ("float[]", [1j], "[0]", "complex 1j"),
            ("float[]", [1, None], "[1]", "None"),
            ("float[]", [1, "2"], "[1]", "str '2'"),
            ("string[]", [["a", 2]], "[0][1]", "int 2"),
            ("string[]", np.array(["a", None]), "[1]", "None"),
            ("string[]", ["\ud800"], "[0]", r"str '\ud800', which UTF-8 cannot encode"),
            ("string[]", ONE, "", "float32"),
        ],
        ids=lambda value: value if isinstance(value, str) and value.isascii() else "",
    )
    def test_are_refused_if_information_would_be_lost(self, declared, value, path, found):
        message = refusal(declared, value)
        assert message.startswith(f"input 'x'{path} has the wrong element type: expected ")
        assert message.endswith(f", found {found}")

    @pytest.mark.parametrize(("declared", "item"), [("float[]", 1), ("string[]", "a")])
    def test_must_be_even(self, declared, item):
        assert "uneven" in refusal(declared, [[item, item], [item]])


class TestStructures:
    @pytest.mark.parametrize(
        ("declared", "value"),
        [
            ("seq(string[])", [np.array(["a"], object), np.array([["b", "c"]], object)]),
            ("seq(int4[])", [every_value("int4")[:3]]),
            ("seq(seq(float[]))", [[], [ONE, ONE + 1]]),
            ("map(int64, double)", {2**62: 0.1, -1: 2.0}),
            ("map(string, int64)", {"b": 2**62 + 1, "": -1, "\udcff": 0}),
            ("map(int64, string)", {1: "one"}),
            ("map(int64, bool)", {1: True}),
            ("map(int64, bfloat16)", {1: 0.5}),
            ("map(string, float)", {}),
            ("map(string, float[])", {"a": ONE, "b": np.float32([[2, 3]])}),
            ("map(string, seq(float[]))", {}),
            ("map(int64, map(int64, float))", {1: {2: 3.0}, 4: {5: 6.0, 7: 8.0}}),
            (ROWS, [{"a": 1.0}, {}, {"b": 2.0}, {"b": 3.0, "a": 4.0}]),
            (ROWS, []),
            ("optional(float[])", ONE),
            ("optional(float[])", None),
            ("optional(seq(float[]))", []),
            (DEEP, {7: [None, {"k": ONE}], 8: []}),
        ],
    )
    def test_round_trip(self, declared, value):
        assert_same(through(declared, value), value)

    def test_other_containers_and_scalars_become_the_plain_ones(self):
        rows = ({"a": 1, "b": np.float64(2)}, MappingProxyType({"c": np.array(3, np.float32)}))
        assert_same(through(ROWS, rows), [{"a": 1.0, "b": 2.0}, {"c": 3.0}])
        assert_same(through("map(int64, float)", {np.int32(4): 1}), {4: 1.0})
        assert_same(through("seq(int32[])", [[1, 2], 3]), [np.int32([1, 2]), np.int32(3)])

    def test_an_optional_may_be_left_out(self):
        graph = "g (optional(float[]) x) => (bool y) { y = OptionalHasElement(x) }"
        session = make_session(parse_model(graph))
        answers = [session.run(None, feed)[0].item() for feed in ({}, {"x": ONE}, {"x": None})]
        assert answers == [False, True, False]

    @pytest.mark.parametrize(
        ("declared", "value", "message"),
        [
            (ROWS, {}, " has the wrong kind of value: expected a list, found dict"),
            ("map(int64, float)", [], " has the wrong kind of value: expected a dict, found list"),
            ("float[]", {}, " has the wrong kind of value: expected an array or"),
            ("optional(seq(float[]))", ONE, " has the wrong kind of value: expected a list"),
            (ROWS, [{}, ONE], "[1] has the wrong kind of sequence element: expected a dict"),
            ("seq(float[])", [None], "[0] has the wrong kind of sequence element"),
            (ROWS, [{3: 1.0}], "[0][3] has the wrong map key type: expected string, found int 3"),
            (DEEP, {"a": []}, "['a'] has the wrong map key type: expected int64, found str 'a'"),
            (DEEP, {True: []}, "[True] has the wrong map key type"),
            (DEEP, {1.0: []}, "[1.0] has the wrong map key type"),
            (DEEP, {2**63: []}, f"[{2**63}] has the wrong map key type"),
            (ROWS, [{"a": 1, "b": "2"}], "[0]['b'] has the wrong map value type: expected float32"),
            (ROWS, [{"a": np.ones(2)}], "[0]['a'] has the wrong map value type: expected float32"),
            (DEEP, {5: {}}, "[5] has the wrong map value type: expected a list, found dict"),
            (DEEP, {5: [None, {"k": [[1, "a"]]}]}, "[5][1]['k'][0][1] has the wrong map value"),
            ("seq(float[])", [ONE, np.ones(1)], "[1] has the wrong element type: expected float32"),
            (ROWS, [{"é": 1, "\udcc3\udca9": 2}], ": expected distinct keys"),
        ],
    )
    def test_an_error_gives_the_path_to_the_fault(self, declared, value, message):
        assert refusal(declared, value).startswith(f"input 'x'{message}")

    def test_results_share_no_memory_with_inputs_constants_or_each_other(self):
        graph = """g (seq(float[]) x) => (seq(float[]) same, seq(float[]) twice, seq(float[]) fixed)
            <float[1] w = {5}, int64 zero = {0}> {
            same = Identity(x)
            first = SequenceAt(x, zero)
            twice = SequenceConstruct(first, first)
            fixed = SequenceConstruct(w) }"""
        session = make_session(parse_model(graph))
        feed = {"x": [ONE.copy()]}
        for _ in range(2):
            arrays = [array for sequence in session.run(None, feed) for array in sequence]
            for array in arrays:
                array += 1
            assert [array.item() for array in arrays] == [2, 2, 2, 6]


class TestReferences:
    @pytest.mark.parametrize(
        "last", [{"b": 1.0}, {"b": "text"}, {3: 1.0}, None, {"é": 1, "\udcc3\udca9": 2}]
    )
    def test_a_run_keeps_nothing_whether_or_not_it_fails(self, last):
        session = identity(ROWS)
        key = "".join(["k", "ey"])
        array = ONE.copy()
        row = {key: array}
        rows = [row, last]
        watched = (key, array, row, rows)

        def attempt():
            try:
                session.run(None, {"x": rows})
            except tiercel.InvalidArgumentError:
                return False
            return True

        # Without the collector, so that a cycle counts as a leak too.
        gc.disable()
        try:
            before = [sys.getrefcount(item) for item in watched]
            assert {attempt() for _ in range(3)} == {last == {"b": 1.0}}
            assert [sys.getrefcount(item) for item in watched] == before
        finally:
            gc.enable()

    def test_a_result_holds_only_what_it_shows(self):
        [row] = through(ROWS, [{"key": ONE}])
        array = weakref.ref(row["key"])
        del row
        assert array() is None


class TestDescription:
    @pytest.mark.parametrize(
        "declared",
        ["string[2]", "float8e4m3fn[n]", "optional(float[2])", "optional(seq(int64[]))"],
    )
    def test_is_onnxruntimes(self, declared):
        model = parse_model(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}", opset=21)
        [theirs] = onnxruntime.InferenceSession(model.SerializeToString()).get_inputs()
        [ours] = make_session(model).get_inputs()
        assert (ours.type, ours.shape) == (theirs.type, theirs.shape)

    def test_can_be_walked(self):
        [argument] = identity(DEEP.replace("[]", "[n, 2]")).get_outputs()
        assert argument.type == "map(int64,seq(optional(map(string,tensor(float)))))"
        steps = []
        info = argument.type_info
        while info is not None:
            steps.append((info.kind, info.dtype, info.shape))
            info = info.element
        assert steps == [
            ("map", "int64", None),
            ("sequence", None, None),
            ("optional", None, None),
            ("map", "string", None),
            ("tensor", "float32", ["n", 2]),
        ]

    def test_tells_a_scalar_from_an_unknown_rank(self):
        shapes = [identity(name).get_inputs()[0].type_info.shape for name in ("float", "float[]")]
        assert shapes == [[], None]
