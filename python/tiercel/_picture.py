"""Picture: a frame in memory, or a decoded file."""

import os
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

from tiercel import _core, _pillow
from tiercel._core import PixelFormat
from tiercel._errors import InvalidArgumentError
from tiercel._faults import brief, checked_path, choose
from tiercel._picture_options import integers

_CHANNELS = {PixelFormat.BGRA: 4, PixelFormat.RGBA: 4, PixelFormat.BGR: 3, PixelFormat.RGB: 3}


class Picture:
    """Pixels with 8 bits a channel. The formats are bgra, rgba, bgr, rgb, gray and nv12."""

    __slots__ = ("__weakref__", "_picture")

    def __init__(self, pixels: NDArray[np.uint8], format: str) -> None:
        """Views an array of height by width by channels, whose rows may lie any distance apart.

        Gray needs no third axis. NV12 is as in OpenCV: the rows of luma, then half as many more.
        """
        self._picture = _view_array(pixels, choose(PixelFormat, "format", format))

    @classmethod
    def from_buffer(
        cls, buffer: Any, format: str, width: int, height: int, stride: int = 0
    ) -> Self:
        """Views a buffer whose rows lie `stride` bytes apart.

        0 means no padding, and a negative stride that the bottom row comes first.
        """
        try:
            memory = np.frombuffer(buffer, np.uint8)
        except (TypeError, ValueError, BufferError):
            raise InvalidArgumentError(
                f"expected a contiguous buffer, found {brief(buffer)}"
            ) from None
        sizes = integers("width, height and stride", (width, height, stride), 3)
        info = _core.PictureInfo(choose(PixelFormat, "format", format), *sizes)
        return cls._wrap(_core.Picture.view(info, memory, memory.flags.writeable))

    @classmethod
    def nv12(cls, luma: NDArray[np.uint8], chroma: NDArray[np.uint8]) -> Self:
        """Views two planes that lie apart. `chroma` has a pair of U and V for each 2x2 pixels."""
        if isinstance(chroma, np.ndarray) and chroma.ndim == 3 and _has_dense_rows(chroma):
            chroma = chroma.reshape(len(chroma), chroma.shape[1] * chroma.shape[2])
        planes = (_view_array(plane, PixelFormat.GRAY) for plane in (luma, chroma))
        return cls._wrap(_core.Picture.nv12(*planes))

    @classmethod
    def zeros(cls, format: str, width: int, height: int) -> Self:
        sizes = integers("width and height", (width, height), 2)
        return cls._wrap(_core.Picture.zeros(choose(PixelFormat, "format", format), *sizes))

    @classmethod
    def load(cls, path_or_bytes: str | os.PathLike[str] | bytes) -> Self:
        """Reads a PNG, JPEG, BMP or PNM as RGB, upright. The content tells which, not the name."""
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            return cls._wrap(_core.Picture.load_bytes(bytes(path_or_bytes)))
        return cls._wrap(_core.Picture.load_path(os.fsencode(checked_path(path_or_bytes))))

    @classmethod
    def from_pil(cls, image: Any) -> Self:
        """A gray or RGB copy of a PIL image of any mode, upright as its EXIF orientation asks."""
        if not _pillow.is_image(image):
            raise InvalidArgumentError(f"expected a PIL image, found {brief(image)}")
        pixels = _pillow.to_pixels(image)
        return cls(pixels, "gray" if pixels.ndim == 2 else "rgb")

    @property
    def format(self) -> str:
        return self._picture.format.name.lower()

    @property
    def width(self) -> int:
        return self._picture.width

    @property
    def height(self) -> int:
        return self._picture.height

    def numpy(self) -> NDArray[np.uint8]:
        """A view of height by width, and by channels if there are several. For NV12, the luma."""
        return _to_array(self._picture)

    def chroma(self) -> NDArray[np.uint8]:
        """A view of NV12's second plane, with U and V along the third axis."""
        plane = _to_array(self._picture.chroma())
        return plane.reshape(len(plane), -1, 2)

    def to(self, format: str) -> Self:
        """A copy with no padding. Alpha becomes 255."""
        return self._wrap(self._picture.to(choose(PixelFormat, "format", format)))

    def save(self, path: str | os.PathLike[str], quality: int = 95) -> None:
        """Writes a .png, .jpg or .jpeg, whole or not at all. `quality` is for JPEG."""
        if not isinstance(quality, int | np.integer) or not 1 <= quality <= 100:
            raise InvalidArgumentError(f"quality: expected 1 to 100, found {brief(quality)}")
        self._picture.save(os.fsencode(checked_path(path, "path")), int(quality))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if self.format == "nv12":
            raise InvalidArgumentError("NV12 is two arrays: take `numpy()` and `chroma()`")
        if copy is None:
            return np.asarray(self.numpy(), dtype)
        return np.array(self.numpy(), dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Picture {self.width}x{self.height} {self.format}>"

    @classmethod
    def _wrap(cls, picture: _core.Picture) -> Self:
        made = cls.__new__(cls)
        made._picture = picture
        return made


def _has_dense_rows(pixels: NDArray[Any]) -> bool:
    return bool(pixels[:1].flags.c_contiguous)


def _view_array(pixels: object, format: PixelFormat) -> _core.Picture:
    channels = _CHANNELS.get(format, 1)
    if not isinstance(pixels, np.ndarray):
        raise InvalidArgumentError(f"expected an array of pixels, found {brief(pixels)}")
    fits = pixels.shape[2:] == (channels,) or (pixels.ndim == 2 and channels == 1)
    if pixels.dtype != np.uint8 or not fits or pixels.size == 0:
        raise InvalidArgumentError(
            f"expected uint8[height, width, {channels}] for {format.name.lower()}, "
            f"found {pixels.dtype}{list(pixels.shape)}"
        )
    rows, width = pixels.shape[:2]
    stride = pixels.strides[0] if rows > 1 else width * channels
    if not _has_dense_rows(pixels) or abs(stride) < width * channels:
        raise InvalidArgumentError(
            "expected an array with contiguous rows, as np.ascontiguousarray makes, "
            f"found the strides {list(pixels.strides)}"
        )
    if format is PixelFormat.NV12 and (rows % 3 != 0 or width % 2 != 0):
        raise InvalidArgumentError(
            f"expected a multiple of 3 rows and of 2 columns for nv12, found {[rows, width]}"
        )
    height = rows * 2 // 3 if format is PixelFormat.NV12 else rows
    size = (rows - 1) * abs(stride) + width * channels
    memory = as_strided(pixels[::-1] if stride < 0 else pixels, (size,), (1,))
    info = _core.PictureInfo(format, width, height, stride)
    return _core.Picture.view(info, memory, memory.flags.writeable)


def _to_array(picture: _core.Picture) -> NDArray[np.uint8]:
    channels = _CHANNELS.get(picture.format, 1)
    memory = picture.pixels()
    if picture.is_read_only:
        memory.flags.writeable = False
    array: NDArray[np.uint8] = np.ndarray(
        (picture.height, picture.width, channels),
        np.uint8,
        memory,
        offset=max(0, -picture.stride * (picture.height - 1)),
        strides=(picture.stride, channels, 1),
    )
    return array[..., 0] if channels == 1 else array
