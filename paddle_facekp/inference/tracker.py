"""Tracker: faces with persistent ids and smoothed points, one frame at a time."""

import itertools
import math

import cv2
import numpy as np

from ..images import ImageLike, read_image
from ..structures.boxes import Roi, compute_box_iou, convert_boxes_to_rois
from ..structures.faces import Faces
from ..utils.errors import FacekpError
from .detectors import MIN_SCORE
from .identity import Observation, Track, assign_tracks
from .keypoint_model import KeypointPredictions, concatenate_predictions
from .smoothing import SMOOTHED_OUTPUTS, smooth_outputs
from .topdown import DUPLICATE_IOU, TopDownPipeline

_SEARCH_INTERVAL = 1 / 3  # seconds
_URGENT_SEARCH_INTERVAL = 0.1  # while no face is visible or a track is lost
_FULL_SEARCH_PERIOD = 3  # the routine searches between two full ones omit the smallest faces
_KEEP_SCORE = 0.3  # below a new face's threshold, so that tracks do not flicker
# Below this score a track starts only with this mean confidence, which face-like patterns lack.
_CERTAIN_SCORE, _MIN_START_CONFIDENCE = 0.85, 0.5
_RECOVERY_SCORE, _RECOVERY_TIME = 0.8, 0.25  # a lost face's predicted ROI is tried for this many seconds
_TRACK_TIMEOUT, _OVERLAPPED_TRACK_TIMEOUT = 1.0, 5.0  # seconds; the second applies behind another face
_OVERLAP_SEPARATION = 1.1  # the distance of two centres over the mean side, below which faces overlap
_CUT_DIFFERENCE = 14  # the mean absolute difference of two frames from which a cut is assumed


