"""Video files, decoded by FFmpeg. Importing this module loads PyAV."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from ..files import StrPath
from ..images.decoding import MAX_PIXELS, make_pixel_limit_error
from ..images.pixels import apply_orientation, convert_to_rgb, infer_white_level
from ..utils.errors import FacekpError
from .reader import DEFAULT_FRAME_RATE, FrameReader, TimedFrame
from .tone_mapping import HLG, PQ, apply_tone_mapping

# Only demuxers that read nothing but the given file: concat, hls, dash and image2 open other paths or URLs.
_DEMUXERS = (
    "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg,mxf,dv,nut,rm,wtv,dhav,ivf,yuv4mpegpipe,"
    "h264,hevc,m4v,mpegvideo,mjpeg,jpeg_pipe,gif,apng"
)
_MAX_PLAUSIBLE_FPS = 500  # a higher rate in a header is usually the inverse of the time base
_PROBE_PACKET_COUNT = 60
_AVI_UNKNOWN_LENGTH = 2**30  # the frame count that FFmpeg writes to a pipe
_DURATION_TOLERANCE = 0.5  # seconds
_BT709, _BT2020 = 1, 9  # colour tags in ITU-T H.273

# The signs of a display matrix's 2x2 part, and the equivalent EXIF orientation.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


def open_container(path: StrPath) -> "av.container.InputContainer":
    """Open a self-contained media file. Playlists are refused before any entry is opened."""
    if not Path(path).is_file():
        raise FacekpError(f"{path}: no such file; check the path")
    # In a relative path FFmpeg would parse the text before a colon as a protocol.
    name, options = str(Path(path).absolute()), {"format_whitelist": _DEMUXERS}
    try:
        try:
            return av.open(name, container_options=options)
        except UnicodeDecodeError:  # only older PyAV rejects non-UTF-8 metadata, and has this option
            return av.open(name, container_options=options, metadata_errors="ignore")
    except PermissionError as error:
        raise FacekpError(f"{path}: {error.strerror}; give a readable video file") from None
    except av.FFmpegError:
        raise FacekpError(
            f"{path}: not a supported video (damaged, or a playlist, which is refused); export it as MP4"
        ) from None


class MonotonicClock:
    """Maps one stream's timestamps to strictly increasing seconds from the start of its container."""

    def __init__(self, container: "av.container.InputContainer") -> None:
        self._offset = -(container.start_time or 0) / av.time_base
        self._previous: float | None = None
        self.is_regular = True  # no timestamp so far had to be replaced

    def convert_timestamp(self, timestamp: float | None, interval: float) -> float:
        """Return the output time; `interval` after the previous one if `timestamp` is unusable."""
        expected = 0.0 if self._previous is None else self._previous + interval
        if timestamp is not None and (self._previous is None or timestamp + self._offset > self._previous):
            self._previous = timestamp + self._offset
            return self._previous
        self.is_regular = False
        if timestamp is None or self._previous is None:
            result = expected
        elif timestamp + self._offset > self._previous - 4 * interval:  # duplicated or reordered
            result = self._previous + interval / 4
        else:  # the clock restarts in concatenated recordings
            result, self._offset = expected, expected - timestamp
        self._previous = result
        return result


