"""The keywords that say how pictures become a tensor, and their translation to the engine's."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypedDict

import numpy as np

from tiercel import _core
from tiercel._core import PixelRange
from tiercel._errors import InvalidArgumentError
from tiercel._faults import choose

_RANGES = {
    (0, 255): PixelRange.ZERO_TO_255,
    (0, 1): PixelRange.ZERO_TO_ONE,
    (-1, 1): PixelRange.MINUS_ONE_TO_ONE,
    (16, 235): PixelRange.SIXTEEN_TO_235,
}


class PictureOptions(TypedDict, total=False):
    """A pixel is mapped to `range`, less `mean`, over `deviation`. None leaves an option unset."""

    order: str | None
    """The tensor's channels: "bgr", "rgb" or "gray"."""
    layout: str | None
    """Either "nchw" or "nhwc"."""
    range: tuple[int, int] | str | None
    """What black and white become: (0, 255), (0, 1), (-1, 1) or (16, 235), or text like "0..1"."""
    mean: float | Sequence[float] | None
    """One number, or those for red, green and blue, whatever `order` is."""
    deviation: float | Sequence[float] | None
    region: Sequence[int] | None
    """The part of each picture to use: left, top, width and height."""
    fit: str | None
    """One of "crop", "stretch" and "letterbox"."""
    fill: int | Sequence[int] | None
    """The letterbox's bars: a gray level, or red, green and blue."""


def to_engine_options(options: PictureOptions) -> _core.PictureOptions:
    converted = _core.PictureOptions()
    for name, value in options.items():
        if name not in _READERS:
            raise InvalidArgumentError(f"expected an option among {list(_READERS)}, found {name!r}")
        if value is not None:
            setattr(converted, name, _READERS[name](name, value))
    return converted


def integers(name: str, value: Any, count: int) -> list[int]:
    """Exactly `count` integers that the engine can hold."""
    try:
        numbers = [operator.index(number) for number in value]
    except TypeError:
        numbers = []
    if len(numbers) != count or any(abs(number) >= 2**63 for number in numbers):
        raise InvalidArgumentError(f"{name}: expected {count} integers, found {value!r}")
    return numbers


def _range(name: str, value: object) -> PixelRange:
    given = tuple(value) if isinstance(value, list | np.ndarray) else value
    for (black, white), choice in _RANGES.items():
        if given in ((black, white), f"{black}..{white}"):
            return choice
    raise InvalidArgumentError(f"{name}: expected one of {list(_RANGES)}, found {value!r}")


def _colour(name: str, value: Any) -> list[float]:
    try:
        numbers: list[float] = np.asarray(value, float).ravel().tolist()
    except (TypeError, ValueError, OverflowError):
        numbers = []
    if len(numbers) not in (1, 3):
        raise InvalidArgumentError(f"{name}: expected one number or three, found {value!r}")
    return numbers * (3 // len(numbers))


def _levels(name: str, value: object) -> list[int]:
    numbers = _colour(name, value)
    if not all(number.is_integer() and 0 <= number <= 255 for number in numbers):
        raise InvalidArgumentError(f"{name}: expected levels from 0 to 255, found {value!r}")
    return [int(number) for number in numbers]


def _region(name: str, value: object) -> _core.PictureRegion:
    return _core.PictureRegion(*integers(name, value, 4))


_READERS: dict[str, Callable[[str, Any], object]] = {
    "order": partial(choose, _core.ChannelOrder),
    "layout": partial(choose, _core.PictureLayout),
    "range": _range,
    "mean": _colour,
    "deviation": _colour,
    "region": _region,
    "fit": partial(choose, _core.PictureFit),
    "fill": _levels,
}