class Tracker:
    """The state of one video, from `Predictor.create_tracker`. Call it from one thread at a time.

    Each face is cropped around its predicted position; the detector only finds new and lost faces.

    Args:
        pipeline: the detector and the keypoint model.
        fps: the rate assumed for frames without a timestamp.
        smooth: filter the outputs over time.
    """

    def __init__(self, pipeline: TopDownPipeline, fps: float, smooth: bool) -> None:
        self._pipeline, self._model = pipeline, pipeline.model
        self._is_smoothed, self._frame_interval = smooth, 1 / fps
        min_score = pipeline.min_score
        self._keep_score = min_score if min_score > MIN_SCORE else min(min_score, _KEEP_SCORE)
        self._tracks: list[Track] = []
        self._new_ids = itertools.count()
        self._time, self._timestamp = 0.0, math.nan
        self._search_time, self._quick_search_count = -math.inf, 0
        self._thumbnail = np.empty(0)
        self._outputs_by_id: dict[int, dict[str, np.ndarray]] = {}  # smoothed, of the previous frame

    def update(self, image: ImageLike, timestamp: float | None = None) -> Faces:
        """Process the next frame. The tracker keeps no reference to it, so its buffer may be reused.

        Args:
            image: the frame, in RGB.
            timestamp: its time in seconds, on any clock. If it is None or does not increase, the frame is
                taken to be 1 / fps after the previous one.

        Returns:
            The visible faces, by ascending id.
        """
        rgb = read_image(image)
        elapsed = self._advance_clock(timestamp)
        has_changed, is_cut = self._compare_with_previous_frame(rgb)
        if self._model.can_track:
            predictions, observations = self._observe_faces(rgb, has_changed)
        else:
            predictions, boxes = self._pipeline.find_faces(rgb)
            observations = self._make_observations(rgb, convert_boxes_to_rois(boxes).tolist(), 0)
        tracks = self._update_tracks(observations, is_cut)

        ids, indices = [track.id for track in tracks], [track.latest.index for track in tracks]
        predictions = predictions.select(indices)
        if self._is_smoothed:
            self._smooth_predictions(predictions, tracks, elapsed)
        if self._model.can_track:
            boxes = np.array(predictions.compute_boxes()).reshape(-1, 4)
        else:
            boxes = boxes[indices]
        return self._pipeline.make_faces(predictions, boxes, rgb, np.array(ids, np.int64))

    def _advance_clock(self, timestamp: float | None) -> float:
        if timestamp is not None and not math.isfinite(timestamp):
            raise FacekpError(f"timestamp must be a finite number of seconds, got {timestamp}")
        elapsed = self._frame_interval
        if timestamp is not None and timestamp - self._timestamp > 1e-6:
            elapsed = float(timestamp - self._timestamp)
        self._timestamp = self._timestamp + elapsed if timestamp is None else timestamp
        self._time += elapsed
        return elapsed

    def _compare_with_previous_frame(self, image: np.ndarray) -> tuple[bool, bool]:
        """Return whether the frame changed abruptly, and whether most of it did, as at a cut."""
        step = max(1, max(image.shape) // 20)
        previous, self._thumbnail = self._thumbnail, image[::step, ::step, 1].copy()
        if previous.shape != self._thumbnail.shape:
            return True, True
        if cv2.norm(previous, self._thumbnail, cv2.NORM_L1) <= _CUT_DIFFERENCE * previous.size:
            return False, False
        return True, bool((cv2.absdiff(previous, self._thumbnail) > _CUT_DIFFERENCE).mean() > 0.5)

    def _observe_faces(
        self, image: np.ndarray, has_changed: bool
    ) -> tuple[KeypointPredictions, list[Observation]]:
        """Follow the tracks, and run the detector if a search is due."""
        predictions, observations = self._follow_tracks(image)
        followed = [face for face in observations if face.followed_tracks]
        visible_count = sum(track.is_visible for track in self._tracks)
        is_urgent = has_changed or len(followed) < visible_count
        is_routine = len(followed) == len(self._tracks) > 0 and not is_urgent
        interval = _SEARCH_INTERVAL if is_routine else _URGENT_SEARCH_INTERVAL
        is_due = is_urgent or self._time - self._search_time > interval - 1e-3
        if is_due and len(followed) < (self._pipeline.max_faces or math.inf):
            self._search_time = self._time
            self._quick_search_count = (self._quick_search_count + 1) % _FULL_SEARCH_PERIOD * is_routine
            known_boxes = predictions.select([face.index for face in followed]).compute_boxes()
            found, _ = self._pipeline.find_faces(image, known_boxes, quick=self._quick_search_count > 0)
            if len(found["points"]):
                rois = self._model.compute_rois(found["points"])
                detected = self._make_observations(image, rois, len(predictions["points"]))
                for face, score, confidence in zip(
                    detected, found["scores"], found["confidence"], strict=True
                ):
                    face.can_start_track = bool(
                        score >= _CERTAIN_SCORE or confidence.mean() >= _MIN_START_CONFIDENCE
                    )
                predictions = concatenate_predictions([predictions, found])
                # A detection is aligned more exactly than a face recovered from a stale ROI.
                recovered = [face for face in observations if not face.followed_tracks]
                observations = _merge_duplicates(followed + detected + recovered, predictions)
        return predictions, observations[: self._pipeline.max_faces]

    def _make_observations(self, image: np.ndarray, rois: list[Roi], first_index: int) -> list[Observation]:
        return [
            Observation(image, roi, index, self._thumbnail, can_start_track=True)
            for index, roi in enumerate(rois, first_index)
        ]

    def _follow_tracks(self, image: np.ndarray) -> tuple[KeypointPredictions, list[Observation]]:
        """Predict at each track's ROI. Returns one observation for each distinct face that is confirmed."""
        time = self._time
        tracks = [track for track in self._tracks if track.is_visible]
        tracks += [
            track for track in self._tracks if not track.is_visible and time - track.time < _RECOVERY_TIME
        ]
        rois = [track.predict_roi(time) for track in tracks]
        predictions = self._model.predict_rois(image, rois)
        if not tracks:
            return predictions, []
        rois = self._model.realign_rois(image, predictions, rois)
        # A lost track's ROI is stale, and comparing appearance needs exact alignment: add a pass.
        if lost := [index for index, track in enumerate(tracks) if not track.is_visible]:
            self._model.repredict_faces(image, predictions, rois, lost)
        observations = []
        for index, (track, score) in enumerate(zip(tracks, predictions["scores"].tolist(), strict=True)):
            if score >= (self._keep_score if track.is_visible else max(self._keep_score, _RECOVERY_SCORE)):
                observation = Observation(image, rois[index], index, self._thumbnail)
                if not track.is_visible:
                    observations.append(observation)
                elif track.is_continued_by(observation, image, time):
                    observation.followed_tracks.append(track)
                    observations.append(observation)
                else:
                    track.follows_cut = True
        if len(observations) > 1:
            observations = _merge_duplicates(observations, predictions)
        return predictions, observations

    def _update_tracks(self, observations: list[Observation], is_cut: bool) -> list[Track]:
        """Assign each observation to an existing or a new track. Returns those tracks by ascending id."""
        time, overlapped = self._time, self._find_overlapped_tracks()
        matches: dict[Track, Observation] = {}
        unresolved = []
        for observation in observations:
            if len(observation.followed_tracks) == 1 and observation.followed_tracks[0] not in overlapped:
                matches[observation.followed_tracks[0]] = observation
            else:
                unresolved.append(observation)
        if unresolved or len(matches) < len(self._tracks):
            self._tracks = [
                track for track in self._tracks if track in matches or not self._is_expired(track)
            ]
            candidates = [track for track in self._tracks if track not in matches]
            matches |= self._resolve_identities(unresolved, candidates, overlapped, is_cut)
        for track, observation in matches.items():
            track.add_observation(observation, time, track in overlapped)
        return [track for track in self._tracks if track.is_visible]

    def _resolve_identities(
        self, observations: list[Observation], tracks: list[Track], overlapped: set[Track], is_cut: bool
    ) -> dict[Track, Observation]:
        """Return the matches of `tracks`; mark the others as lost, and start tracks for new faces."""
        time, is_aligned = self._time, self._model.can_track
        for track in tracks:
            track.follows_cut |= is_cut
        costs = [[track.compute_cost(face, time, is_aligned) for track in tracks] for face in observations]
        assignment = assign_tracks(np.reshape(costs, (len(observations), len(tracks))))
        matches = {tracks[column]: observations[row] for row, column in assignment.items()}
        unmatched = [track for track in tracks if track not in matches]
        occluded = [
            track for track in unmatched if not is_cut and (track in overlapped or not track.is_visible)
        ]
        for row, face in enumerate(observations):
            is_new = face.can_start_track and row not in assignment
            if is_new and not any(track.may_explain(face, time) for track in occluded):
                self._tracks.append(Track(next(self._new_ids), face, time))
        for track in unmatched:
            track.mark_lost(time, track in overlapped)
        return matches

    def _is_expired(self, track: Track) -> bool:
        return not track.is_visible and (
            self._time - track.expiry_start > _TRACK_TIMEOUT
            or self._time - track.time > _OVERLAPPED_TRACK_TIMEOUT
        )

    def _find_overlapped_tracks(self) -> set[Track]:
        if len(self._tracks) < 2:
            return set()
        x, y, side, _ = np.array([track.predict_roi(self._time) for track in self._tracks]).T
        is_close = np.hypot(x - x[:, None], y - y[:, None]) < _OVERLAP_SEPARATION * (side + side[:, None]) / 2
        return set(itertools.compress(self._tracks, is_close.sum(axis=1) > 1))

    def _smooth_predictions(
        self, predictions: KeypointPredictions, tracks: list[Track], elapsed: float
    ) -> None:
        """Filter `predictions` in place. Copies are stored, since the caller may modify its result."""
        previous_outputs, self._outputs_by_id = self._outputs_by_id, {}
        for row, track in enumerate(tracks):
            outputs = {name: predictions[name][row] for name in SMOOTHED_OUTPUTS if name in predictions}
            if previous := previous_outputs.get(track.id):
                outputs = smooth_outputs(previous, outputs, track.latest.roi[2], elapsed)
                for name, values in outputs.items():
                    predictions[name][row] = values
            else:
                outputs = {name: values.copy() for name, values in outputs.items()}
            self._outputs_by_id[track.id] = outputs


def _merge_duplicates(observations: list[Observation], predictions: KeypointPredictions) -> list[Observation]:
    """Of observations that show one face, keep the first, with the followed tracks of all."""
    boxes = np.array(predictions.select([face.index for face in observations]).compute_boxes())
    duplicate_indices: set[int] = set()
    for first, second in np.argwhere(compute_box_iou(boxes, boxes) > DUPLICATE_IOU).tolist():
        if first < second and not duplicate_indices & {first, second}:
            observations[first].followed_tracks += observations[second].followed_tracks
            observations[first].can_start_track |= observations[second].can_start_track
            duplicate_indices.add(second)
    return [face for index, face in enumerate(observations) if index not in duplicate_indices]
