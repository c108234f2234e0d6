"""Exports well-known networks with PyTorch's own exporter, as folders that the benchmark takes.

    python bench/export_torch.py FOLDER [NAME ...]

It needs torch, torchvision and onnxscript, which nothing else here does. The weights are seeded
random numbers, so nothing is downloaded. The expected outputs are PyTorch's.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import onnx
import torch
from torch import nn
from torchvision import models

PICTURE = (1, 3, 224, 224)


def _double_convolution(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        layers.append(nn.Conv2d(channels, outputs, 3, padding=1, bias=False))
        layers.append(nn.BatchNorm2d(outputs))
        layers.append(nn.ReLU())
    return nn.Sequential(*layers)


class UNet(nn.Module):  # type: ignore[misc]  # PyTorch is not type-checked here.
    """Four halvings and four transposed convolutions, from 32 channels to 512 and back."""

    def __init__(self) -> None:
        super().__init__()
        widths = [32, 64, 128, 256]
        self.first = _double_convolution(3, widths[0])
        self.downs = nn.ModuleList(_double_convolution(width, 2 * width) for width in widths)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths)
        self.joins = nn.ModuleList(_double_convolution(2 * width, width) for width in widths)
        self.last = nn.Conv2d(widths[0], 2, 1)

    def forward(self, picture: torch.Tensor) -> torch.Tensor:
        features = self.first(picture)
        skips = []
        for down in self.downs:
            skips.append(features)
            features = down(nn.functional.max_pool2d(features, 2))
        for up, join in zip(reversed(self.ups), reversed(self.joins), strict=True):
            features = join(torch.cat([skips.pop(), up(features)], dim=1))
        return self.last(features)


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "efficientnet": models.efficientnet_b0,
    "mobilenetv3": models.mobilenet_v3_large,
    "densenet": models.densenet121,
    "convnext": models.convnext_tiny,
    "unet": UNet,
}


def make_plausible(network: nn.Module) -> None:
    """Untrained, every bias is zero, which the exporter drops, and activations fade with depth."""
    for name, parameter in network.named_parameters():
        if name.endswith("layer_scale"):
            parameter.uniform_(0.1, 0.5)
        elif name.endswith("bias"):
            parameter.normal_(0, 0.1)
        elif parameter.dim() == 1:
            parameter.uniform_(0.7, 1.1)
    network.eval()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            module.train()
    network(torch.randn(2, *PICTURE[1:]))
    network.eval()


def export(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    network = NETWORKS[name]()
    picture = torch.randn(PICTURE)
    with torch.no_grad():
        make_plausible(network)
        expected = network(picture)
    data_set = folder / "test_data_set_0"
    data_set.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        network, (picture,), folder / "model.onnx", dynamo=True, external_data=False, verbose=False
    )
    for file, tensor in (("input_0.pb", picture), ("output_0.pb", expected)):
        onnx.save_tensor(onnx.numpy_helper.from_array(tensor.numpy()), data_set / file)


def main() -> None:
    parser = argparse.ArgumentParser(description="Export networks with PyTorch's exporter.")
    parser.add_argument("folder", type=Path, help="gets one folder for each network")
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(NETWORKS)}")
    arguments = parser.parse_args()
    for name in arguments.names or NETWORKS:
        if name not in NETWORKS:
            parser.error(f"expected one of {', '.join(NETWORKS)}; found '{name}'")
        export(name, arguments.folder / name)


if __name__ == "__main__":
    main()
