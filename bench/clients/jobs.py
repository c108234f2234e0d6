"""What a user of each package would write. It knows nothing of Tiercel.

    python jobs.py JOB FOLDER SECONDS ANSWER

does the job on the inputs in FOLDER, again and again for SECONDS, and pickles what it found.
"""

import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
RATE = 16_000

# What must be equal on both engines, and what must be close.
Answer = tuple[list[str], Any]
Work = Callable[[], Answer]


def magika(folder: Path) -> Work:
    from magika import Magika

    classifier = Magika()
    patterns = "bench/*.py", "cli/*.cc", "docs/*.md", "examples/demo/*", "scripts/*.sh"
    paths = [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]

    def work() -> Answer:
        results = classifier.identify_paths(paths)
        return [str(each.output.label) for each in results], [each.score for each in results]

    return work


def rapidocr(folder: Path) -> Work:
    from rapidocr import RapidOCR

    reader = RapidOCR(params={"Global.log_level": "error"})

    def work() -> Answer:
        page = reader(folder / "page.png")
        return list(page.txts), page.scores

    return work


def faster_whisper(folder: Path) -> Work:
    from faster_whisper import vad

    speech = np.load(folder / "speech.npy")
    options = vad.VadOptions(min_silence_duration_ms=800)
    vad.get_vad_model()

    def work() -> Answer:
        spans = vad.get_speech_timestamps(speech, options)
        return [f"{span['start']}-{span['end']}" for span in spans], []

    return work


def piper_tts(folder: Path) -> Work:
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(folder / "voice.onnx")
    text = (folder / "spoken.txt").read_text(encoding="utf-8")
    # No two engines draw the same noise.
    config = SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def work() -> Answer:
        sentences = [chunk.audio_float_array for chunk in voice.synthesize(text, config)]
        return [str(len(samples)) for samples in sentences], np.concatenate(sentences)

    return work


def sherpa_onnx(folder: Path) -> Work:
    import sherpa_onnx

    speech = np.load(folder / "speech.npy")
    config = sherpa_onnx.VadModelConfig(sample_rate=RATE)
    config.silero_vad.model = str(folder / "silero_vad.onnx")
    config.silero_vad.min_silence_duration = 0.8
    detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=100)

    def work() -> Answer:
        detector.reset()
        for start in range(0, len(speech), config.silero_vad.window_size):
            detector.accept_waveform(speech[start : start + config.silero_vad.window_size])
        detector.flush()
        spans = []
        while not detector.empty():
            spans.append(f"{detector.front.start}+{len(detector.front.samples)}")
            detector.pop()
        return spans, []

    return work


JOBS: dict[str, Callable[[Path], Work]] = {
    "magika": magika,
    "rapidocr": rapidocr,
    "faster-whisper": faster_whisper,
    "piper-tts": piper_tts,
    "sherpa-onnx": sherpa_onnx,
}


def find_evidence() -> str:
    """The engines' native modules in this process, and the release that sherpa-onnx was told."""
    sherpa = sys.modules.get("sherpa_onnx")
    maps = Path("/proc/self/maps").read_text(encoding="utf-8", errors="replace")
    return f"{maps}release {sherpa.onnxruntime_version if sherpa else None}"


def main(job: str, folder: str, seconds: str, answer: str) -> None:
    start = time.perf_counter()
    work = JOBS[job](Path(folder))
    words, numbers = work()
    first = time.perf_counter() - start
    later: list[float] = []
    while sum(later) < float(seconds):
        start = time.perf_counter()
        work()
        later.append(time.perf_counter() - start)
    found = words, np.asarray(numbers, np.float64), first, later, find_evidence()
    Path(answer).write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
