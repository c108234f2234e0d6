"""Fourier transforms against NumPy's, and the windows and mel weights that go with them."""

import numpy as np
import pytest

from one_node import assert_same, check, check_error, make_node_model, make_session

i64 = np.int64
ONE_WAY = ("fixed",)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def joined(parts):
    parts = parts.astype(np.float64)
    return parts[..., 0] + 1j * parts[..., 1] if parts.shape[-1] == 2 else parts[..., 0]


def split(numbers, dtype):
    parts = [numbers.real, numbers.imag] if np.iscomplexobj(numbers) else [numbers]
    return np.stack(parts, -1).astype(dtype)


# The parts of the input, the attributes, and NumPy's function.
KINDS = {
    "complex": (2, {}, np.fft.fft),
    "real": (1, {}, np.fft.fft),
    "inverse": (2, {"inverse": 1}, np.fft.ifft),
    "inverse_of_real": (1, {"inverse": 1}, np.fft.ifft),
    "one_sided": (1, {"onesided": 1}, np.fft.rfft),
    "inverse_one_sided": (2, {"inverse": 1, "onesided": 1}, np.fft.irfft),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", KINDS)
def test_one_session_transforms_every_kind_of_length(kind, dtype):
    parts, attributes, transform = KINDS[kind]
    x = normal(3, 5000, parts, dtype=dtype)
    session = make_session(make_node_model("DFT", [x, i64(1)], **attributes), threads=2)
    for length in [*range(1, 70), 134, 400, 1001, 61 * 59, 4096, 4999, 2 * 4999, 65537]:
        expected = split(transform(joined(x), length, axis=1), dtype)
        (found,) = session.run(None, {"x0": x, "x1": np.array(length)})
        assert_same(found, expected, rtol=0, atol=16 * np.finfo(dtype).eps * abs(expected).max())


@pytest.mark.parametrize("axis", [0, 1, -2, -4])
@pytest.mark.parametrize("kind", KINDS)
def test_dft_along_an_axis(kind, axis):
    parts, attributes, transform = KINDS[kind]
    x = normal(3, 6, 5, parts)
    expected = split(transform(joined(x), axis=axis % 4), np.float32)
    check("DFT", [x, None, i64(axis)], expected, **attributes)
    check("DFT", [x], expected, opset=17, axis=axis, variants=ONE_WAY, **attributes)


def test_default_axis_depends_on_the_opset():
    x = normal(2, 3, 4, 2, dtype=np.float16)
    check("DFT", [x], split(np.fft.fft(joined(x), axis=1), np.float16), opset=17)
    check("DFT", [x], split(np.fft.fft(joined(x), axis=2), np.float16), opset=20)


def test_empty_signals():
    check("DFT", [normal(0, 4, 1)], normal(0, 4, 2))
    check("DFT", [normal(2, 0, 1), np.int32(3)], np.zeros((2, 3, 2), np.float32))
    check("STFT", [normal(0, 8, 1), i64(2), None, i64(4)], normal(0, 3, 3, 2))


@pytest.mark.parametrize(("parts", "one_sided"), [((), 1), ((1,), 1), ((1,), 0), ((2,), 0)])
@pytest.mark.parametrize("length", [7, 12, 50])
def test_stft(length, parts, one_sided):
    x, window = normal(2, 50, *parts), normal(length)
    signal = joined(x) if parts else x
    frames = np.lib.stride_tricks.sliding_window_view(signal, length, axis=1)[:, ::3]
    transform = np.fft.rfft if one_sided else np.fft.fft
    check(
        "STFT", [x, i64(3), window], split(transform(frames * window), x.dtype), onesided=one_sided
    )
    plain = [x, i64(3), None, None if length == 50 else i64(length)]
    check("STFT", plain, split(transform(frames), x.dtype), onesided=one_sided)


@pytest.mark.parametrize("op", ["BlackmanWindow", "HammingWindow", "HannWindow"])
def test_windows(op):
    check(op, [np.int32(33)], "reference", periodic=0, output_datatype=11)
    check(op, [i64(8)], "reference", output_datatype=6)
    check(op, [i64(0)], np.zeros(0, np.float16), output_datatype=10)


@pytest.mark.parametrize(("bands", "length"), [(80, 400), (5, 33), (0, 8)])
def test_mel_weights(bands, length):
    inputs = [i64(bands), i64(length), i64(16000), np.float32(20), np.float32(7600)]
    check("MelWeightMatrix", inputs, "reference", output_datatype=11)


def test_mel_edge_on_a_bin_stays_there():
    inputs = [*i64([1, 15, 8000]), *np.float32([1000, 4000])]
    check("MelWeightMatrix", inputs, np.float32([0, 0, 0, 1, 0.5, 0, 0, 0])[:, None])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("DFT", [normal(2, 4, 3)], {}, "last axis of size 1 or 2"),
        ("DFT", [normal(2, 4, 2), None, i64(-1)], {}, "axis before the last"),
        ("DFT", [normal(2, 4, 2), i64(0)], {}, "positive length"),
        ("DFT", [normal(2, 4, 2)], {"onesided": 1}, "expected real input"),
        ("DFT", [normal(2, 1, 2)], {"onesided": 1, "inverse": 1}, "positive length"),
        ("STFT", [normal(1, 8, 1), i64(0), None, i64(4)], {}, "positive frame_step"),
        ("STFT", [normal(1, 8, 1), i64(1), None, i64(9)], {}, "frame length from 1 to 8"),
        ("STFT", [normal(1, 8, 1), i64(1), normal(3), i64(4)], {}, r"shape \[4\]"),
        ("HannWindow", [i64(-1)], {}, "0 or more"),
        ("HannWindow", [i64(4)], {"output_datatype": 8}, "floats or integers"),
        ("MelWeightMatrix", [*i64([4, 16, 100]), *np.float32([0, 900])], {}, "half the sample"),
        ("MelWeightMatrix", [*i64([4, 16, 100]), *np.float32([np.nan, 9])], {}, "edges that rise"),
    ],
)
def test_bad_input(op, inputs, attributes, message):
    check_error(op, inputs, message, **attributes)


def test_short_flat_frames_keep_their_faint_bins():
    """A vocoder divides each bin's parts, so none that has a value may cancel to zero."""
    rng = np.random.default_rng(0)
    signal = (-0.0689 + 1e-8 * rng.standard_normal((1, 400, 1))).astype(np.float32)
    window = np.hanning(21)[:20].astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(signal[0, :, 0], 20)[::5]
    bins = np.fft.rfft(frames.astype(np.float64) * window)
    expected = np.stack([bins.real, bins.imag], -1)[None].astype(np.float32)
    check("STFT", [signal, np.int64(5), window], expected, atol=1e-14)


def test_the_hamming_window_has_other_factors_from_opset_29():
    check("HammingWindow", [i64(9)], np.float32(np.hamming(9)), opset=29, periodic=0)
    node = {"opset": 29, "periodic": 0, "alpha": 0.5, "beta": 0.5}
    check("HammingWindow", [i64(9)], np.float32(np.hanning(9)), **node)
