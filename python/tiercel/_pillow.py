"""Images of Pillow, which is imported only by a program that has one."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

_GRAY_MODES = ("1", "L", "LA", "La", "I", "F")
# The modes that Pillow converts only by way of another, or else with a warning.
_STEPS = {"La": "LA", "RGBa": "RGBA", "P": "RGBA"}


def is_image(value: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def to_pixels(image: Any) -> NDArray[np.uint8]:
    """A gray or RGB copy, upright. Alpha is dropped with no blending, as it is for files."""
    from PIL import ExifTags, ImageOps

    # Mode I holds any integers, but in a file of these kinds they have 16 bits.
    is_deep = image.mode.startswith("I;16") or (
        image.mode == "I" and image.format in ("PNG", "PPM")
    )
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if is_deep:
        return np.array(np.rint(np.asarray(image) / 257), np.uint8)
    mode = "L" if image.mode in _GRAY_MODES else "RGB"
    if image.mode in _STEPS:
        image = image.convert(_STEPS[image.mode])
    return np.array(image if image.mode == mode else image.convert(mode))
