"""Frames from video files, multi-frame images and cameras, as RGB arrays in display orientation.

PyAV is imported only when a video file is opened, so that images do not pay for loading FFmpeg.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np

from ..files import StrPath
from ..images import IMAGE_SUFFIXES, read_image_header
from ..utils.errors import FacekpError
from .reader import (
    DEFAULT_FRAME_RATE,
    CameraReader,
    FrameReader,
    ImageSequenceReader,
    TimedFrame,
    VideoSource,
)

__all__ = [
    "DEFAULT_FRAME_RATE",
    "VIDEO_SUFFIXES",
    "FrameReader",
    "TimedFrame",
    "VideoSource",
    "detect_media_type",
    "frame_rate",
    "open_frames",
    "read_frames",
]

VIDEO_SUFFIXES = frozenset({
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv",
    ".3gp", ".ogv", ".mxf", ".vob", ".h264", ".mjpeg", ".mjpg", ".y4m",
})  # fmt: skip


def open_frames(source: VideoSource) -> FrameReader:
    """Open a source of frames.

    Args:
        source: the path of a video or of a multi-frame image, or a camera index.

    Returns:
        A context manager that iterates over (image, timestamp) pairs.
    """
    if isinstance(source, int):
        return CameraReader(source)
    suffix = Path(source).suffix.lower()
    if suffix in IMAGE_SUFFIXES or (suffix not in VIDEO_SUFFIXES and _is_image(source)):
        return ImageSequenceReader(source)
    from .container import VideoFileReader

    return VideoFileReader(source)


def read_frames(source: VideoSource) -> Iterator[np.ndarray]:
    """Yield the images of `open_frames(source)`. A damaged file raises FacekpError after its last frame."""
    with open_frames(source) as reader:
        yield from (frame.image for frame in reader)


def frame_rate(source: VideoSource) -> float:
    """Return the frames per second of `source`; the mean where the rate varies."""
    with open_frames(source) as reader:
        return reader.fps


def detect_media_type(path: StrPath) -> Literal["image", "video"] | None:
    """Classify a file by its content. Returns None if it is neither a supported image nor a video."""
    if _is_image(path):
        return "image"
    from .container import VideoFileReader

    with suppress(FacekpError), VideoFileReader(path):
        return "video"
    return None


def _is_image(path: StrPath) -> bool:
    try:
        read_image_header(path)
    except FacekpError:
        return False
    return True
