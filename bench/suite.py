"""The eleven vision networks on which Tiercel's speed is judged."""

from collections.abc import Sequence
from pathlib import Path

from bench.networks import NETWORKS

NAME = "vision"

# Those that are not built in are trained models, in folders of these names.
TITLES = {
    "squeezenet": "SqueezeNet 1.1",
    "resnet50": "ResNet-50",
    "mobilenetv2": "MobileNetV2",
    "shufflenet": "ShuffleNet v1",
    "candy_224": "Candy style transfer",
    "super_resolution": "Super-resolution",
    "yolox_nano": "YOLOX-Nano",
    "ppocr_v3_det": "PP-OCRv3 detection",
    "yunet": "YuNet",
    "ultraface_rfb320": "UltraFace RFB-320",
    "lyt_net": "LYT-Net",
}


def find_missing(trained: Path) -> list[str]:
    return [
        name
        for name in TITLES
        if name not in NETWORKS and not (trained / name / "model.onnx").is_file()
    ]


def expand(names: Sequence[str], trained: Path) -> dict[str, str]:
    """Built-in names and folders by title. The suite's name stands for all of it that is there."""
    missing = find_missing(trained)
    suite = {
        title: name if name in NETWORKS else str(trained.absolute() / name)
        for name, title in TITLES.items()
        if name not in missing
    }
    models: dict[str, str] = {}
    for name in names:
        models |= suite if name == NAME else {TITLES[name] if name in NETWORKS else name: name}
    return models
