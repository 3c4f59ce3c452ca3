"""Animated GIF, WebP and PNG, and multi-page TIFF."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, TiffImagePlugin

from ..files import StrPath, atomic_path
from ..images import ImageLike, read_image
from ..images.encoding import PILLOW_OPTIONS
from ..utils.errors import FacekpError
from .common import check_frame_rate, finish_on_exit, letterbox_image

ANIMATION_SUFFIXES = frozenset({".gif", ".webp", ".png", ".tif", ".tiff"})
_MAX_BUFFERED_PIXELS = 400_000_000  # Pillow encodes an animation from a list of all its frames


class AnimationWriter:
    """Receives the frames of `write_animation`."""

    def __init__(self, path: StrPath, file: IO[bytes], fps: float) -> None:
        self.color_profile: bytes | None = None
        self.loop_count: int | None = 0  # 0 repeats forever, None plays once
        self.last_duration = 1 / fps
        self._path, self._file, self._interval = path, file, 1 / fps
        self._options = PILLOW_OPTIONS[Path(path).suffix.lower()]
        self._frames: list[Image.Image] = []
        self._timestamps: list[float] = []
        self._pages: Any = None
        if self._options["format"] == "TIFF":
            self._pages = TiffImagePlugin.AppendingTiffWriter(file)

    @property
    def frame_count(self) -> int:
        return len(self._timestamps)

    def add(self, image: ImageLike, timestamp: float | None = None) -> None:
        """Append `image`, shown from `timestamp` seconds on; by default one frame after the previous."""
        pixels = read_image(image)
        if self._pages is not None:
            Image.fromarray(pixels).save(self._pages, icc_profile=self.color_profile, **self._options)
            self._pages.newFrame()
        else:
            self._buffer_frame(pixels)
        if timestamp is None:
            timestamp = self._timestamps[-1] + self._interval if self._timestamps else 0
        self._timestamps.append(timestamp)

    def finish(self) -> None:
        if self._pages is not None:
            return
        is_gif = self._options["format"] == "GIF"
        # Rounding timestamps, not durations, avoids drift. GIF counts hundredths of a second.
        milliseconds = np.array([*self._timestamps, self._timestamps[-1] + self.last_duration]) * 1000
        durations = np.diff(milliseconds.round(-1 if is_gif else 0)).clip(min=1).astype(int).tolist()
        options = {**self._options, "duration": durations if len(durations) > 1 else durations[0]}
        if self.loop_count is not None or not is_gif:
            options["loop"] = 1 if self.loop_count is None else self.loop_count
        first, *others = self._frames
        first.save(self._file, save_all=True, append_images=others, icc_profile=self.color_profile, **options)

    def _buffer_frame(self, pixels: np.ndarray) -> None:
        width, height = self._frames[0].size if self._frames else pixels.shape[1::-1]
        if (len(self._frames) + 1) * width * height > _MAX_BUFFERED_PIXELS:
            raise FacekpError(
                f"{self._path}: an animation is limited to {_MAX_BUFFERED_PIXELS // 10**6} megapixels "
                "over all frames; use MP4"
            )
        frame = Image.fromarray(letterbox_image(pixels, width, height))
        self._frames.append(frame.quantize() if self._options["format"] == "GIF" else frame)


@contextmanager
def write_animation(path: StrPath, fps: float) -> Iterator[AnimationWriter]:
    """Write an animated image or a multi-page TIFF atomically. After Ctrl-C it holds the frames so far.

    Args:
        path: the output file, ending in one of ANIMATION_SUFFIXES.
        fps: the rate of frames that are added without a timestamp.

    Yields:
        A writer with the method `add(image, timestamp=None)`.
    """
    if Path(path).suffix.lower() not in ANIMATION_SUFFIXES:
        raise FacekpError(f"{path}: an animation must end in {', '.join(sorted(ANIMATION_SUFFIXES))}")
    check_frame_rate(path, fps)
    with atomic_path(path) as temporary_path, temporary_path.open("w+b") as file:
        writer = AnimationWriter(path, file, fps)
        with finish_on_exit(writer, path) as interrupts:
            yield writer
    if interrupts:
        raise interrupts[0]
