"""Face identity between frames: a track's motion and appearance, and the assignment of faces to tracks."""

import itertools
import math
from collections import deque
from functools import cached_property

import cv2
import numpy as np

from ..structures.affine import get_affine_matrix
from ..structures.boxes import Roi

_PATCH_SIZE = 24
_HALVES = np.s_[:10], np.s_[14:], np.s_[:, :10], np.s_[:, 14:]
_UNCHANGED_LEVEL = 0.08  # mean absolute difference over mean level, below which two patches show one face
_MIN_CONTRAST = 4  # standard deviation of a patch below which it is mostly noise
# Limits of compute_distance. One face in consecutive frames is below 0.2, and two people are above 0.5.
_STRICT_DISTANCES, _STRICT_GROWTH = (0.33, 0.5), 1.2  # the range, and the growth per second
_LOOSE_DISTANCE = 1.0
_DARK_LEVEL, _LOW_LIGHT_FACTOR = 30, 0.4  # noise or a change of lighting inflates the distance
_REFERENCE_INTERVAL, _REFERENCE_COUNT = 0.15, 4
_VELOCITY_TIME_CONSTANT = 0.08
_MAX_SPEED = 2.5  # face sizes per second by which an unobserved face can deviate from its prediction
_MAX_AMBIGUITY_TIME = 0.3
_MOTION_WEIGHT, _CONTINUITY_BONUS = 0.25, 0.1


