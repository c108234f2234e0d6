"""Pictures into and out of the `tiercel` command."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image

from command import BAD_ARGUMENT, assert_refused, identity, report, tiercel, write_model

pytestmark = pytest.mark.usefixtures("scratch_folder")

ANY_PICTURES = identity("float[n, 3, h, w]")
IMAGENET = "--channel-order rgb --pixel-range 0..1 --mean .485,.456,.406 --deviation .229,.224,.225"


def write_noise(path: str = "a.png", seed: int = 0) -> Any:
    pixels = np.random.default_rng(seed).integers(0, 256, (4, 8, 3), np.uint8)
    Image.fromarray(pixels).save(path)
    return pixels


def pixels_of(path: str) -> Any:
    with Image.open(path) as picture:
        return np.asarray(picture)


@pytest.mark.parametrize("flags", ["", IMAGENET, "--layout nchw --pixel-range -1..1"])
def test_picture_comes_back_as_it_went_in(flags: str) -> None:
    pixels = write_noise()
    tiercel("run", write_model(ANY_PICTURES), "a.png", *flags.split(), "--output", "out.PNG")
    np.testing.assert_array_equal(pixels_of("out.PNG"), pixels)


@pytest.mark.parametrize("inputs", ["a.png b.png", "x=a.png x=b.png", "x=a.png b.png"])
def test_batch(inputs: str) -> None:
    batch = [write_noise("a.png", 1), write_noise("b.png", 2)]
    saved = report("run", write_model(ANY_PICTURES), *inputs.split(), "-o", "out.png")["saved"]
    assert [entry["file"] for entry in saved] == ["out.0.png", "out.1.png"]
    np.testing.assert_array_equal([pixels_of("out.0.png"), pixels_of("out.1.png")], batch)


def test_region_and_fit() -> None:
    pixels = write_noise()
    arguments = ["run", write_model(ANY_PICTURES), "a.png", "--output", "out.png"]
    tiercel(*arguments, "--region", "1,2,5,2")
    np.testing.assert_array_equal(pixels_of("out.png"), pixels[2:4, 1:6])
    tiercel(*arguments, "--shape", "1x3x4x4")
    np.testing.assert_array_equal(pixels_of("out.png"), pixels[:, 2:6])
    stretched = report(*arguments, "--shape", "1x3x4x4", "--fit", "stretch")["inputs"][0]["picture"]
    assert (stretched["source"], stretched["target"]) == ([0, 0, 8, 4], [0, 0, 4, 4])
    text = tiercel(*arguments, "--shape", "1x3x8x8", "--fit", "letterbox", "--fill", "1,2,3").stdout
    assert "letterbox: its 8x4 at 0,0 become the input's 8x4 at 0,2" in text
    expected = np.full((8, 8, 3), [1, 2, 3])
    expected[2:6] = pixels
    np.testing.assert_array_equal(pixels_of("out.png"), expected)


def test_output_follows_metadata_or_options() -> None:
    graph = identity("float[1, 3, 1, 1]")
    tiercel("run", write_model(graph), "10,20,30", "--output", "out.png")
    assert pixels_of("out.png").tolist() == [[[30, 20, 10]]]
    tiercel("run", write_model(graph), "10,20,30", "--channel-order", "rgb", "--output", "out.png")
    assert pixels_of("out.png").tolist() == [[[10, 20, 30]]]
    model = write_model(graph, BitmapPixelFormat="Rgb8", NominalPixelRange="Normalized_0_1")
    assert "NCHW, RGB, 0..1" in tiercel("run", model, "0,0.2,1", "--output", "out.png").stdout
    assert pixels_of("out.png").tolist() == [[[0, 51, 255]]]


def test_gray_mask_of_a_colour_picture() -> None:
    pixels = write_noise()
    model = write_model(
        """(float[1, 3, 4, 8] x) => (float[1, 1, 4, 8] y, float total)
        { t = ReduceMax<axes = [1]>(x) y = Sigmoid(t) total = ReduceSum<keepdims = 0>(y) }"""
    )
    normalised = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    mask = 1 / (1 + np.exp(-normalised.max(axis=2)))
    tiercel("run", model, "a.png", *IMAGENET.split(), "--output", "out.png")
    np.testing.assert_allclose(pixels_of("out.png"), 255 * mask, atol=0.51)
    tiercel("run", model, "a.png", *IMAGENET.split(), "--output-range=-1..1", "-o", "out.png")
    np.testing.assert_allclose(pixels_of("out.png"), 127.5 * (mask + 1), atol=0.51)


def test_jpeg() -> None:
    model = write_model(identity("uint8[1, 1, 1, 3]"))
    tiercel("run", model, "40,120,200", "--layout", "nhwc", "-o", "out.JPEG")
    assert Path("out.JPEG").read_bytes().startswith(b"\xff\xd8")
    np.testing.assert_allclose(pixels_of("out.JPEG"), [[[200, 120, 40]]], atol=2)


@pytest.mark.parametrize(
    ("declared", "arguments", "word"),
    [
        ("float[3]", "1,2,3 -o out.png", "'y', float32[3]"),
        ("float[3]", "1,2,3 --output-range 0..1", "--output-range"),
        ("float[1, 3, 1, 1]", "1,2,3 --fit crop -o out.png", "picture options"),
        ("float[1, 3, 4, 4]", "a.png a.png", "2"),
        ("float[1, 3, 4, 4]", "a.png --region 1,2,3", "LEFT,TOP,WIDTH,HEIGHT"),
        ("float[1, 3, 4, 4]", "a.png --region 6,0,4,4", "region"),
        ("float[1, 3, 4, 4]", "a.png --fill 1", "letterbox"),
    ],
)
def test_refusals(declared: str, arguments: str, word: str) -> None:
    write_noise()
    model = write_model(identity(declared))
    assert_refused("run", model, *arguments.split(), code=BAD_ARGUMENT, words=[word])
    assert not Path("out.png").exists()


def test_candy_is_within_a_level_of_onnxruntime(shared: Path) -> None:
    onnxruntime = pytest.importorskip("onnxruntime")
    model, picture = shared / "models/candy_720/model.onnx", shared / "media/fish_720.png"
    tiercel("run", model, picture, "--output", "out.png")
    session = onnxruntime.InferenceSession(model)
    bgr = pixels_of(str(picture))[..., 2::-1].transpose(2, 0, 1)[None].astype(np.float32)
    [result] = session.run(None, {session.get_inputs()[0].name: bgr})
    expected = np.rint(result[0, ::-1].transpose(1, 2, 0).clip(0, 255))
    assert np.abs(pixels_of("out.png") - expected).max() <= 1
