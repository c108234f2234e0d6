"""Times the way from a 1080p BGRA frame to a 224x224 input, beside OpenCV, on one thread."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from bench.measure import Schedule
from bench.report import OURS, Timings
from bench.worker import WRONG, best_time

NAME = "pictures"
PEER = "opencv"
PEER_DISTRIBUTION = "opencv-python-headless"

HEIGHT, WIDTH, SIDE = 1080, 1920, 224
# The columns of the frame that each fit uses.
FITS = {
    "stretch": slice(0, WIDTH),
    "crop": slice((WIDTH - HEIGHT) // 2, (WIDTH + HEIGHT) // 2),
}
# Our triangle filter and OpenCV's box agree this well on smooth waves, in levels.
TOLERANCE = 2

Convert = Callable[[], NDArray[np.float32]]


def make_frame() -> NDArray[np.uint8]:
    """Waves that differ by channel and axis, so that a wrong order or region shows."""
    y, x, channel = np.ogrid[:HEIGHT, :WIDTH, :4]
    frame: NDArray[np.uint8] = (128 + 100 * np.sin(x / 90 + y / 130 + channel)).astype(np.uint8)
    return frame


def with_tiercel(frame: NDArray[np.uint8], fit: str) -> Convert:
    import tiercel

    def convert() -> NDArray[np.float32]:
        tensor = np.empty((1, 3, SIDE, SIDE), np.float32)
        tiercel.fill_tensor(tensor, tiercel.Picture(frame, "bgra"), fit=fit)
        return tensor

    return convert


def with_opencv(frame: NDArray[np.uint8], fit: str) -> Convert:
    import cv2

    cv2.setNumThreads(1)
    region = frame[:, FITS[fit]]

    def convert() -> NDArray[np.float32]:
        small = cv2.resize(region, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        # Alpha is dropped by a view, which costs it nothing.
        tensor: NDArray[np.float32] = cv2.dnn.blobFromImage(small)[:, :3]
        return tensor

    return convert


def race(converters: Mapping[str, Convert], schedule: Schedule) -> dict[str, float | str]:
    """Each one's best time. Ours counts only if its result agrees with the peer's."""
    difference = np.abs(converters[OURS]() - converters[PEER]()).max()
    best = dict.fromkeys(converters, float("inf"))
    for _ in range(schedule.rounds):
        for engine, convert in converters.items():
            best[engine] = min(best[engine], best_time(convert, schedule.seconds))
    if difference <= TOLERANCE:
        return {**best}
    return {**best, OURS: f"{WRONG}: {difference:g} levels from OpenCV's"}


def time_pictures(schedule: Schedule) -> list[Timings]:
    frame = make_frame()
    timings = []
    for fit in FITS:
        converters = {OURS: with_tiercel(frame, fit), PEER: with_opencv(frame, fit)}
        timings.append(Timings(f"1080p BGRA, {fit}", None, {1: race(converters, schedule)}))
    return timings
