"""Unmodified packages from PyPI give the same answers on both engines."""

import pytest

from bench.clients.inputs import FOLDER, SPOKEN, WRITTEN, prepare
from bench.clients.race import differences, run_job


def agreed_answer(job):
    prepare(FOLDER)
    ours, theirs = (run_job(job, engine, FOLDER) for engine in ("tiercel", "onnxruntime"))
    assert differences(ours, theirs) == []
    return ours


def test_rapidocr_reads_a_page():
    assert agreed_answer("rapidocr").words == list(WRITTEN)


@pytest.mark.parametrize("job", ["faster-whisper", "sherpa-onnx"])
def test_a_voice_filter_finds_each_sentence(job):
    assert len(agreed_answer(job).words) == len(SPOKEN)


def test_piper_speaks():
    samples = agreed_answer("piper-tts").numbers
    assert len(samples) > 100_000
    assert max(samples) > 0.5
