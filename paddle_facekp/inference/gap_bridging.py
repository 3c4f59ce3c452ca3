"""Blur regions for the frames of a video in which the detector misses a face.

A missed face is followed by template matching, forwards from its last detection and backwards from its
first. Frames between two detections in which no template matches get a linear interpolation.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from ..structures.affine import halve_image
from ..structures.boxes import compute_box_iou, match_boxes

MAX_GAP = 2.0  # seconds between two detections that are bridged
_MAX_WEAK_GAP, _WEAK_SCORE = 0.5, 0.5  # the same for a face that stays below this score
# A face that reaches this score is also followed for MAX_GAP beyond its first and last detection. For any
# other, that would multiply the area of false positives.
_CONFIDENT_SCORE = 0.75
_MIN_EXTENSION, _MIN_LIVE_EXTENSION = 0.07, 0.3  # seconds; live video cannot interpolate
_COAST_TIME = 0.2  # seconds for which a region stays without a detection or a template match
_MAX_SPEED = 2  # face sizes per second, assumed for a face that is not observed
_MAX_BUFFERED_FRAMES = 240
_MAX_GREY_SIDE = 1000  # pixels of a buffered frame
_MOTION_SIZE = 128, 96
_MOTION_WINDOW = cv2.createHanningWindow(_MOTION_SIZE, cv2.CV_32F)
_TEMPLATE_SIZE = 20
_MIN_CORRELATION = 0.6
_MATCH_IOU, _DUPLICATE_IOU = 0.2, 0.6
_ENLARGEMENT = 1.1  # of a region that is inferred, whose position is less exact


class AnalyzedFrame:
    """A frame's detections, and the reduced grey copy that bridging needs instead of its pixels."""

    def __init__(self, image: np.ndarray, timestamp: float, regions: np.ndarray, scores: np.ndarray) -> None:
        self.timestamp, self.detections, self.scores = timestamp, regions, scores
        self.grey, self.scale = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 1.0
        while max(self.grey.shape) > _MAX_GREY_SIDE and min(self.grey.shape) > 1:
            self.grey, self.scale = halve_image(self.grey), self.scale / 2
        self.camera_offset = np.zeros(4)  # the accumulated global translation, as a difference of regions
        self.regions = regions

    def add_region(self, region: np.ndarray) -> None:
        enlarged = region[None] * (1, 1, _ENLARGEMENT, _ENLARGEMENT)
        iou = compute_box_iou(_convert_to_boxes(enlarged), _convert_to_boxes(self.regions))
        if iou.max(initial=0) < _DUPLICATE_IOU:
            self.regions = np.vstack([self.regions, enlarged])

    def crosses_border(self, region: np.ndarray) -> bool:
        """Return True if over a quarter of the width or height of `region` is outside the frame."""
        x, y, width, height = (region * self.scale).tolist()
        return min(x, self.grey.shape[1] - x) < width / 4 or min(y, len(self.grey) - y) < height / 4

    def sample_patch(self, region: np.ndarray, size: int) -> tuple[np.ndarray, float]:
        """Return `size` by `size` samples around `region`, and their spacing in image pixels."""
        step = max(1.0, max(region[2:]) * self.scale / _TEMPLATE_SIZE)
        centre = (region[:2] + 0.5) * self.scale - 0.5
        # Sampling twice as densely and averaging limits aliasing.
        x, y = centre - step * (2 * size - 1) / 4
        matrix = np.array([[step / 2, 0, x], [0, step / 2, y]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        dense = cv2.warpAffine(
            self.grey, matrix, (2 * size,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        return halve_image(dense), step / self.scale


class _RegionTrack:
    """One face, followed in either direction of time. Its position excludes the camera's motion."""

    def __init__(self, frame: AnalyzedFrame, index: int, extension: float) -> None:
        self.max_gap, self.extension, self.velocity = _MAX_WEAK_GAP, extension, np.zeros(4)
        self.position, self.position_time = frame.detections[index] - frame.camera_offset, frame.timestamp
        self.unmatched_frames: list[AnalyzedFrame] = []
        self.add_detection(frame, index)

    def predict_region(self, frame: AnalyzedFrame) -> np.ndarray:
        elapsed = max(-0.5, min(0.5, frame.timestamp - self.position_time))
        return self.position + self.velocity * elapsed + frame.camera_offset

    def is_within(self, frame: AnalyzedFrame, duration: float) -> bool:
        """Return True if `frame` is at most `duration` seconds from the latest detection."""
        return abs(frame.timestamp - self.anchor.timestamp) <= duration + 1e-3

    def add_detection(self, frame: AnalyzedFrame, index: int) -> None:
        self.anchor, self.anchor_region = frame, frame.detections[index]
        if frame.scores[index] >= _WEAK_SCORE:
            self.max_gap = MAX_GAP
        if frame.scores[index] >= _CONFIDENT_SCORE:
            self.extension = MAX_GAP
        self._move_to(frame, self.anchor_region)

    def bridge_frame(self, frame: AnalyzedFrame) -> None:
        """Add this face's region to a `frame` in which it was not detected."""
        if not self.is_within(frame, self.extension):
            self.unmatched_frames.append(frame)
            return
        region = self.predict_region(frame)
        if frame.crosses_border(region) or self.anchor.crosses_border(self.anchor_region):
            self.unmatched_frames.append(frame)  # a template would match the border, and stay there
            frame.add_region(region)
            return
        template, _ = self.anchor.sample_patch(self.anchor_region, _TEMPLATE_SIZE)
        radius = _TEMPLATE_SIZE * 3 // 4
        window, step = frame.sample_patch(region, _TEMPLATE_SIZE + 2 * radius)
        _, correlation, _, location = cv2.minMaxLoc(cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED))
        if correlation >= _MIN_CORRELATION and np.ptp(template):
            region[:2] += np.subtract(location, radius) * step
            self._move_to(frame, region)
            frame.add_region(region)
            return
        self.unmatched_frames.append(frame)
        if abs(frame.timestamp - self.position_time) <= _COAST_TIME + 1e-3:
            frame.add_region(region)

    def interpolate_if_reachable(self, frame: AnalyzedFrame, region: np.ndarray) -> None:
        """Bridge the gap to a new face's `region` if this face can have moved there unobserved."""
        side, elapsed = max(self.position[2:]), frame.timestamp - self.position_time
        distance = math.dist(region[:2], (self.position + frame.camera_offset)[:2])
        if distance < side * (1 + _MAX_SPEED * elapsed) and 0.6 < max(region[2:]) / side < 1.7:
            self._interpolate_to(frame, region)

    def _interpolate_to(self, frame: AnalyzedFrame, region: np.ndarray) -> None:
        change = region - frame.camera_offset - self.position
        for unmatched in self.unmatched_frames:
            fraction = (unmatched.timestamp - self.position_time) / (frame.timestamp - self.position_time)
            unmatched.add_region(self.position + fraction * change + unmatched.camera_offset)

    def _move_to(self, frame: AnalyzedFrame, region: np.ndarray) -> None:
        self._interpolate_to(frame, region)
        position = region - frame.camera_offset
        if elapsed := frame.timestamp - self.position_time:
            self.velocity[:2] += ((position - self.position)[:2] / elapsed - self.velocity[:2]) / 2
        self.position, self.position_time, self.unmatched_frames = position, frame.timestamp, []


def bridge_gaps(frames: Iterable[AnalyzedFrame], delay: float = MAX_GAP) -> Iterator[np.ndarray]:
    """Add regions for missed faces.

    Args:
        frames: in order of time.
        delay: the seconds of frames to read ahead. With 0, gaps are only bridged forwards.

    Yields:
        The (N, 4) regions of each frame.
    """
    # Positions do not carry over a change of the frame size.
    for _, segment in itertools.groupby(frames, lambda frame: (frame.grey.shape, frame.scale)):
        yield from _bridge_segment(segment, delay)


def _bridge_segment(frames: Iterable[AnalyzedFrame], delay: float) -> Iterator[np.ndarray]:
    buffer: deque[AnalyzedFrame] = deque()
    tracks: list[_RegionTrack] = []
    extension = _MIN_EXTENSION if delay else _MIN_LIVE_EXTENSION
    for frame in _estimate_camera_motion(frames):
        predicted = np.reshape([track.predict_region(frame) for track in tracks], (-1, 4))
        pairs = match_boxes(_convert_to_boxes(frame.detections), _convert_to_boxes(predicted), _MATCH_IOU)
        matched_tracks = {index: tracks[track_index] for index, track_index in pairs}
        for index in range(len(frame.detections)):
            track = matched_tracks.get(index)
            previous_extension = track.extension if track else 0
            if track:
                track.add_detection(frame, index)
            else:
                for candidate in tracks:
                    is_missing = candidate.unmatched_frames and candidate not in matched_tracks.values()
                    if is_missing and candidate.extension == MAX_GAP and frame.scores[index] >= _WEAK_SCORE:
                        candidate.interpolate_if_reachable(frame, frame.detections[index])
                tracks.append(track := _RegionTrack(frame, index, extension))
            if track.extension > previous_extension:  # new, or confident for the first time
                _bridge_backwards(_RegionTrack(frame, index, extension), buffer)
        tracks = [track for track in tracks if track.is_within(frame, track.max_gap)]
        for track in tracks:
            if track.anchor is not frame:
                track.bridge_frame(frame)
        buffer.append(frame)
        while buffer and (
            frame.timestamp - buffer[0].timestamp >= delay or len(buffer) > _MAX_BUFFERED_FRAMES
        ):
            yield buffer.popleft().regions
    yield from (frame.regions for frame in buffer)


def _bridge_backwards(track: _RegionTrack, buffer: deque[AnalyzedFrame]) -> None:
    for frame in reversed(buffer):
        if not track.is_within(frame, track.extension):
            return
        track.bridge_frame(frame)


def _estimate_camera_motion(frames: Iterable[AnalyzedFrame]) -> Iterator[AnalyzedFrame]:
    previous, offset, displacement = None, np.zeros(4), np.zeros(2)
    for frame in frames:
        thumbnail = cv2.resize(frame.grey, _MOTION_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
        thumbnail = (thumbnail - thumbnail.mean()) * _MOTION_WINDOW
        if previous is not None:
            shift, response = cv2.phaseCorrelate(previous, thumbnail)
            if response > 0.3 and previous.any() and thumbnail.any():  # else the last motion continues
                displacement = np.multiply(shift, frame.grey.shape[::-1]) / _MOTION_SIZE / frame.scale
            offset[:2] += displacement
        previous, frame.camera_offset = thumbnail, offset.copy()
        yield frame


def _convert_to_boxes(regions: np.ndarray) -> np.ndarray:
    half_sides = regions[:, 2:] / 2
    return np.hstack([regions[:, :2] - half_sides, regions[:, :2] + half_sides])
