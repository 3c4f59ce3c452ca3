"""MP4 files that browsers play: H.264 video, with the audio of another file."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from ..files import StrPath, atomic_path
from ..images import ImageLike, read_image
from ..structures.affine import halve_image
from ..utils.errors import FacekpError
from ..video.container import MonotonicClock, open_container
from .common import check_frame_rate, finish_on_exit, letterbox_image

_BT601, _LIMITED_RANGE = 6, 1  # FFmpeg's tags for the result of _convert_to_yuv420
_MIN_MP3_SAMPLE_RATE = 16000  # MP4 cannot hold MPEG-2.5 audio
_MAX_SIDE = 16384  # of x264
# The quality of the preset "veryfast" in two thirds of its time, for files about a fifth larger.
# Without B-frames an MP4 holds irregular timestamps exactly.
_ENCODER_OPTIONS = {
    "preset": "ultrafast",
    "crf": "22",
    "bf": "0",
    "x264-params": "cabac=1:deblock=1:8x8dct=1:subme=1",
}


class _AudioCopier:
    """Copies or transcodes audio incrementally, so that the muxer's interleaving buffer stays small."""

    def __init__(self, source: av.container.InputContainer, output: av.container.OutputContainer) -> None:
        self._output, self._clock = output, MonotonicClock(source)
        track = source.streams.best("audio")
        decoder = track.codec_context
        self._is_copied = decoder.name == "aac" or (
            decoder.name in ("mp3", "mp3float") and decoder.sample_rate >= _MIN_MP3_SAMPLE_RATE
        )
        if self._is_copied:
            self._stream = output.add_stream_from_template(track)
        else:
            self._stream = output.add_stream(
                "aac", 48000, layout="mono" if decoder.channels == 1 else "stereo"
            )
        self._sample_rate = decoder.sample_rate
        self._packets = source.demux(track)
        self._timestamp = -math.inf
        self._resampler: av.AudioResampler | None = None
        self._input_format: tuple | None = None

    def copy_until(self, timestamp: float) -> None:
        while self._timestamp < timestamp:
            try:
                packet = next(self._packets)
                frames = [] if self._is_copied else packet.decode()
            except av.FFmpegError:  # continue past damage
                continue
            except StopIteration:
                return
            if packet.size:  # the last packet is empty and flushes the decoder
                self._timestamp = self._clock.convert_timestamp(
                    None if packet.dts is None else float(packet.dts * packet.time_base),
                    float((packet.duration or 0) * packet.time_base) or 0.02,
                )
            if self._is_copied and packet.size:
                packet.duration = round((packet.duration or 0) * packet.time_base * self._sample_rate)
                packet.time_base = Fraction(1, self._sample_rate)
                packet.pts = packet.dts = round(self._timestamp * self._sample_rate)
                packet.stream = self._stream
                self._output.mux(packet)
            for frame in frames:
                self._transcode_frame(frame)

    def flush(self) -> None:
        if not self._is_copied:
            self._output.mux(self._stream.encode())

    def _transcode_frame(self, frame: av.AudioFrame) -> None:
        # The encoder's own resampler rejects a change of format, as between programmes of a broadcast.
        input_format = frame.format.name, frame.layout.name, frame.sample_rate
        if self._resampler is None or input_format != self._input_format:
            encoder = self._stream.codec_context
            self._resampler = av.AudioResampler(encoder.format, encoder.layout, encoder.sample_rate)
            self._input_format = input_format
        frame.time_base = Fraction(1, frame.sample_rate)
        frame.pts = round(self._timestamp * frame.sample_rate)
        for resampled in self._resampler.resample(frame):
            self._output.mux(self._stream.encode(resampled))