class Observation:
    """A face in one frame, with a small upright patch of it. It keeps no reference to the frame."""

    def __init__(
        self, image: np.ndarray, roi: Roi, index: int, thumbnail: np.ndarray, can_start_track: bool = False
    ) -> None:
        self.roi, self.index = roi, index  # `index` is its row in the frame's predictions
        self.thumbnail = thumbnail  # of the whole frame
        self.can_start_track = can_start_track  # only a confident detection can
        self.followed_tracks: list[Track] = []  # those whose ROI led to this face
        matrix = get_affine_matrix(roi[0], roi[1], roi[2], 2 * _PATCH_SIZE, roi[3])
        dense = cv2.warpAffine(image, matrix, (2 * _PATCH_SIZE, 2 * _PATCH_SIZE), flags=cv2.INTER_NEAREST)
        self.patch = cv2.resize(dense, (_PATCH_SIZE, _PATCH_SIZE), interpolation=cv2.INTER_AREA)

    def is_unchanged(self, other: "Observation") -> bool:
        """A cheap sufficient condition for a small `compute_distance`."""
        return cv2.norm(self.patch, other.patch, cv2.NORM_L1 | cv2.NORM_RELATIVE) < _UNCHANGED_LEVEL

    def compute_distance(self, other: "Observation") -> float:
        """Compare the most similar half of two faces, so that partial occlusion has little effect."""
        colors, textures, log_levels = self._descriptor
        other_colors, other_textures, other_log_levels = other._descriptor
        color_distance = np.abs(colors - other_colors).mean(axis=1)
        texture_distance = 1 - (textures * other_textures).sum(axis=1)
        level_distance = np.minimum(np.abs(log_levels - other_log_levels), 0.3)  # exposure can change too
        distance = float((texture_distance + 2 * color_distance + 0.5 * level_distance).min())
        is_dark = min(log_levels.max(), other_log_levels.max()) < math.log(_DARK_LEVEL)
        return distance * _LOW_LIGHT_FACTOR if is_dark or self._is_relit(other) else distance

    def has_contrast(self) -> bool:
        return bool(cv2.meanStdDev(self.patch)[1].max() >= _MIN_CONTRAST)

    def _is_relit(self, other: "Observation") -> bool:
        """Return True if both frames show one scene, at very different brightness."""
        darker, brighter = sorted(cv2.mean(face.thumbnail)[0] for face in (self, other))
        if brighter <= 2 * darker or self.thumbnail.shape != other.thumbnail.shape:
            return False
        return bool(cv2.matchTemplate(self.thumbnail, other.thumbnail, cv2.TM_CCOEFF_NORMED)[0, 0] > 0.5)

    @cached_property
    def _descriptor(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        halves = np.array([self.patch[half].reshape(-1, 3) for half in _HALVES], np.float32)
        greys = halves @ np.array([0.299, 0.587, 0.114], np.float32)
        textures = greys - greys.mean(axis=1, keepdims=True)
        textures /= np.linalg.norm(textures, axis=1, keepdims=True) + 1
        levels = greys.mean(axis=1) + 2
        return halves.reshape(len(halves), -1) / levels[:, None], textures, np.log(levels)


class Track:
    """The state of one id."""

    def __init__(self, track_id: int, observation: Observation, time: float) -> None:
        self.id, self.latest, self.time = track_id, observation, time
        self.is_visible = True
        self.follows_cut = False  # the scene changed since `time`, so position alone proves nothing
        self.expiry_start = time  # when it was last visible, or hidden behind another face
        self.ambiguity_time: float | None = None  # since when a dissimilar face has been near it while lost
        self._was_overlapped = False  # when it was lost
        self._velocity = 0j
        self._usual_distance = 0.0  # between consecutive frames; high in noisy video
        # Recorded only while no other face overlaps, since then the ROI can slide onto that face.
        self._references = deque([observation], _REFERENCE_COUNT)
        self._reference_time, self._reference_velocity = time, 0j

    def predict_roi(self, time: float) -> Roi:
        """Return the expected ROI, at constant velocity."""
        if self.is_visible:
            x, y, side, roll = self.latest.roi
            shift = self._velocity * min(time - self.time, 0.1)
        else:
            x, y, side, roll = self._references[-1].roi
            shift = self._reference_velocity * (time - self._reference_time)
        return x + shift.real, y + shift.imag, side, roll

    def is_continued_by(self, observation: Observation, image: np.ndarray, time: float) -> bool:
        """Return False if the face at this track's ROI was replaced by another since the last frame."""
        distance = 0.0
        if not observation.is_unchanged(self.latest):
            distance = observation.compute_distance(self.latest)
        max_distance = max(self._get_strict_distance(time), 3 * self._usual_distance)
        if distance > max_distance:
            # Occlusion can displace the points, and with them the patch, while the face stays where it was.
            unaligned = Observation(image, self.predict_roi(time), observation.index, observation.thumbnail)
            if unaligned.compute_distance(self.latest) <= _STRICT_DISTANCES[0]:
                return True
            return not (observation.has_contrast() and self.latest.has_contrast())
        self._usual_distance += (distance - self._usual_distance) / 4
        return True

    def compute_cost(self, observation: Observation, time: float, is_aligned: bool) -> float:
        """Return the cost of assigning `observation` to this track; infinite if it is someone else."""
        x, y, side, _ = self.latest.roi
        position = complex(*observation.roi[:2])
        extrapolated = complex(*self._references[-1].roi[:2])
        extrapolated += self._reference_velocity * (time - self._reference_time)
        deviation = min(abs(position - extrapolated), abs(position - complex(x, y))) / side
        is_followed = self.is_visible and self in observation.followed_tracks
        is_reachable = deviation < 1 + _MAX_SPEED * (time - self.time) and 0.5 < observation.roi[2] / side < 2
        if not (is_followed or is_reachable):
            return math.inf
        distance = min(map(observation.compute_distance, self._references))
        is_strict = self.follows_cut or (self.is_visible and is_aligned)
        if not is_followed and distance > (self._get_strict_distance(time) if is_strict else _LOOSE_DISTANCE):
            return math.inf
        motion = min(abs(position - extrapolated) / side, 1) + min(deviation, 1)
        return distance + _MOTION_WEIGHT * motion / 2 - _CONTINUITY_BONUS * is_followed

    def may_explain(self, observation: Observation, time: float) -> bool:
        """Return True, for a short time, if a dissimilar face may be this lost one, still partly occluded."""
        x, y, side, _ = self.predict_roi(time)
        if min(math.dist(observation.roi[:2], centre) for centre in ((x, y), self.latest.roi[:2])) > side:
            return False
        if self.ambiguity_time is None:
            self.ambiguity_time = time
        return time - self.ambiguity_time < _MAX_AMBIGUITY_TIME

    def add_observation(self, observation: Observation, time: float, is_overlapped: bool) -> None:
        elapsed = time - self.time
        velocity = (complex(*observation.roi[:2]) - complex(*self.latest.roi[:2])) / elapsed
        if self.is_visible:
            self._velocity += (velocity - self._velocity) * -math.expm1(-elapsed / _VELOCITY_TIME_CONSTANT)
        else:
            self._velocity = self._reference_velocity
        is_continuous = self.is_visible or elapsed < _REFERENCE_INTERVAL  # as under a strobe light
        if is_continuous and not is_overlapped and time - self._reference_time >= _REFERENCE_INTERVAL:
            displacement = complex(*observation.roi[:2]) - complex(*self._references[-1].roi[:2])
            self._reference_velocity = displacement / (time - self._reference_time)
            self._references.append(observation)
            self._reference_time = time
        observation.followed_tracks = []  # or the references would chain all past tracks together
        self.latest, self.time, self.expiry_start = observation, time, time
        self.is_visible, self.follows_cut, self.ambiguity_time = True, False, None

    def mark_lost(self, time: float, is_overlapped: bool) -> None:
        if self.is_visible:
            self._was_overlapped = is_overlapped
        self.is_visible = False
        # After a cut the overlapping face is the replacement, unless they overlapped before.
        if is_overlapped and (self._was_overlapped or not self.follows_cut):
            self.expiry_start = time

    def _get_strict_distance(self, time: float) -> float:
        if not self.is_visible:  # a recovered face is aligned less exactly than a tracked one
            return _STRICT_DISTANCES[1]
        return min(_STRICT_DISTANCES[0] + _STRICT_GROWTH * (time - self.time), _STRICT_DISTANCES[1])


def assign_tracks(costs: np.ndarray) -> dict[int, int]:
    """Match rows to columns one-to-one by ascending finite cost, then apply improving swaps."""
    matches: dict[int, int] = {}
    for row, column in sorted(np.argwhere(np.isfinite(costs)).tolist(), key=lambda pair: costs[tuple(pair)]):
        if row not in matches and column not in matches.values():
            matches[row] = column
    for first, second in itertools.combinations(matches, 2):
        current = costs[first, matches[first]] + costs[second, matches[second]]
        if costs[first, matches[second]] + costs[second, matches[first]] < current:
            matches[first], matches[second] = matches[second], matches[first]
    return matches
