"""Writes pretrained transformers as folders that the benchmark and the examples take.

    python bench/export_transformers.py FOLDER [NAME ...]

It downloads from the Hugging Face hub, and needs torch, transformers, onnxscript and
onnxruntime-genai, which nothing else here does.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import torch
import transformers
from huggingface_hub import hf_hub_download, snapshot_download
from numpy.typing import NDArray
from torch import nn

ENCODER = "Xenova/all-MiniLM-L6-v2"
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 128


def write_tensors(folder: Path, prefix: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    data_set = folder / "test_data_set_0"
    data_set.mkdir(exist_ok=True)
    for index, (name, array) in enumerate(arrays.items()):
        tensor = onnx.numpy_helper.from_array(array, name)
        onnx.save_tensor(tensor, data_set / f"{prefix}_{index}.pb")


def copy_tokenizer(repository: str, folder: Path) -> None:
    shutil.copyfile(hf_hub_download(repository, "tokenizer.json"), folder / "tokenizer.json")


def fetch_minilm(file: str, folder: Path) -> None:
    """The hub has it as ONNX. With no outputs in the folder, ONNX Runtime's count as right."""
    shutil.copyfile(hf_hub_download(ENCODER, f"onnx/{file}"), folder / "model.onnx")
    copy_tokenizer(ENCODER, folder)
    tokens = np.random.default_rng(0).integers(1000, 30000, (1, TOKENS))
    feed = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }
    write_tensors(folder, "input", feed)


class FirstOutput(nn.Module):  # type: ignore[misc]  # PyTorch is not type-checked here.
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.network(features)[0]


def export_encoder(network: nn.Module, shape: tuple[int, ...], folder: Path) -> None:
    network = FirstOutput(network).eval()
    features = torch.randn(shape)
    torch.onnx.export(
        network,
        (features,),
        folder / "model.onnx",
        input_names=["features"],
        output_names=["result"],
        external_data=False,
        verbose=False,
    )
    write_tensors(folder, "input", {"features": features.numpy()})
    write_tensors(folder, "output", {"result": network(features).numpy()})


def export_vit(folder: Path) -> None:
    network = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export_encoder(network, (1, 3, 224, 224), folder)


def export_whisper_encoder(folder: Path) -> None:
    network = transformers.WhisperModel.from_pretrained("openai/whisper-tiny")
    export_encoder(network.encoder, (1, 80, 3000), folder)


class WithCache(nn.Module):  # type: ignore[misc]
    """A decoder whose cache goes in and out as plain tensors: keys and values for each layer."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(
        self,
        tokens: torch.Tensor,
        mask: torch.Tensor,
        positions: torch.Tensor,
        past: list[torch.Tensor],
    ) -> list[torch.Tensor]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        result = self.network(
            input_ids=tokens, attention_mask=mask, position_ids=positions, past_key_values=cache
        )
        layers = result.past_key_values.layers
        return [result.logits, *(part for layer in layers for part in (layer.keys, layer.values))]


def export_decoder(folder: Path) -> None:
    """With PyTorch's exporter and standard operators, under the names that the hub's models use."""
    network = transformers.AutoModelForCausalLM.from_pretrained(DECODER, dtype=torch.float32)
    config = network.config
    parts = [f"{i}.{part}" for i in range(config.num_hidden_layers) for part in ("key", "value")]
    # The exporter would take a size of 0 or 1 for a fixed one.
    batch, new, old = 2, 3, 4
    inputs = (
        torch.zeros(batch, new, dtype=torch.int64),
        torch.ones(batch, old + new, dtype=torch.int64),
        torch.arange(old, old + new).repeat(batch, 1),
        [torch.zeros(batch, config.num_key_value_heads, old, config.head_dim) for _ in parts],
    )
    torch.onnx.export(
        WithCache(network).eval(),
        inputs,
        folder / "model.onnx",
        input_names=["input_ids", "attention_mask", "position_ids"]
        + [f"past_key_values.{part}" for part in parts],
        output_names=["logits"] + [f"present.{part}" for part in parts],
        dynamic_shapes=(
            {0: "batch", 1: "new"},
            {0: "batch", 1: "total"},
            {0: "batch", 1: "new"},
            [{0: "batch", 2: "old"} for _ in parts],
        ),
        external_data=False,
        verbose=False,
    )
    copy_tokenizer(DECODER, folder)


def build_decoder(precision: str, folder: Path) -> None:
    """With ONNX Runtime's model builder, which writes the operators that are fastest there."""
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
    with tempfile.TemporaryDirectory() as cache:
        source = ["--input", snapshot_download(DECODER), "--cache_dir", cache]
        target = ["--output", str(folder), "--precision", precision, "--execution_provider", "cpu"]
        subprocess.run([*builder, *source, *target], check=True)


MODELS: dict[str, Callable[[Path], None]] = {
    "minilm": partial(fetch_minilm, "model.onnx"),
    "minilm_int8": partial(fetch_minilm, "model_quantized.onnx"),
    "vit": export_vit,
    "whisper_encoder": export_whisper_encoder,
    "smollm2": export_decoder,
    "smollm2_genai": partial(build_decoder, "fp32"),
    "smollm2_genai_int4": partial(build_decoder, "int4"),
}

# Where activations are rounded to 8 bits, the last bit of a sum can tip one. ONNX Runtime differs
# from itself by 0.034 on MiniLM when it does not optimise, and by 0.014 on SmolLM2 when it does
# not round.
TOLERANCES = {"minilm_int8": 0.05, "smollm2_genai_int4": 0.05}


def main() -> None:
    parser = argparse.ArgumentParser(description="Write pretrained transformers as ONNX folders.")
    parser.add_argument("folder", type=Path, help="gets one folder for each model")
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(MODELS)}")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in MODELS:
            parser.error(f"expected one of {', '.join(MODELS)}; found '{name}'")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or MODELS:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch, torch.no_grad():
            draft = Path(scratch) / name
            draft.mkdir()
            torch.manual_seed(0)
            MODELS[name](draft)
            if name in TOLERANCES:
                (draft / "tolerance.txt").write_text(f"{TOLERANCES[name]}\n")
            shutil.rmtree(arguments.folder / name, ignore_errors=True)
            draft.rename(arguments.folder / name)


if __name__ == "__main__":
    main()
