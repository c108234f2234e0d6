"""Pictures to tensors, and back."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from numpy.typing import NDArray

from tiercel import _core, _pillow
from tiercel._errors import InvalidArgumentError
from tiercel._faults import brief
from tiercel._ortvalue import OrtValue
from tiercel._picture import Picture
from tiercel._picture_options import PictureOptions, to_engine_options

# A Picture, a PIL image, a path or a file's bytes, or a list of these.
Pictures = Any


@dataclass(frozen=True)
class PicturePlacement:
    """Which part of a picture goes to which part of an input: left, top, width and height."""

    source: tuple[int, ...]
    target: tuple[int, ...]

    def to_picture(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Maps a point in the input's pixels, or arrays of them, to the picture's."""
        source, target = self.source, self.target
        return (
            source[0] + (x - target[0]) * (source[2] / target[2]),
            source[1] + (y - target[1]) * (source[3] / target[3]),
        )


class Batch:
    """Files are read once. A PIL image has no memory to view, so each `read` converts it anew."""

    def __init__(self, pictures: Pictures) -> None:
        self._sources = [_opened(source) for source in as_list(pictures)]
        self.is_steady = all(isinstance(source, Picture) for source in self._sources)

    def read(self) -> list[_core.Picture]:
        return [
            (source if isinstance(source, Picture) else Picture.from_pil(source))._picture
            for source in self._sources
        ]


def fill_tensor(
    tensor: NDArray[Any] | OrtValue, pictures: Pictures, **options: Unpack[PictureOptions]
) -> None:
    """Converts pictures straight into a float32, float16 or uint8 tensor of rank 4."""
    target = _as_ortvalue(tensor)
    target._require_in_place("tensor")
    _core.fill_tensor(target._filled(), Batch(pictures).read(), to_engine_options(options))


def to_pictures(
    tensor: NDArray[Any] | OrtValue, **options: Unpack[PictureOptions]
) -> list[Picture]:
    """A new RGB or gray picture for each batch entry. Levels are rounded and clamped."""
    source = _as_ortvalue(tensor)
    source._filled()
    pictures = _core.to_pictures(source._read(), to_engine_options(options))
    return [Picture._wrap(picture) for picture in pictures]


def convert(
    session: _core.Session, input: _core.ValueInfo, pictures: Pictures, options: PictureOptions
) -> _core.Value:
    resolved = _core.resolve_picture_options(session, input, to_engine_options(options))
    return _core.pictures_to_tensor(Batch(pictures).read(), input, resolved)


def place(
    session: _core.Session, input: _core.ValueInfo, picture: Pictures, options: PictureOptions
) -> PicturePlacement:
    resolved = _core.resolve_picture_options(session, input, to_engine_options(options))
    source, target = _core.place_picture(Batch([picture]).read()[0], input, resolved)
    return PicturePlacement(tuple(source), tuple(target))


def as_list(pictures: Pictures) -> Sequence[Any]:
    return pictures if isinstance(pictures, list | tuple) else [pictures]


def are_in_memory(value: object) -> bool:
    """Whether `value` is a Picture or a PIL image, or a list that begins with one."""
    items = as_list(value)
    return len(items) > 0 and (isinstance(items[0], Picture) or _pillow.is_image(items[0]))


def _opened(source: object) -> object:
    if isinstance(source, str | os.PathLike | bytes):
        return Picture.load(source)
    if isinstance(source, Picture) or _pillow.is_image(source):
        return source
    raise InvalidArgumentError(
        "expected a path, a PIL image or a Picture, such as Picture(array, 'bgr'), "
        f"found {brief(source)}"
    )


def _as_ortvalue(tensor: NDArray[Any] | OrtValue) -> OrtValue:
    return tensor if isinstance(tensor, OrtValue) else OrtValue.ortvalue_from_numpy(tensor)
