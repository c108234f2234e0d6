"""Trains the demo's classifier on Fashion-MNIST and writes model.onnx, labels.txt and sample.png.

Needs jax, onnx and pillow from PyPI, and the data set (Debian: dataset-fashion-mnist).
Fashion-MNIST is by Zalando SE, under the MIT licence.
"""

import argparse
import gzip
import math
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper, parser
from PIL import Image

Arrays = dict[str, jax.Array]

LABELS = [
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
]
SIDE = 28
# Input and output channels of each 3x3 convolution.
CONVOLUTIONS = {"stem": (1, 16), "widen": (16, 32), "residual": (32, 32), "last": (32, 48)}
FEATURES = CONVOLUTIONS["last"][1] * (SIDE // 4) ** 2
BATCH = 100
PEAK_LEARNING_RATE = 0.003
# The default of ONNX's BatchNormalization, which the exported graph relies on.
EPSILON = 1e-5


class Split(NamedTuple):
    pictures: NDArray[np.uint8]
    classes: NDArray[np.uint8]


class State(NamedTuple):
    weights: Arrays
    statistics: Arrays  # Running means and variances, for batch norm.
    first_moments: Arrays
    second_moments: Arrays


def read_split(folder: Path, name: str) -> Split:
    pictures = gzip.decompress((folder / f"{name}-images-idx3-ubyte.gz").read_bytes())
    classes = gzip.decompress((folder / f"{name}-labels-idx1-ubyte.gz").read_bytes())
    return Split(
        np.frombuffer(pictures, np.uint8, offset=16).reshape(-1, SIDE, SIDE, 1),
        np.frombuffer(classes, np.uint8, offset=8),
    )


def initial_state(random: np.random.Generator) -> State:
    weights: Arrays = {}
    statistics: Arrays = {}
    for name, (inputs, outputs) in CONVOLUTIONS.items():
        deviation = math.sqrt(2 / (9 * inputs))
        weights[f"{name}_kernel"] = jnp.array(random.normal(0, deviation, (3, 3, inputs, outputs)))
        weights[f"{name}_scale"] = jnp.ones(outputs)
        weights[f"{name}_bias"] = jnp.zeros(outputs)
        statistics[f"{name}_mean"] = jnp.zeros(outputs)
        statistics[f"{name}_variance"] = jnp.ones(outputs)
    weights["dense_kernel"] = jnp.zeros((FEATURES, len(LABELS)))
    weights["dense_bias"] = jnp.zeros(len(LABELS))
    zeros = {name: jnp.zeros_like(weight) for name, weight in weights.items()}
    return State(weights, statistics, zeros, zeros)


def max_pool(values: jax.Array) -> jax.Array:
    batch, height, width, channels = values.shape
    return values.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


def forward(weights: Arrays, pictures: jax.Array, frozen: Arrays) -> tuple[jax.Array, Arrays]:
    """Returns the logits and the statistics used: those in `frozen`, or else the batch's own."""
    statistics = dict(frozen)

    def layer(name: str, values: jax.Array) -> jax.Array:
        # Training is in NHWC, which is the faster layout for JAX on a CPU.
        layout = ("NHWC", "HWIO", "NHWC")
        kernel = weights[f"{name}_kernel"]
        values = jax.lax.conv_general_dilated(values, kernel, (1, 1), "SAME", None, None, layout)
        mean = statistics.setdefault(f"{name}_mean", values.mean(axis=(0, 1, 2)))
        variance = statistics.setdefault(f"{name}_variance", values.var(axis=(0, 1, 2)))
        scale = weights[f"{name}_scale"] / jnp.sqrt(variance + EPSILON)
        return (values - mean) * scale + weights[f"{name}_bias"]

    values = max_pool(jax.nn.relu(layer("stem", pictures / 255)))
    values = jax.nn.relu(layer("widen", values))
    values = max_pool(jax.nn.relu(values + layer("residual", values)))
    values = jax.nn.relu(layer("last", values))
    # Channels first, which is the order in which ONNX's Flatten will meet them.
    features = values.transpose(0, 3, 1, 2).reshape(-1, FEATURES)
    return features @ weights["dense_kernel"] + weights["dense_bias"], statistics


def blend(old: Arrays, new: Arrays, keep: float) -> Arrays:
    return {name: keep * old[name] + (1 - keep) * new[name] for name in old}


@jax.jit
def train_step(state: State, pictures: jax.Array, classes: jax.Array, rate: float) -> State:
    """One step of Adam. The learning rate's warm-up stands in for its bias correction."""

    def loss(weights: Arrays) -> tuple[jax.Array, Arrays]:
        logits, statistics = forward(weights, pictures, {})
        return -jax.nn.log_softmax(logits)[jnp.arange(len(classes)), classes].mean(), statistics

    gradients, statistics = jax.grad(loss, has_aux=True)(state.weights)
    squares = {name: gradient**2 for name, gradient in gradients.items()}
    first = blend(state.first_moments, gradients, 0.9)
    second = blend(state.second_moments, squares, 0.99)
    weights = {
        name: weight - rate * first[name] / (jnp.sqrt(second[name]) + 1e-8)
        for name, weight in state.weights.items()
    }
    return State(weights, blend(state.statistics, statistics, 0.95), first, second)


def train(split: Split, epochs: int) -> State:
    random = np.random.default_rng(0)
    state = initial_state(random)
    batches = len(split.classes) // BATCH
    for epoch in range(epochs):
        order = random.permutation(len(split.classes))
        for index in range(batches):
            progress = (epoch * batches + index) / (epochs * batches)
            rate = float(np.interp(progress, [0, 0.15, 1], [0, PEAK_LEARNING_RATE, 0]))
            chosen = order[index * BATCH : (index + 1) * BATCH]
            state = train_step(state, split.pictures[chosen], split.classes[chosen], rate)
        print(f"epoch {epoch + 1} of {epochs}", flush=True)
    return state


def accuracy(state: State, split: Split) -> float:
    correct = 0
    for start in range(0, len(split.classes), BATCH):
        pictures = jnp.array(split.pictures[start : start + BATCH])
        logits, _ = forward(state.weights, pictures, state.statistics)
        correct += int((logits.argmax(axis=1) == split.classes[start : start + BATCH]).sum())
    return correct / len(split.classes)


def layer_text(name: str, source: str) -> str:
    return f"""
        {name}_sum = Conv <pads = [1, 1, 1, 1]> ({source}, {name}_kernel)
        {name} = BatchNormalization({name}_sum, {name}_scale, {name}_bias,
                                    {name}_mean, {name}_variance)"""


def export(state: State) -> onnx.ModelProto:
    """The graph of `forward`, in NCHW and with a softmax."""
    model = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17], producer_name: "tiercel demo">
        fashion (float[batch, 1, {SIDE}, {SIDE}] picture) => (float[batch, {len(LABELS)}] scores) {{
            {layer_text("stem", "picture")}
            stem_active = Relu(stem)
            half = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (stem_active)
            {layer_text("widen", "half")}
            widen_active = Relu(widen)
            {layer_text("residual", "widen_active")}
            joined = Add(widen_active, residual)
            joined_active = Relu(joined)
            quarter = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (joined_active)
            {layer_text("last", "quarter")}
            last_active = Relu(last)
            features = Flatten(last_active)
            logits = Gemm(features, dense_kernel, dense_bias)
            scores = Softmax(logits)
        }}""")
    for name, value in (state.weights | state.statistics).items():
        array = np.asarray(value.transpose(3, 2, 0, 1) if value.ndim == 4 else value, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    model.doc_string = "Classifies clothes. Trained on Fashion-MNIST (Zalando SE, MIT licence)."
    model.graph.input[0].type.denotation = "IMAGE"
    model.metadata_props.add(key="Image.BitmapPixelFormat", value="Gray8")
    model.metadata_props.add(key="Image.NominalPixelRange", value="Normalized_0_1")
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    options.add_argument("--output", type=Path, default=Path(__file__).parent)
    options.add_argument("--epochs", type=int, default=4)
    arguments = options.parse_args()

    test = read_split(arguments.data, "t10k")
    state = train(read_split(arguments.data, "train"), arguments.epochs)
    print(f"test accuracy: {accuracy(state, test):.2%}")
    arguments.output.mkdir(parents=True, exist_ok=True)
    onnx.save(export(state), arguments.output / "model.onnx")
    (arguments.output / "labels.txt").write_text("\n".join(LABELS) + "\n", encoding="utf-8")
    Image.fromarray(test.pictures[0, :, :, 0]).save(arguments.output / "sample.png")
    print(f"sample.png shows: {LABELS[test.classes[0]]}")


if __name__ == "__main__":
    main()
