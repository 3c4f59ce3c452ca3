"""Output of frame sequences: MP4 videos, animated images and multi-page TIFF. Importing this loads PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..files import StrPath
from ..video.container import VideoFileReader
from ..video.reader import FrameReader, ImageSequenceReader
from .animation import ANIMATION_SUFFIXES, AnimationWriter, write_animation
from .mp4 import VideoWriter, write_video

__all__ = ["ANIMATION_SUFFIXES", "write_animation", "write_frames", "write_video"]


@contextmanager
def write_frames(
    path: StrPath, reader: FrameReader, mute: bool = False
) -> Iterator[VideoWriter | AnimationWriter]:
    """Write processed frames of `reader` with its timing, audio and colour description.

    Args:
        path: the output file, ending in .mp4 or one of ANIMATION_SUFFIXES.
        reader: the source of the frames. Unless it is read to its end, audio stops at the last frame.
        mute: omit the audio.

    Yields:
        A writer with the method `add(image, timestamp)`.
    """
    if Path(path).suffix.lower() in ANIMATION_SUFFIXES:
        with write_animation(path, reader.fps) as animation:
            if isinstance(reader, ImageSequenceReader):
                animation.color_profile, animation.loop_count = reader.color_profile, reader.loop_count
            yield animation
            if isinstance(reader, ImageSequenceReader):
                animation.last_duration = reader.frame_duration
        return
    is_video = isinstance(reader, VideoFileReader)
    with write_video(path, reader.fps, str(reader.source) if is_video and not mute else None) as video:
        if isinstance(reader, VideoFileReader):
            video.set_color_tags(*reader.color_tags)
        yield video
        if reader.is_exhausted:
            video.copy_remaining_audio()
