"""Pictures from Python: frames, files and PIL images, as inputs and outputs."""

import gc
import io
import runpy
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import tiercel
from bound_models import load, start_script
from places import EXAMPLES
from tiercel import InvalidArgumentError, Picture

RGB = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
BGR_PLANES = RGB[..., ::-1].transpose(2, 0, 1)[None]


def copying(shape="n, 3, h, w", element="float"):
    return load(f"g ({element}[{shape}] x) => ({element}[{shape}] y) {{ y = Identity(x) }}")


def seen(pictures, session=None, **options):
    """What a model gets when the pictures are bound to it."""
    session = session or copying()
    binding = session.io_binding()
    binding.bind_picture_input("x", pictures, **options)
    session.run_with_iobinding(binding)
    return binding.get_output("y").numpy()


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize("step", [1, 2, -1])
@pytest.mark.parametrize("format", ["bgra", "RGBA", "bgr", "rgb"])
def test_a_frame_views_its_array(format, step):
    pixels = np.zeros((6 * abs(step), 13, len(format)), np.uint8)[::step, 2:12]
    frame = Picture(pixels, format)
    pixels[..., :3] = RGB if format.lower().startswith("rgb") else RGB[..., ::-1]
    assert (frame.format, frame.width, frame.height) == (format.lower(), 10, 6)
    assert frame.numpy().ctypes.data == pixels.ctypes.data
    assert_array_equal(frame.numpy(), pixels)
    del pixels
    gc.collect()
    assert_array_equal(seen(frame), BGR_PLANES)


def test_a_buffer_with_padding():
    padded = b"".join(row.tobytes() + b"pad" for row in RGB)
    frame = Picture.from_buffer(padded, "rgb", 10, 6, stride=33)
    assert_array_equal(seen(frame), BGR_PLANES)
    assert not frame.numpy().flags.writeable
    assert_array_equal(Picture.from_buffer(padded, "rgb", 10, 6, -33).numpy(), RGB[::-1])


def test_gray_and_nv12():
    assert_array_equal(seen(Picture(RGB[..., 0].copy(), "gray"))[0], [RGB[..., 0]] * 3)
    both = np.empty((9, 16), np.uint8)[:, :10]
    both[:6], both[6:, 0::2], both[6:, 1::2] = 81, 90, 240
    joined = Picture(both, "nv12")
    apart = Picture.nv12(joined.numpy().copy(), joined.chroma().copy())
    assert (joined.height, joined.chroma().shape) == (6, (3, 5, 2))
    assert_array_equal(np.asarray(Picture(RGB, "rgb")), RGB)
    with pytest.raises(tiercel.InvalidArgumentError, match="two arrays"):
        np.asarray(joined)
    # BT.601 gives pure red those three numbers.
    for frame in (joined, apart):
        assert_allclose(
            seen(frame).transpose(0, 2, 3, 1), np.full((1, 6, 10, 3), [0, 0, 255]), atol=1
        )


def test_a_batch_of_every_kind_of_source(tmp_path):
    image = Image.fromarray(RGB)
    path = tmp_path / "größe.JPG"
    path.write_bytes(encoded(image))
    sources = [Picture(RGB, "rgb"), image, path, str(path), encoded(image)]
    assert_array_equal(seen(sources), np.repeat(BGR_PLANES, 5, axis=0))
    for pair in (sources[:2], [image, image]):
        assert_array_equal(copying().run(None, {"x": pair})[0], np.repeat(BGR_PLANES, 2, axis=0))


@pytest.mark.parametrize("method", ["bind_picture_input", "bind_cpu_input"])
def test_each_run_reads_frames_and_pil_images_anew(method):
    session = copying()
    frame, image = Picture.zeros("bgra", 4, 4), Image.new("RGB", (4, 4))
    for picture, paint in (
        (frame, lambda: frame.numpy().fill(9)),
        (image, lambda: image.paste((9, 9, 9), (0, 0, 4, 4))),
    ):
        binding = session.io_binding()
        getattr(binding, method)("x", picture)
        paint()
        session.run_with_iobinding(binding)
        assert_array_equal(binding.get_output("y").numpy(), np.full((1, 3, 4, 4), 9))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", Image.MODES)
