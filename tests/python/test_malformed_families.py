"""Malformed and degenerate nodes of the classical, quantised, text and vision operators."""

import numpy as np
import pytest
from onnx import helper

import tiercel
from one_node import check, check_error, make_node_model, make_session, parse_model

f32 = np.float32
HUGE = 2**40


def test_string_normalizer_refuses_numbers_of_any_rank():
    check_error("StringNormalizer", [np.ones(3, np.int64)], "to hold string")


@pytest.mark.parametrize(
    "op", ["NhwcMaxPool", "QLinearAveragePool", "QLinearConv", "QLinearGlobalAveragePool"]
)
def test_channels_last_without_inputs(op):
    check_error(op, [], "input 0 is missing", domain="com.microsoft", channels_last=1)


def test_zip_map_without_labels():
    rows = np.zeros((HUGE, 0), f32)
    check_error("ZipMap", [rows], "at least one label", domain="ai.onnx.ml", classlabels_int64s=[])


@pytest.mark.parametrize("sizes", [(0, HUGE), (HUGE, 0)])
def test_regions_of_a_long_empty_picture(sizes):
    picture = np.zeros((1, 1, *sizes), f32)
    zero = np.zeros((1, 1, 1, 1), f32)
    check("RoiAlign", [picture, f32([[0, 0, HUGE, HUGE]]), np.int64([0])], zero)
    check("MaxRoiPool", [picture, f32([[0, 0, 0, HUGE, HUGE]])], zero, pooled_shape=[1, 1])


@pytest.mark.parametrize("mode", ["linear", "nearest"])
def test_grid_sample_of_a_long_empty_picture(mode):
    inputs = [np.zeros((1, 1, 0, 2**63 - 1), np.uint8), np.ones((1, 1, 1, 2), f32)]
    zero = np.zeros((1, 1, 1, 1), np.uint8)
    check("GridSample", inputs, zero, mode=mode, padding_mode="reflection")


def test_deform_conv_of_an_empty_picture_with_many_axes():
    rank = 40
    ones = [1] * rank
    picture = np.zeros((1, 1, 0, *[2] * (rank - 1)), f32)
    inputs = [picture, np.ones((1, 1, *ones), f32), np.full((1, rank, *ones), 0.5, f32)]
    pads = [1] + [0] * (2 * rank - 1)
    check("DeformConv", inputs, np.zeros((1, 1, *ones), f32), pads=pads, strides=[2] * rank)


def test_integer_conv_with_a_huge_kernel_and_no_channels():
    empty = np.zeros((1, 0, 2**24, 2**24), np.uint8)
    check("ConvInteger", [empty, empty], np.zeros((1, 1, 1, 1), np.int32))


def test_group_query_attention_with_a_huge_table_of_angles():
    model = parse_model(f"""
        g (float[1, 1, 6] q, int32[1] last, int32 total, float[0, {2**62}] table) => (float y) {{
            y = com.microsoft.GroupQueryAttention <num_heads=1, kv_num_heads=1, do_rotary=1>
                (q, "", "", "", "", last, total, table, table)
        }}""")
    with pytest.raises(tiercel.Error, match="does not fit in 64 bits"):
        make_session(model)


def test_einsum_with_too_many_axes():
    model = make_node_model("Einsum", [f32([1]), f32([1])], equation="...,A->")
    model.graph.input[0].type.CopyFrom(helper.make_tensor_type_proto(1, [1] * 70))
    with pytest.raises(tiercel.Error, match="at most 64 axes"):
        make_session(model)


def test_einsum_that_overflows_in_a_branch_fails_only_there():
    model = parse_model("""
        g (bool overflows, float[4294967296, 0] x) => (float y) {
            y = If(overflows) <
                then_branch = then_body () => (float product) {
                    product = Einsum <equation="az,bz,cz->abc"> (x, x, x)
                },
                else_branch = else_body () => (float same) { same = Identity(x) }
            >
        }""")
    session = make_session(model)
    feeds = {"overflows": np.array(False), "x": np.zeros((2**32, 0), f32)}
    assert session.run(None, feeds)[0].shape == (2**32, 0)
    with pytest.raises(tiercel.Error, match="too many axes or elements"):
        session.run(None, feeds | {"overflows": np.array(True)})