class VideoFileReader(FrameReader):
    """Yields frames as a player shows them: rotated, with square pixels, and tone-mapped if HDR.

    Attributes:
        seek_timestamp: the timestamp of the latest frame; None if a seek would not reproduce this state.
    """

    seek_timestamp: float | None = None

    def __init__(self, path: StrPath) -> None:
        self.source, self._path = path, path
        self._container = open_container(path)
        self._stream = stream = self._container.streams.best("video")
        try:
            if stream is None or stream.codec_context is None:
                raise FacekpError(f"{path}: has no decodable video stream; export it as H.264 MP4")
            self._check_size(stream.codec_context.width, stream.codec_context.height)
        except FacekpError:
            self.close()
            raise
        decoder = stream.codec_context
        decoder.thread_type = "AUTO"
        self.fps = float(stream.average_rate or 0)
        if not 0 < self.fps < _MAX_PLAUSIBLE_FPS:
            self.fps = self._measure_frame_rate()
        self._duration = (self._container.duration or 0) / av.time_base
        self._stated_frame_count = 0 if stream.frames == _AVI_UNKNOWN_LENGTH else stream.frames
        self.frame_count = self._stated_frame_count or round(self._duration * self.fps) or None
        # The colour primaries and transfer characteristics of the frames that are yielded.
        is_hdr = decoder.color_trc in (PQ, HLG)
        self.color_tags = (_BT709, _BT709) if is_hdr else (decoder.color_primaries, decoder.color_trc)
        self._reformatter, self._white_level = VideoReformatter(), 0
        self._is_damaged, self._decoded_count = False, 0

    def close(self) -> None:
        self._container.close()

    def read_from(self, frame_index: int, seek_timestamp: float | None) -> Iterator[TimedFrame]:
        """Yield the frames from `frame_index` on, instead of iterating over this reader.

        Args:
            frame_index: the 0-based index of the first frame.
            seek_timestamp: an earlier reader's attribute at that frame. If it is None, or the seek does not
                find that frame, all earlier frames are decoded.
        """
        if seek_timestamp is None:
            yield from self._decode_frames(frame_index)
            return
        frames, first = self._decode_frames(min_timestamp=seek_timestamp), None
        with suppress(av.FFmpegError, FacekpError):
            self._container.seek(int(seek_timestamp * av.time_base) + (self._container.start_time or 0))
            first = next(frames, None)
        # Frames that precede the keyframe of an open GOP cannot be decoded, which is not damage.
        self._is_damaged, self._decoded_count = False, frame_index + 1
        if first and first.timestamp == seek_timestamp:
            yield first
            yield from frames
        else:
            self.seek_timestamp = None
            with VideoFileReader(self._path) as reader:
                yield from reader.read_from(frame_index, None)

    def _check_size(self, width: int, height: int) -> None:
        if width * height > MAX_PIXELS:
            raise make_pixel_limit_error(self._path)

    def _measure_frame_rate(self) -> float:
        """Return the mean rate of the first packets: browser recordings state none."""
        timestamps: list[int] = []
        with open_container(self._path) as container, suppress(av.FFmpegError):
            packets = itertools.islice(container.demux(self._stream.index), _PROBE_PACKET_COUNT)
            timestamps.extend(packet.pts for packet in packets if packet.pts is not None)
        if len(set(timestamps)) < 2:
            return DEFAULT_FRAME_RATE
        return float((len(timestamps) - 1) / ((max(timestamps) - min(timestamps)) * self._stream.time_base))

    def _decode_frames(self, min_index: int = 0, min_timestamp: float = -math.inf) -> Iterator[TimedFrame]:
        clock, orientation = MonotonicClock(self._container), 1
        # In MPEG-TS and similar formats a timestamp can occur again in a later recording.
        has_unique_timestamps = not self._container.format.flags & av.format.Flags.ts_discont.value
        for index, frame in enumerate(self._decode_packets()):
            orientation = _get_orientation(frame) or orientation
            timestamp = clock.convert_timestamp(frame.time, 1 / self.fps)
            if index >= min_index and timestamp >= min_timestamp:
                pixels = apply_orientation(self._convert_frame(frame), orientation)
                can_seek = has_unique_timestamps and clock.is_regular and not self._is_damaged
                self.seek_timestamp = timestamp if can_seek else None
                yield TimedFrame(pixels, timestamp)

    def _convert_frame(self, frame: "av.VideoFrame") -> np.ndarray:
        width = max(1, round(frame.width * (self._stream.sample_aspect_ratio or 1)))
        self._check_size(width, frame.height)
        if frame.format.name.startswith("gray16"):  # may hold 10 or 12 bits; the running maximum decides
            values = self._reformatter.reformat(frame, width, frame.height, "gray16le").to_ndarray()
            self._white_level = max(self._white_level, infer_white_level(values.max()))
            return convert_to_rgb(values, self._white_level)
        # Older PyAV applies the source's matrix only if the destination's differs.
        colorspace = "ITU601" if frame.colorspace in (_BT709, _BT2020) else None
        rgb = self._reformatter.reformat(frame, width, frame.height, "rgb24", dst_colorspace=colorspace)
        pixels, transfer = np.ascontiguousarray(rgb.to_ndarray()), self._stream.codec_context.color_trc
        return apply_tone_mapping(pixels, transfer) if transfer in (PQ, HLG) else pixels

    def _decode_packets(self) -> Iterator["av.VideoFrame"]:
        """Continue past damage, as players do, and raise after the last frame."""
        end_time = 0.0
        # MPEG-TS also flags the join of two intact recordings as corrupt.
        trusts_packet_flags = self._container.format.name != "mpegts"
        try:
            for packet in self._container.demux():
                if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
                    end_time = max(end_time, float((ticks + (packet.duration or 0)) * packet.time_base))
                if packet.stream.index != self._stream.index:
                    continue
                self._is_damaged |= trusts_packet_flags and packet.is_corrupt
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    frames, self._is_damaged = [], True
                for frame in frames:
                    self._decoded_count += 1
                    self._is_damaged |= frame.is_corrupt
                    yield frame
        except av.FFmpegError:
            self._is_damaged = True
        is_truncated = end_time < self._get_stated_duration() - _DURATION_TOLERANCE - 1 / self.fps
        if self._is_damaged or is_truncated or self._decoded_count == 0:
            raise FacekpError(
                f"{self._path}: damaged video, {self._decoded_count} frames could be read; "
                "copy or export it again"
            )

    def _get_stated_duration(self) -> float:
        """Return the duration in the header, or 0 where FFmpeg only estimates it."""
        name = self._container.format.name
        if name == "avi":  # FFmpeg scales `duration` to the file size, but not `frames`
            return float(self._stated_frame_count * self._stream.time_base)
        return self._duration if name.startswith(("mov", "matroska", "flv")) else 0


def _get_orientation(frame: "av.VideoFrame") -> int | None:
    # frame.rotation would report the mirrored image of a front camera as rotated.
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return None
    a, b, c, d = np.sign(np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]).tolist()
    return _ORIENTATIONS.get((a, b, c, d), 1)
