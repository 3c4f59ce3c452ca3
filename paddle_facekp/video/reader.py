"""The interface of all frame sources, and its implementations for cameras and multi-frame images."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from ..files import StrPath
from ..images.decoding import decode_frame, open_image, parse_header, translate_errors
from ..utils.errors import FacekpError

DEFAULT_FRAME_RATE = 30.0
_TIFF_SUBFILE_TYPE, _TIFF_THUMBNAIL_FLAG = 254, 1

VideoSource = StrPath | int  # a path or a camera index
Reader = TypeVar("Reader", bound="FrameReader")


class TimedFrame(NamedTuple):
    image: np.ndarray
    timestamp: float  # seconds from the start; strictly increasing


class FrameReader(ABC):
    """An open source of TimedFrames: a context manager that can be iterated once.

    A damaged file yields every frame that can be decoded, then raises FacekpError.
    """

    source: VideoSource
    fps: float = DEFAULT_FRAME_RATE  # the mean where the rate varies
    frame_count: int | None = None  # an estimate from the header
    is_live = False  # a camera
    is_image = False  # an animation or a paged image
    is_paged = False  # the frames are unrelated images
    is_exhausted = False  # the last frame has been read

    def __iter__(self) -> Iterator[TimedFrame]:
        yield from self._decode_frames()
        self.is_exhausted = True

    def __enter__(self: Reader) -> Reader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None:
        """Release the file or camera."""

    @abstractmethod
    def _decode_frames(self) -> Iterator[TimedFrame]: ...


class CameraReader(FrameReader):
    """Uses OpenCV, because PyAV's Linux wheels have no camera drivers."""

    is_live = True

    def __init__(self, index: int) -> None:
        self.source = index
        logging = getattr(cv2.utils, "logging", cv2)  # newer OpenCV moved these functions
        log_level = logging.getLogLevel()
        logging.setLogLevel(0)  # every backend that finds no camera would log it
        self._capture = cv2.VideoCapture(index)
        logging.setLogLevel(log_level)
        if not self._capture.isOpened():
            raise FacekpError(
                f"camera {index}: cannot be opened; check that it is connected, permitted and not in use"
            )
        if (fps := self._capture.get(cv2.CAP_PROP_FPS)) > 0:
            self.fps = fps

    def close(self) -> None:
        self._capture.release()

    def _decode_frames(self) -> Iterator[TimedFrame]:
        start_time = None
        while True:
            has_frame, bgr = self._capture.read()
            if not has_frame:
                raise FacekpError(f"camera {self.source}: sends no more frames; check its connection")
            now = time.perf_counter()
            start_time = now if start_time is None else start_time
            yield TimedFrame(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), now - start_time)


class ImageSequenceReader(FrameReader):
    """Reads the frames of an animated image, or the pages of a TIFF or HEIF file at one per second."""

    is_image = True

    def __init__(self, path: StrPath) -> None:
        self.source = path
        with ExitStack() as stack, translate_errors(str(path)):
            self._image = stack.enter_context(open_image(path))
            header = parse_header(self._image)
            self.color_profile, self.is_paged = header.color_profile, header.format in ("TIFF", "HEIF")
            self.frame_count = None if header.is_multi_frame else 1
            self.loop_count: int | None = self._image.info.get("loop")  # 0 repeats forever
            if header.is_multi_frame and not self.is_paged:
                self._image.load()  # WebP states a duration only after decoding
            self.frame_duration = self._get_frame_duration()  # of the latest frame, in seconds
            self.fps = 1 / self.frame_duration
            if header.is_multi_frame and header.format not in ("GIF", "TIFF"):  # these need a full scan
                self.frame_count = self._image.n_frames
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def _get_frame_duration(self) -> float:
        milliseconds = 1000 if self.is_paged else self._image.info.get("duration") or 0
        return milliseconds / 1000 if milliseconds > 10 else 0.1  # as browsers play it

    def _decode_frames(self) -> Iterator[TimedFrame]:
        name, image, timestamp = str(self.source), self._image, 0.0
        for index in itertools.islice(itertools.count(), self.frame_count):
            pixels = None
            with translate_errors(name):
                with suppress(EOFError):
                    image.seek(index)
                if image.tell() != index:
                    return
                subfile_type = getattr(image, "tag_v2", {}).get(_TIFF_SUBFILE_TYPE, 0)
                if index == 0 or not subfile_type & _TIFF_THUMBNAIL_FLAG:
                    pixels = decode_frame(image, name)
            if pixels is not None:
                self.frame_duration = self._get_frame_duration()
                yield TimedFrame(pixels, timestamp)
                timestamp += self.frame_duration
