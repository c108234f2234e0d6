"""The sets of models on which Tiercel's speed is judged."""

from collections.abc import Sequence
from pathlib import Path

from bench.cases import BUILT_IN

# By title: a built-in name, or a folder in one of the two places, perhaps behind a kind of series.
SUITES = {
    "vision": {
        "SqueezeNet 1.1": "squeezenet",
        "ResNet-50": "resnet50",
        "MobileNetV2": "mobilenetv2",
        "ShuffleNet v1": "shufflenet",
        "Candy style transfer": "trained/candy_224",
        "Super-resolution": "trained/super_resolution",
        "YOLOX-Nano": "trained/yolox_nano",
        "PP-OCRv3 detection": "trained/ppocr_v3_det",
        "YuNet": "trained/yunet",
        "UltraFace RFB-320": "trained/ultraface_rfb320",
        "LYT-Net": "trained/lyt_net",
    },
    "encoders": {
        "MiniLM, 128 tokens": "exported/minilm",
        "MiniLM, 8 to 64 tokens": "sentences:exported/minilm",
        "ViT-B/16": "exported/vit",
        "Whisper-tiny encoder": "exported/whisper_encoder",
    },
    "decoders": {
        "SmolLM2, PyTorch's export": "decode:exported/smollm2",
        "SmolLM2, GenAI's export": "decode:exported/smollm2_genai",
        "SmolLM2, 4 bits": "decode:exported/smollm2_genai_int4",
    },
    "quantised": {
        "SqueezeNet, QDQ": "trained/squeezenet_int8_qdq",
        "UltraFace, QOperator": "trained/ultraface_int8_qoperator",
        "MiniLM, dynamic int8": "exported/minilm_int8",
    },
    "small": {
        "Silero VAD": "trained/silero_vad",
        "GTCRN": "trained/gtcrn",
        "Basic Pitch": "trained/basic_pitch",
        "Magika": "trained/magika",
        "Forest, 1 row": "forest_1",
        "Forest, 10,000 rows": "forest_10000",
    },
}


def expand(names: Sequence[str], trained: Path, exported: Path) -> tuple[dict[str, str], list[str]]:
    """Built-in names and folders by title, and the folders of the suites that are not there."""
    places = {"trained": trained.absolute(), "exported": exported.absolute()}
    titles = {entry: title for suite in SUITES.values() for title, entry in suite.items()}
    models = {}
    missing = []
    for name in names:
        if name not in SUITES:
            models[titles[name] if name in BUILT_IN else name] = name
        for title, entry in SUITES.get(name, {}).items():
            if entry in BUILT_IN:
                models[title] = entry
                continue
            series, colon, path = entry.rpartition(":")
            place, _, leaf = path.partition("/")
            folder = places[place] / leaf
            if (folder / "model.onnx").is_file():
                models[title] = f"{series}{colon}{folder}"
            else:
                missing.append(str(folder))
    return models, missing
