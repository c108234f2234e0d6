"""Makes the inputs of MatMulNBits, and the matrix that they stand for."""

from dataclasses import dataclass

import numpy as np


def packed(numbers, bits):
    """Unsigned numbers as bytes along the last axis, with the first in the lowest bits."""
    per_byte = 8 // bits
    padding = [(0, 0)] * (numbers.ndim - 1) + [(0, -numbers.shape[-1] % per_byte)]
    groups = np.pad(numbers, padding).reshape(*numbers.shape[:-1], -1, per_byte)
    return (groups << (bits * np.arange(per_byte))).sum(-1).astype(np.uint8)


@dataclass
class BlockWeights:
    """Random weights. `zeros` is None, "packed" or "float"."""

    depth: int
    columns: int
    bits: int = 4
    block: int = 32
    zeros: str | None = None
    dtype: type = np.float32

    def __post_init__(self):
        rng = np.random.default_rng(self.depth)
        shape = (self.columns, -(-self.depth // self.block))
        levels = 1 << self.bits
        self.numbers = rng.integers(0, levels, (*shape, self.block))
        self.scales = (rng.uniform(-1, 1, shape) / levels / self.depth**0.5).astype(self.dtype)
        self.zero_points = {
            None: np.full(shape, levels // 2),
            "packed": rng.integers(0, levels, shape),
            "float": rng.uniform(0, levels, shape).astype(self.dtype),
        }[self.zeros]

    def inputs(self):
        """The weights, the scales and the zero points."""
        zeros = packed(self.zero_points, self.bits) if self.zeros == "packed" else self.zero_points
        return [packed(self.numbers, self.bits), self.scales, zeros if self.zeros else None]

    def attributes(self):
        sizes = {"K": self.depth, "N": self.columns, "bits": self.bits, "block_size": self.block}
        return {"domain": "com.microsoft", **sizes}

    def matrix(self):
        """In float64, with the depth as rows."""
        steps = self.numbers - np.float64(self.zero_points)[..., None]
        reals = steps * np.float64(self.scales)[..., None]
        return reals.reshape(self.columns, -1)[:, : self.depth].T
