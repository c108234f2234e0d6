"""ImageDecoder, against Pillow."""

import io

import numpy as np
import pytest
from PIL import Image

import tiercel
from one_node import check, check_error

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 11, 3), np.uint8)


def encoded(mode, file_format):
    file = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(file, file_format)
    return file.getvalue()


def stream(data):
    return np.frombuffer(data, np.uint8)


@pytest.mark.parametrize(
    "data",
    [
        *(encoded(mode, "BMP") for mode in ("1", "L", "P", "RGB", "RGBA")),
        *(encoded(mode, "PPM") for mode in ("1", "L", "RGB")),
        *(encoded(mode, "PNG") for mode in ("P", "RGB")),
        b"P1\n# note\n3 2\n101\n0 1 0",
        b"P2 2 1 15 0 7",
        b"P3\r\n1 1\r\n255\r\n1 2 3\r\n",
        b"P6 1 1 1023\n\x03\xff\x01\x00\x00\x00",
    ],
    ids=lambda data: f"{data[:2]!r}-{len(data)}",
)
def test_pictures_match_pillow(data):
    picture = Image.open(io.BytesIO(data)).convert("RGB")
    check("ImageDecoder", [stream(data)], np.array(picture))
    check("ImageDecoder", [stream(data)], np.array(picture)[..., ::-1], pixel_format="BGR")
    gray = np.array(picture.convert("L"))[..., None]
    check("ImageDecoder", [stream(data)], gray, pixel_format="Grayscale")


@pytest.mark.parametrize("file_format", ["BMP", "PPM", "PNG", "JPEG"])
def test_a_damaged_picture_is_empty(file_format):
    data = encoded("RGB", file_format)
    for length in (0, 3, 20, len(data) // 2):
        check("ImageDecoder", [stream(data[:length])], np.zeros((0, 0, 3), np.uint8))


def test_a_format_without_a_codec_is_an_error():
    data = stream(encoded("RGB", "TIFF"))
    check_error("ImageDecoder", [data], "found TIFF", error=tiercel.UnsupportedError)
