"""Makes the jobs' inputs once: a page, a voice, and speech in that voice."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bench.clients.jobs import RATE, ROOT

FOLDER = ROOT / "build/clients"
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

WRITTEN = (
    "A tiercel is a male falcon",
    "It is a third smaller than the female",
    "Order 4711 was shipped on 3 March",
    "The total comes to 128.50 euros",
    "Please keep this receipt",
    "Thank you for your visit",
)
SPOKEN = (
    "The falcon circled high above the quiet valley.",
    "Nobody on the ground had noticed it yet.",
    "Then it folded its wings and dropped like a stone.",
    "A moment later the field was empty again.",
)


def _write_page(path: Path) -> None:
    from PIL import Image, ImageDraw, ImageFont

    page = Image.new("RGB", (800, 600), "white")
    for row, line in enumerate(WRITTEN):
        ImageDraw.Draw(page).text((40, 40 + 90 * row), line, "black", ImageFont.load_default(36))
    page.save(path)


def _write_speech(folder: Path) -> None:
    """The sentences, with two seconds of silence round each."""
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(folder / "voice.onnx")
    silence = np.zeros(2 * RATE)
    parts = [silence]
    for chunk in voice.synthesize(
        " ".join(SPOKEN), SynthesisConfig(noise_scale=0, noise_w_scale=0)
    ):
        samples = chunk.audio_float_array
        places = np.arange(0, len(samples), chunk.sample_rate / RATE)
        parts += [np.interp(places, np.arange(len(samples)), samples), silence]
    np.save(folder / "speech.npy", np.concatenate(parts).astype(np.float32))


def prepare(folder: Path) -> None:
    """Downloads the voice, of 60 MB, from the Hugging Face hub."""
    if folder.is_dir():
        return
    from huggingface_hub import hf_hub_download

    draft = folder.with_suffix(".draft")
    draft.mkdir(parents=True, exist_ok=True)
    for suffix in "", ".json":
        shutil.copyfile(hf_hub_download(VOICE[0], VOICE[1] + suffix), draft / f"voice.onnx{suffix}")
    # Importing it would need PyTorch.
    silero = find_spec("silero_vad")
    if silero is None or silero.origin is None:
        raise ImportError("expected the package silero-vad, which `make test-drop-in` installs")
    shutil.copy(Path(silero.origin).parent / "data/silero_vad.onnx", draft)
    (draft / "spoken.txt").write_text(" ".join(SPOKEN), encoding="utf-8")
    _write_page(draft / "page.png")
    _write_speech(draft)
    draft.rename(folder)
