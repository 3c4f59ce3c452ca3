"""Behaviour shared by the MP4 and animation writers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import cv2
import numpy as np

from ..files import StrPath
from ..utils.errors import FacekpError


class FrameWriter(Protocol):
    @property
    def frame_count(self) -> int: ...

    def finish(self) -> None: ...


def check_frame_rate(path: StrPath, fps: float) -> None:
    """Raise FacekpError unless `fps` is a usable frame rate."""
    if not 0.001 <= fps <= 100_000:
        raise FacekpError(f"{path}: fps must be a frame rate between 0.001 and 100000, got {fps}")


@contextmanager
def finish_on_exit(writer: FrameWriter, path: StrPath) -> Iterator[list[KeyboardInterrupt]]:
    """Finish `writer` after the block, also after Ctrl-C.

    Yields:
        A list that receives the KeyboardInterrupt, for the caller to raise once the file is in place.
    """
    interrupts: list[KeyboardInterrupt] = []
    try:
        yield interrupts
    except KeyboardInterrupt as interrupt:
        if not writer.frame_count:
            raise
        interrupts.append(interrupt)
    if not writer.frame_count:
        raise FacekpError(f"{path}: not written, because there are no frames")
    writer.finish()


def letterbox_image(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Fit `pixels` into `width` by `height` with black borders, keeping the aspect ratio."""
    if pixels.shape[:2] == (height, width):
        return pixels
    scale = min(width / pixels.shape[1], height / pixels.shape[0])
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    resized = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    left, top = (width - size[0]) // 2, (height - size[1]) // 2
    return cv2.copyMakeBorder(
        resized, top, height - size[1] - top, left, width - size[0] - left, cv2.BORDER_CONSTANT
    )
