"""Short ways to write the arrays that tests feed. The random ones are the same in every run."""

import numpy as np

# A type for each width of element that the GPU copies.
TYPE_OF_EACH_WIDTH = [np.uint8, np.float16, np.float32, np.int64, np.complex128]


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def strings(*values):
    return np.array(values, object)


def normal(*shape, dtype=np.float32):
    """Numbers that depend on nothing but the shape."""
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def seeded_normal(shape, dtype=np.float32, seed=0):
    """For a test that needs different arrays of one shape."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def normals(*shapes, dtype=np.float32):
    """An array for each shape, and None for each None."""
    random = np.random.default_rng(0)
    return [
        None if shape is None else random.standard_normal(shape).astype(dtype) for shape in shapes
    ]


def whole_numbers(*shape, dtype=np.float32):
    """Numbers that every type in TYPE_OF_EACH_WIDTH holds exactly."""
    return np.random.default_rng(sum(shape)).integers(0, 250, shape).astype(dtype)