class VideoWriter:
    """Receives the frames of `write_video`."""

    def __init__(
        self, output: av.container.OutputContainer, fps: float, source: av.container.InputContainer | None
    ) -> None:
        rate = Fraction(fps).limit_denominator(1001)
        self.frame_count = 0
        self._output = output
        # A frame lasts a whole number of ticks, and a tick is far shorter than a millisecond.
        self._ticks_per_second = rate.numerator * math.ceil(30000 / rate.numerator)
        self._ticks_per_frame = int(self._ticks_per_second / rate)
        self._last_pts = -self._ticks_per_frame
        self._stream = output.add_stream("libx264", rate, options=dict(_ENCODER_OPTIONS))
        self._encoder = encoder = self._stream.codec_context
        encoder.time_base = self._stream.time_base = Fraction(1, self._ticks_per_second)
        encoder.pix_fmt, encoder.colorspace, encoder.color_range = "yuv420p", _BT601, _LIMITED_RANGE
        encoder.thread_type = "AUTO"
        track = source.streams.best("audio") if source else None
        self._audio = _AudioCopier(source, output) if track and track.codec_context else None

    def set_color_tags(self, primaries: int, transfer: int) -> None:
        """Set the ITU-T H.273 colour primaries and transfer characteristics, before the first frame."""
        self._encoder.color_primaries, self._encoder.color_trc = primaries, transfer

    def add(self, image: ImageLike, timestamp: float | None = None) -> None:
        """Append a frame. The first sets the size of the video; other sizes are letterboxed.

        Args:
            image: the frame.
            timestamp: its start in seconds; by default one frame after the previous.
        """
        pixels, encoder = read_image(image), self._encoder
        height, width = pixels.shape[:2]
        if width % 2 or height % 2:  # the chroma planes have half the size
            pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        if not self.frame_count:
            if max(width, height) > _MAX_SIDE:
                raise FacekpError(f"H.264 holds at most {_MAX_SIDE} pixels per side, got {width}x{height}")
            encoder.height, encoder.width = pixels.shape[:2]
        frame = _convert_to_yuv420(letterbox_image(pixels, encoder.width, encoder.height))
        frame.pts = self._last_pts = self._compute_pts(timestamp)
        frame.time_base = Fraction(1, self._ticks_per_second)
        self._encode_frame(frame)
        self.frame_count += 1
        if self._audio:
            self._audio.copy_until(frame.time)

    def copy_remaining_audio(self) -> None:
        """Copy the audio that continues after the last frame, where it is otherwise cut."""
        if self._audio and self.frame_count:
            self._audio.copy_until(math.inf)

    def finish(self) -> None:
        self._encode_frame(None)
        if self._audio:
            self._audio.copy_until((self._last_pts + self._ticks_per_frame) / self._ticks_per_second)
            self._audio.flush()
        self._output.close()

    def _compute_pts(self, timestamp: float | None) -> int:
        if timestamp is None:
            return self._last_pts + self._ticks_per_frame
        pts = round(timestamp * self._ticks_per_second)
        # Matroska rounds to milliseconds; undoing that keeps a constant rate constant.
        regular_pts = round(pts / self._ticks_per_frame) * self._ticks_per_frame
        if abs(regular_pts - pts) <= self._ticks_per_second / 1000:
            pts = regular_pts
        return max(pts, self._last_pts + 1)

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._ticks_per_frame  # only the last frame's is used, and would be 0
            self._output.mux(packet)


@contextmanager
def write_video(path: StrPath, fps: float, sound_from: StrPath | None = None) -> Iterator[VideoWriter]:
    """Write an MP4 file atomically, frame by frame. After Ctrl-C it holds the frames so far.

    Args:
        path: the output file, ending in .mp4.
        fps: the rate of frames that are added without a timestamp.
        sound_from: a file whose audio is copied, or transcoded to AAC if browsers cannot play it.

    Yields:
        A writer with the method `add(image, timestamp=None)`.
    """
    if Path(path).suffix.lower() != ".mp4":
        raise FacekpError(f"{path}: videos are written as MP4; use the suffix .mp4")
    check_frame_rate(path, fps)
    with atomic_path(path) as temporary_path, ExitStack() as stack:
        source = None if sound_from is None else stack.enter_context(open_container(sound_from))
        # With the index first, a browser can start playback during the download.
        output = av.open(str(temporary_path.absolute()), "w", container_options={"movflags": "faststart"})
        stack.callback(_close_quietly, output)
        try:
            writer = VideoWriter(output, fps, source)
            with finish_on_exit(writer, path) as interrupts:
                yield writer
        except av.FFmpegError as error:
            if isinstance(error, OSError):  # atomic_path names the cause
                raise
            raise FacekpError(f"{path}: encoding failed ({error.strerror}); export the input again") from None
    if interrupts:
        raise interrupts[0]


def _convert_to_yuv420(pixels: np.ndarray) -> av.VideoFrame:
    """Convert RGB of even width and height to limited-range BT.601, faster than swscale does."""
    planes = cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420)
    # OpenCV takes the chroma of one pixel in four, which discolours thin lines: use the mean instead.
    _, red, blue = cv2.split(cv2.cvtColor(halve_image(pixels), cv2.COLOR_RGB2YCrCb))
    for plane, chroma in zip(planes[len(pixels) :].reshape(2, *red.shape), (blue, red), strict=True):
        cv2.convertScaleAbs(chroma, plane, 224 / 255, 128 * 31 / 255)  # full range to 16-240
    return av.VideoFrame.from_numpy_buffer(planes, "yuv420p")


def _close_quietly(output: av.container.OutputContainer) -> None:
    """Close after a failure without replacing its exception by that of the trailer."""
    with suppress(av.FFmpegError):
        output.close()
