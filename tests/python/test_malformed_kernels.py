"""Absurd sizes and attributes must not stall the CPU's fast kernels or the picture codecs."""

import io
import struct
import time
import zlib

import numpy as np
import pytest
from PIL import Image

import tiercel
from one_node import check

FAR = 2**20
SIDE = 11_000


def ones(*shape):
    return np.ones(shape, np.float32)


def test_empty_weights_of_a_huge_depth():
    check("MatMul", [ones(0, 2**50), ones(2**50, 0)], ones(0, 0), variants=["weights"])


def test_empty_weights_of_no_depth():
    check("MatMul", [ones(3, 0), ones(0, 5)], 0 * ones(3, 5))


def test_a_huge_picture_without_channels():
    inputs = [ones(1, 0, 2**28, 2**28), ones(0, 2, 1, 1)]
    expected = 0 * ones(1, 2, 2, 2)
    check("ConvTranspose", inputs, expected, output_shape=[2, 2], variants=["weights"])


@pytest.mark.parametrize("padding", [{"pads": [FAR] * 4}, {"auto_pad": "SAME_UPPER"}])
def test_a_huge_dilation(padding):
    inputs = [ones(1, 2, 4, 4), ones(2, 2, 3, 3)]
    check("Conv", inputs, 2 * ones(1, 2, 4, 4), dilations=[FAR] * 2, **padding)


def test_a_huge_stride_over_huge_padding():
    expected = 0 * ones(1, 2, 3, 3)
    expected[:, :, 1, 1] = 2
    check("Conv", [ones(1, 2, 4, 4), ones(2, 2, 1, 1)], expected, strides=[FAR] * 2, pads=[FAR] * 4)


def test_a_huge_pool_window():
    x = ones(1, 2**15, 1, 1)
    window = {"kernel_shape": [2**24] * 2, "pads": [2**23] * 4}
    check("MaxPool", [x], ones(1, 2**15, 2, 2), **window, variants=["fixed"])


def test_a_very_wide_filter_of_resize():
    inputs = [ones(1, 1, 1, 400_000), None, None, np.array([1, 1, 1, 1])]
    filtering = {"mode": "linear", "antialias": 1, "exclude_outside": 1}
    check("Resize", inputs, ones(1, 1, 1, 1), **filtering, variants=["weights"])


def encoded(file_format, side=8, mode="RGB", **options):
    file = io.BytesIO()
    Image.new(mode, (side, side)).save(file, file_format, **options)
    return file.getvalue()


def png_claiming(side):
    data = encoded("PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def jpeg_claiming(side):
    data = encoded("JPEG")
    sizes = data.index(b"\xff\xc0") + 5
    return data[:sizes] + struct.pack(">HH", side, side) + data[sizes + 4 :]


def bmp_claiming(side):
    data = encoded("BMP")
    return data[:18] + struct.pack("<ii", side, side) + data[26:]


def pnm_claiming(side):
    return f"P6 {side} {side} 255 ".encode() + bytes(192)


@pytest.fixture
def load(tmp_path):
    def load_bytes(data):
        path = tmp_path / "picture"
        path.write_bytes(data)
        return tiercel.Picture.load(path)

    return load_bytes


@pytest.mark.parametrize("claiming", [png_claiming, jpeg_claiming, bmp_claiming, pnm_claiming])
def test_a_picture_beyond_the_limit(load, claiming):
    with pytest.raises(tiercel.Error, match="at most 134217728 pixels"):
        load(claiming(2 * SIDE))


@pytest.mark.parametrize(
    ("claiming", "cause"),
    [
        (png_claiming, "too few bytes"),
        (jpeg_claiming, "too few bytes"),
        (bmp_claiming, "ends after"),
        (pnm_claiming, "ends too soon"),
    ],
)
def test_a_file_too_short_for_its_pixels(load, claiming, cause):
    with pytest.raises(tiercel.Error, match=cause):
        load(claiming(SIDE))


@pytest.mark.parametrize("file_format", ["PNG", "JPEG"])
def test_a_blank_picture_is_not_too_short(load, file_format):
    data = encoded(file_format, 2000, "L", optimize=True, progressive=True)
    assert load(data).width == 2000


def test_a_jpeg_of_very_many_segments(load):
    data = encoded("JPEG")
    start = time.process_time()
    assert load(data[:2] + b"\xff\xe1\x00\x02" * 200_000 + data[2:]).width == 8
    assert time.process_time() - start < 5


@pytest.mark.parametrize("segment", [b"\xff\xe1", b"\xff\xe1\x00", b"\xff\xe1\xff\xffExif"])
def test_a_jpeg_that_ends_in_a_segment(load, segment):
    with pytest.raises(tiercel.Error, match="truncated"):
        load(b"\xff\xd8" + segment)