def test_every_mode_of_pil(mode):
    level = 255 if mode == "1" else 102
    if mode.startswith("I;16"):
        image = Image.frombytes(mode, (3, 2), bytes([level]) * 12)
    else:
        image = Image.new("RGB", (3, 2), (level,) * 3)
        for step in ({"La": "LA", "RGBa": "RGBA"}.get(mode, mode), mode):
            image = image.convert(step)
    assert image.mode == mode
    assert_allclose(seen(image), np.full((1, 3, 2, 3), level), atol=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "contents",
    [
        encoded(Image.fromarray(RGB[..., 0])),
        encoded(Image.fromarray(np.dstack([RGB, RGB[..., 0]]))),
        encoded(Image.fromarray(RGB).quantize(4), transparency=bytes([0, 9, 255, 70])),
        encoded(Image.fromarray(RGB[..., 0] * np.uint16(256) + RGB[..., 1])),
    ],
    ids=["gray", "transparent", "palette", "deep"],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_a_pil_image_is_read_as_its_file_is(contents, channels):
    session = copying(f"1, {channels}, 6, 10")
    assert_array_equal(seen(Image.open(io.BytesIO(contents)), session), seen(contents, session))


def test_exif_orientation_of_a_pil_image():
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.open(io.BytesIO(encoded(Image.fromarray(RGB), exif=exif)))
    assert_array_equal(Picture.from_pil(image).numpy(), np.rot90(RGB, -1))
    assert image.size == (10, 6)


@pytest.mark.parametrize(("element", "dtype"), [("float", "f4"), ("float16", "f2")])
def test_the_options_of_normalisation(element, dtype):
    mean, deviation = [0.485, 0.456, 0.406], np.array([0.229, 0.224, 0.225])
    options = {"order": "RGB", "layout": "nhwc", "mean": mean, "deviation": deviation}
    session = copying("1, 6, 10, 3", element)
    frame = Picture(RGB, "rgb")
    bound = seen(frame, session, range=(0, 1), **options)
    assert_allclose(bound[0], (RGB / 255 - mean) / deviation, atol=2e-3 if dtype == "f2" else 1e-5)
    assert_array_equal(session.picture_to_tensor("x", frame, range="0..1", **options), bound)
    filled = np.empty((1, 6, 10, 3), dtype)
    tiercel.fill_tensor(filled, frame, range=[0, 1], **options)
    assert_array_equal(filled, bound, strict=True)
    assert_array_equal(tiercel.to_pictures(filled, range=(0, 1), **options)[0].numpy(), RGB)


def test_the_options_of_geometry():
    frame = Picture(RGB, "rgb")
    assert_array_equal(seen(frame, copying("1, 3, 6, 6", "uint8")), BGR_PLANES[..., 2:8])
    assert_array_equal(seen(frame, region=(1, 2, 4, 3)), BGR_PLANES[..., 2:5, 1:5])
    square = copying("1, 3, 10, 10")
    expected = np.pad(BGR_PLANES, [(0, 0), (0, 0), (2, 2), (0, 0)], constant_values=114)
    assert_array_equal(seen(frame, square, fit="letterbox", fill=114), expected)
    placement = copying("1, 3, 20, 20").place_picture("x", frame, fit="letterbox")
    assert (placement.source, placement.target) == ((0, 0, 10, 6), (0, 4, 20, 12))
    assert placement.to_picture(20, 16) == (10, 6)


def test_an_output_fills_the_very_frames(tmp_path):
    session = copying()
    memory = np.zeros((6, 12, 4), np.uint8)
    frames = [Picture(memory[:, :10], "bgra"), Picture.zeros("rgb", 10, 6)]
    binding = session.io_binding()
    binding.bind_picture_input("x", [Picture(RGB, "rgb")] * 2)
    binding.bind_picture_output("y", frames)
    session.run_with_iobinding(binding)
    assert binding.get_output("y") is frames
    assert_array_equal(memory[:, :10], np.dstack([RGB[..., ::-1], np.full((6, 10), 255)]))
    assert not memory[:, 10:].any()
    for index, frame in enumerate(frames):
        frame.save(tmp_path / f"{index}.PNG")
        assert_array_equal(Image.open(tmp_path / f"{index}.PNG").convert("RGB"), RGB)
    frames[0].save(tmp_path / "é.jpg", quality=80)
    assert Image.open(tmp_path / "é.jpg").format == "JPEG"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Picture(RGB, "yuv"), "found 'yuv'"),
        (lambda: Picture(RGB, "bgra"), r"width, 4\] for bgra, found uint8\[6, 10, 3\]"),
        (lambda: Picture(RGB / 255, "rgb"), "found float64"),
        (lambda: Picture(RGB[..., ::-1], "bgr"), "contiguous rows"),
        (lambda: Picture(np.broadcast_to(RGB[0], RGB.shape), "rgb"), "contiguous rows"),
        (lambda: Picture(np.zeros((4, 4), np.uint8), "nv12"), "multiple of 3"),
        (lambda: Picture.from_buffer(bytes(179), "rgb", 10, 6), "179"),
        (lambda: Picture.zeros("rgb", 2**70, 1), "integers"),
        (lambda: Picture.zeros("rgb", 2, 2).save("a.jpg", 0), "quality"),
        (lambda: seen(RGB), r"Picture\(array, 'bgr'\)"),
        (lambda: seen([]), "picture"),
        (lambda: seen(Picture(RGB, "rgb"), size=3), "found 'size'"),
        (lambda: seen(Picture(RGB, "rgb"), range=(0, 2)), "range"),
        (lambda: seen(Picture(RGB, "rgb"), mean=[1, 2]), "mean"),
        (lambda: seen(Picture(RGB, "rgb"), fill=256), "fill"),
        (lambda: seen(Picture(RGB, "rgb"), region=(8, 0, 4, 4)), "region"),
        (lambda: tiercel.fill_tensor(np.zeros((1, 3, 2, 4), "f4")[..., ::2], []), "in place"),
        (lambda: copying().io_binding().bind_picture_output("y", "out.png"), "a Picture"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InvalidArgumentError, match=message):
        call()


def test_files_that_are_no_pictures(tmp_path):
    with pytest.raises(FileNotFoundError):
        Picture.load(tmp_path / "absent.png")
    with pytest.raises(InvalidArgumentError):
        Picture.load(b"no picture")


def test_pillow_is_optional():
    script = """
        import sys
        sys.modules["PIL"] = None
        import numpy, tiercel
        tiercel.fill_tensor(numpy.zeros((1, 3, 2, 2), "f4"), sys.argv[1])
    """
    process = start_script(script, EXAMPLES / "demo" / "sample.png")
    assert (process.communicate()[1], process.returncode) == ("", 0)


def test_the_example(monkeypatch, capsys, tmp_path):
    paths = [EXAMPLES / "demo/model.onnx", EXAMPLES / "demo/sample.png", tmp_path / "seen.png"]
    monkeypatch.setattr(sys, "argv", ["pictures.py", *map(str, paths)])
    runpy.run_path(str(EXAMPLES / "pictures.py"))
    assert capsys.readouterr().out == "class 9\n"
    assert_allclose(Picture.load(paths[2]).numpy() * 1.0, Picture.load(paths[1]).numpy(), atol=1)
