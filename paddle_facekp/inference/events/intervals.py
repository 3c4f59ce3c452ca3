"""The intervals in which one signal of one track is beyond a threshold that follows its baseline."""

import math
from array import array
from typing import NamedTuple

import numpy as np

MAX_GAP_SECONDS = 0.25  # an event continues over a shorter run of frames without a measurement
MAX_FRAME_SECONDS = 2.0  # a longer interval between consecutive frames is a gap too
_CALIBRATION_SECONDS = 5.0  # a track's first samples are buffered until they have set its baselines
_BASELINE_SECONDS = 60.0  # the time constant of the baseline histogram's decay
_BIN_WIDTH, _BIN_COUNT = 0.005, 120


class Sample(NamedTuple):
    frame_index: int
    timestamp: float
    frame_seconds: float  # since the previous frame of the video
    value: float


class IntervalDetector:
    """Finds the intervals in which one signal of one track is beyond a threshold, with hysteresis."""

    baseline_quantile: float
    sign: int  # 1 if an interval has values above the thresholds, -1 if below

    def __init__(self, keep_signal: bool) -> None:
        self.observed_seconds = self.active_seconds = 0.0
        self.start: float | None = None  # of the interval in progress
        self.signal = array("d") if keep_signal else None  # timestamp, value and threshold, repeated
        self._histogram = np.zeros(_BIN_COUNT, np.float32)
        self._calibration_samples: list[Sample] = []
        self._is_calibrated = False
        self.last_sample: Sample | None = None

    def get_thresholds(self, baseline: float) -> tuple[float, float]:
        """Return the values at which an interval starts and ends."""
        raise NotImplementedError

    def add_sample(self, sample: Sample) -> list[tuple[float, float]]:
        """Return the start and end of the intervals that `sample` completes."""
        if self._is_calibrated:
            intervals = self._classify(sample)
            # Excluding the intervals keeps a long closure from becoming the baseline.
            if self.start is None:
                self._update_baseline(sample)
            return intervals
        self._update_baseline(sample)
        self._calibration_samples.append(sample)
        elapsed = sample.timestamp - self._calibration_samples[0].timestamp
        self._is_calibrated = elapsed >= _CALIBRATION_SECONDS
        return self._classify_calibration_samples() if self._is_calibrated else []

    def flush(self) -> list[tuple[float, float]]:
        """Return the remaining intervals, at the end of the signal or of a part of it."""
        return self._classify_calibration_samples() + self._end_segment()

    def _classify_calibration_samples(self) -> list[tuple[float, float]]:
        samples, self._calibration_samples = self._calibration_samples, []
        return [interval for sample in samples for interval in self._classify(sample)]

    def _update_baseline(self, sample: Sample) -> None:
        self._histogram *= math.exp(-sample.frame_seconds / _BASELINE_SECONDS)
        self._histogram[min(int(sample.value / _BIN_WIDTH), _BIN_COUNT - 1)] += 1

    def _classify(self, sample: Sample) -> list[tuple[float, float]]:
        intervals = []
        if self.last_sample is not None:
            elapsed = sample.timestamp - self.last_sample.timestamp
            is_next_frame = sample.frame_index == self.last_sample.frame_index + 1
            if elapsed <= (MAX_FRAME_SECONDS if is_next_frame else MAX_GAP_SECONDS + sample.frame_seconds):
                self._count_seconds(elapsed)
            else:
                intervals = self._end_segment()
        self.last_sample = sample
        counts = self._histogram.cumsum()
        baseline = (int(counts.searchsorted(self.baseline_quantile * counts[-1])) + 0.5) * _BIN_WIDTH
        start_threshold, end_threshold = self.get_thresholds(baseline)
        if self.start is None:
            if self.sign * (sample.value - start_threshold) > 0:
                self.start = sample.timestamp
        elif self.sign * (sample.value - end_threshold) < 0:
            intervals.append((self.start, sample.timestamp))
            self.start = None
        if self.signal is not None:
            self.signal.extend((sample.timestamp, sample.value, start_threshold))
        return intervals

    def _end_segment(self) -> list[tuple[float, float]]:
        if self.last_sample is None:
            return []
        self._count_seconds(self.last_sample.frame_seconds)
        start, end = self.start, self.last_sample.timestamp + self.last_sample.frame_seconds
        self.start = self.last_sample = None
        if self.signal is not None:
            self.signal.extend((end, math.nan, math.nan))
        return [] if start is None else [(start, end)]

    def _count_seconds(self, seconds: float) -> None:
        self.observed_seconds += seconds
        self.active_seconds += seconds * (self.start is not None)


class ClosureDetector(IntervalDetector):
    baseline_quantile, sign = 0.75, -1

    def get_thresholds(self, baseline: float) -> tuple[float, float]:
        # The lower limit finds a person who starts with closed eyes. The fixed drop keeps the noise of
        # narrow eyes from counting, and the upper limit does the same for a squint of wide ones.
        baseline = max(baseline, 0.14)
        threshold = min(0.58 * baseline, baseline - 0.085, 0.18)
        return threshold, threshold + 0.2 * (baseline - threshold)


class OpenMouthDetector(IntervalDetector):
    baseline_quantile, sign = 0.2, 1

    def get_thresholds(self, baseline: float) -> tuple[float, float]:
        baseline = min(baseline, 0.15)
        return baseline + 0.45, baseline + 0.35
