"""EventDetector: the events and totals of every tracked face in one video."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from ...structures.faces import Faces
from ...structures.schemes import Scheme
from ...utils.errors import FacekpError
from .intervals import MAX_FRAME_SECONDS, MAX_GAP_SECONDS, ClosureDetector, OpenMouthDetector, Sample
from .measurement import get_measured_contours, measure_faces

EVENT_COLUMNS = "id", "kind", "start", "end", "duration"

_TIME_TOLERANCE = 1e-6


class Event(NamedTuple):
    """One event of the track `id`, from its first frame to the first frame after it, in seconds."""

    id: int
    kind: str  # "blink", "long_closure" or "yawn"
    start: float
    end: float

    @property
    def duration(self) -> float:
        return self.end - self.start

    def to_row(self) -> tuple[int, str, float, float, float]:
        """Return the values of EVENT_COLUMNS, rounded to milliseconds."""
        return self.id, self.kind, round(self.start, 3), round(self.end, 3), round(self.duration, 3)


class TrackSummary(NamedTuple):
    """The totals of one track. The rates are NaN if its eyes were never measurable."""

    id: int
    observed_seconds: float  # with at least one eye measurable
    blink_count: int
    long_closure_count: int
    yawn_count: int
    blink_rate: float  # per minute observed
    perclos: float  # the fraction of the time observed in which the eyes were closed

    def __str__(self) -> str:
        if not self.observed_seconds:
            return f"id {self.id}: eyes not measurable, yawns {self.yawn_count}"
        return (
            f"id {self.id}: {self.observed_seconds:.1f} s observed, blinks {self.blink_count}, "
            f"blink rate {self.blink_rate:.1f}/min, PERCLOS {self.perclos:.1%}, "
            f"long closures {self.long_closure_count}, yawns {self.yawn_count}"
        )


class _Track:
    def __init__(self, keep_signals: bool) -> None:
        self.eyes, self.mouth = ClosureDetector(keep_signals), OpenMouthDetector(keep_signals)
        self.event_counts: Counter[str] = Counter()


class EventDetector:
    """Finds the events of every tracked face in one video. Memory does not grow with the video's length.

    Args:
        long_closure_seconds: A closure of at least this duration is a "long_closure", and a shorter one a
            "blink".
        yawn_seconds: A wide open mouth of at least this duration is a "yawn".
        keep_signals: Store every measurement for `get_signals`, at 48 bytes a face and frame.
    """

    def __init__(
        self, long_closure_seconds: float = 0.5, yawn_seconds: float = 1.5, keep_signals: bool = False
    ) -> None:
        self._long_closure_seconds, self._yawn_seconds = long_closure_seconds, yawn_seconds
        self._keep_signals = keep_signals
        self._tracks: dict[int, _Track] = {}
        self._last_timestamps: dict[int, float] = {}  # of the tracks that are not flushed
        self._frame_index = -1
        self._timestamp: float | None = None
        self._frame_seconds = 0.0

    @staticmethod
    def check_scheme(scheme: Scheme) -> None:
        """Raise FacekpError unless `scheme` has the eye contours that events need."""
        get_measured_contours(scheme)

    def update(self, faces: Faces, timestamp: float) -> list[Event]:
        """Process one frame. Call it for every frame in order, also for those without a face.

        Args:
            faces: The frame's tracked faces.
            timestamp: Its time in seconds.

        Returns:
            The events that have ended. Those of a track's first five seconds come after that time.
        """
        if len(faces) and faces.ids is None:
            raise FacekpError("faces.ids is None: events need the results of predictor.track or a tracker")
        if not math.isfinite(timestamp):
            raise FacekpError(f"timestamp must be a finite number of seconds, got {timestamp}")
        if self._timestamp is not None:
            timestamp = max(timestamp, self._timestamp)
            if timestamp - self._timestamp <= MAX_FRAME_SECONDS:
                self._frame_seconds = timestamp - self._timestamp
        self._frame_index, self._timestamp = self._frame_index + 1, float(timestamp)

        events: list[Event] = []
        if len(faces) and faces.ids is not None:
            for track_id, values in zip(faces.ids.tolist(), measure_faces(faces), strict=True):
                if track_id not in self._tracks:
                    self._tracks[track_id] = _Track(self._keep_signals)
                track, self._last_timestamps[track_id] = self._tracks[track_id], timestamp
                frame = self._frame_index, self._timestamp, self._frame_seconds
                closures, openings = (
                    detector.add_sample(Sample(*frame, value)) if math.isfinite(value) else []
                    for detector, value in zip((track.eyes, track.mouth), values, strict=True)
                )
                events += self._make_events(track_id, closures, openings)
        for track_id, last_timestamp in list(self._last_timestamps.items()):
            if timestamp - last_timestamp > MAX_FRAME_SECONDS:
                events += self._flush_track(track_id)
        return sorted(events, key=_get_sort_key)

    def finish(self) -> list[Event]:
        """Return the remaining events. Call it after the last frame."""
        events = [event for track_id in list(self._last_timestamps) for event in self._flush_track(track_id)]
        return sorted(events, key=_get_sort_key)

    def get_closure_durations(self) -> dict[int, float]:
        """Return, by id, the seconds so far of each eye closure in progress, as a live alarm needs."""
        durations = {}
        for track_id in self._last_timestamps:
            eyes = self._tracks[track_id].eyes
            if eyes.start is None or eyes.last_sample is None or self._timestamp is None:
                continue
            if self._timestamp - eyes.last_sample.timestamp <= MAX_GAP_SECONDS:
                durations[track_id] = eyes.last_sample.timestamp - eyes.start
        return durations

    def get_summaries(self) -> list[TrackSummary]:
        """Return the totals so far of each track, in the order of their ids."""
        summaries = []
        for track_id, track in sorted(self._tracks.items()):
            seconds = track.eyes.observed_seconds
            blinks, closures, yawns = (track.event_counts[kind] for kind in ("blink", "long_closure", "yawn"))
            rates = (total / (seconds or math.nan) for total in (60 * blinks, track.eyes.active_seconds))
            summaries.append(TrackSummary(track_id, seconds, blinks, closures, yawns, *rates))
        return summaries

    def get_signals(self) -> dict[int, dict[str, np.ndarray]]:
        """Return, by id and then by "eyes" and "mouth", (T, 3) timestamps, openness values and thresholds."""
        if not self._keep_signals:
            raise FacekpError("get_signals needs EventDetector(keep_signals=True)")
        return {
            track_id: {
                "eyes": np.array(track.eyes.signal).reshape(-1, 3),
                "mouth": np.array(track.mouth.signal).reshape(-1, 3),
            }
            for track_id, track in sorted(self._tracks.items())
        }

    def _flush_track(self, track_id: int) -> list[Event]:
        del self._last_timestamps[track_id]
        track = self._tracks[track_id]
        return self._make_events(track_id, track.eyes.flush(), track.mouth.flush())

    def _make_events(
        self, track_id: int, closures: list[tuple[float, float]], openings: list[tuple[float, float]]
    ) -> list[Event]:
        events = []
        for start, end in closures:
            is_long = end - start >= self._long_closure_seconds - _TIME_TOLERANCE
            events.append(Event(track_id, "long_closure" if is_long else "blink", start, end))
        for start, end in openings:
            if end - start >= self._yawn_seconds - _TIME_TOLERANCE:
                events.append(Event(track_id, "yawn", start, end))
        for event in events:
            self._tracks[track_id].event_counts[event.kind] += 1
        return events


def _get_sort_key(event: Event) -> tuple[float, int]:
    return event.start, event.id
