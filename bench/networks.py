"""The built-in networks: well-known architectures, generated so that nothing is downloaded."""

from collections.abc import Callable

import onnx

from bench.builder import CLASSES, Builder, Features

# Damps each residual branch, so that the sums do not grow out of range with depth.
BRANCH_GAIN = 0.25
SHUFFLE_GROUPS = 4


def _fire(net: Builder, source: Features, squeezed: int) -> Features:
    narrow = net.relu(net.convolve(source, squeezed, bias=True))
    pointwise = net.relu(net.convolve(narrow, 4 * squeezed, bias=True))
    spatial = net.relu(net.convolve(narrow, 4 * squeezed, 3, bias=True))
    return net.concatenate(pointwise, spatial)


def _squeezenet(net: Builder) -> Features:
    """SqueezeNet 1.1."""
    features = net.relu(net.convolve(net.picture, 64, 3, stride=2, padded=False, bias=True))
    for stage in ([16, 16], [32, 32], [48, 48, 64, 64]):
        features = net.halve(features, padding=0)
        for squeezed in stage:
            features = _fire(net, features, squeezed)
    return net.average(net.relu(net.convolve(features, CLASSES, bias=True)))


def _bottleneck(net: Builder, source: Features, width: int, stride: int) -> Features:
    branch = net.relu(net.normalize(net.convolve(source, width)))
    branch = net.relu(net.normalize(net.convolve(branch, width, 3, stride=stride)))
    branch = net.normalize(net.convolve(branch, 4 * width), BRANCH_GAIN)
    if source.channels != branch.channels:
        source = net.normalize(net.convolve(source, branch.channels, stride=stride), 0.7)
    return net.relu(net.add(branch, source))


def _resnet50(net: Builder) -> Features:
    """ResNet-50 v1.5, whose strides are in the 3x3 convolutions."""
    features = net.halve(net.relu(net.normalize(net.convolve(net.picture, 64, 7, stride=2))))
    for width, blocks, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            features = _bottleneck(net, features, width, stride if block == 0 else 1)
    return net.classify(features)


def _inverted_residual(
    net: Builder, source: Features, expansion: int, channels: int, stride: int
) -> Features:
    wide = expansion * source.channels
    branch = source
    if expansion != 1:
        branch = net.relu6(net.normalize(net.convolve(branch, wide)))
    branch = net.relu6(net.normalize(net.convolve(branch, wide, 3, stride=stride, groups=wide)))
    branch = net.convolve(branch, channels)
    if stride == 1 and channels == source.channels:
        return net.add(source, net.normalize(branch, BRANCH_GAIN))
    return net.normalize(branch, 0.7)


def _mobilenetv2(net: Builder) -> Features:
    """MobileNetV2 of width 1."""
    features = net.relu6(net.normalize(net.convolve(net.picture, 32, 3, stride=2)))
    features = _inverted_residual(net, features, 1, 16, 1)
    stages = ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
    for channels, blocks, stride in stages:
        for block in range(blocks):
            features = _inverted_residual(net, features, 6, channels, stride if block == 0 else 1)
    return net.classify(net.relu6(net.normalize(net.convolve(features, 1280))))


def _shuffle_unit(net: Builder, source: Features, channels: int, side: int) -> Features:
    """A unit that widens `source`, which is `side` pixels wide, also halves its size."""
    widens = channels != source.channels
    width = channels - source.channels if widens else channels
    branch = net.relu(net.normalize(net.convolve(source, width, groups=SHUFFLE_GROUPS)))
    branch = net.shuffle(branch, SHUFFLE_GROUPS, side)
    branch = net.normalize(net.convolve(branch, width, 3, stride=2 if widens else 1, groups=width))
    branch = net.normalize(net.convolve(branch, width, groups=SHUFFLE_GROUPS), BRANCH_GAIN / 2)
    if widens:
        return net.relu(net.concatenate(branch, net.halve(source, "AveragePool")))
    return net.relu(net.add(branch, source))


def _shufflenet(net: Builder) -> Features:
    """ShuffleNet v1 with the widths of the ONNX model zoo's."""
    features = net.halve(net.relu(net.normalize(net.convolve(net.picture, 24, 3, stride=2))))
    for channels, units, side in ((136, 4, 28), (272, 8, 14), (544, 4, 7)):
        for unit in range(units):
            features = _shuffle_unit(net, features, channels, 2 * side if unit == 0 else side)
    return net.classify(features)


NETWORKS: dict[str, Callable[[Builder], Features]] = {
    "squeezenet": _squeezenet,
    "resnet50": _resnet50,
    "mobilenetv2": _mobilenetv2,
    "shufflenet": _shufflenet,
}


def build_network(name: str, batch: int = 1) -> onnx.ModelProto:
    net = Builder(batch)
    return net.finish(name, NETWORKS[name](net))
