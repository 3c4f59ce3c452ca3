"""Predictor: keypoints for every face of an image or video."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..files import StrPath
from ..images import ImageLike, read_image
from ..models.card import find_bundled_models, find_model, read_card
from ..structures.faces import Faces
from ..structures.named_points import match_points
from ..structures.schemes import get_scheme
from ..utils.errors import FacekpError
from ..utils.parallel import map_in_order
from ..video import DEFAULT_FRAME_RATE, FrameReader, VideoSource, open_frames
from .anonymization import Anonymizer
from .detectors import DETECTOR_NAMES, MIN_FACE, MIN_SCORE, open_detector
from .keypoint_model import KeypointModel
from .topdown import WEAK_DETECTION_SCORE, TopDownPipeline
from .tracker import Tracker

_MIN_DETECTOR_SCORE = 0.05


class Predictor:
    """Finds faces and their keypoints. Threads may share one, and it can be pickled.

    Args:
        model: "fast", "accurate", "mesh", or the directory of a trained or exported model.
        detector: "bundled" (the one that the model names), "haar", "yunet", YuNet's .onnx file, or the
            directory of a trained detector.
        device: "auto", "cpu" or "gpu".
        threads: CPU threads for one run of a network.
        min_face: the side of the smallest face to find, in pixels.
        scheme: the scheme of one of the model's heads, such as 98, or one whose points the model has.
        max_faces: return at most this many faces, by descending score.
        min_score: return only faces with at least this score, from 0 to 1.
    """

    def __init__(
        self,
        model: StrPath = "fast",
        detector: StrPath = "bundled",
        device: str = "auto",
        threads: int = 1,
        min_face: float = MIN_FACE,
        *,
        scheme: str | int | None = None,
        max_faces: int | None = None,
        min_score: float = MIN_SCORE,
    ) -> None:
        if max_faces is not None and not (isinstance(max_faces, int | np.integer) and max_faces >= 1):
            raise FacekpError(f"max_faces must be a positive integer, got {max_faces}")
        if not 0 <= min_score <= 1:
            raise FacekpError(f"min_score must be from 0 to 1, got {min_score}")
        # Absolute paths, since a pickled copy may be loaded in another working directory.
        self._arguments = {
            "model": _make_absolute(model),
            "detector": _make_absolute(detector),
            "device": device,
            "threads": threads,
            "min_face": min_face,
            "scheme": scheme,
            "max_faces": max_faces,
            "min_score": min_score,
        }
        directory = find_model(model)
        stored_card = read_card(directory)
        is_head = scheme is None or str(scheme) in stored_card.head_names
        keypoint_model = KeypointModel(
            directory, stored_card, device, threads, str(scheme) if scheme and is_head else None
        )
        self.card = card = keypoint_model.card
        self.scheme, point_indices = card.scheme, None
        if scheme is not None and not is_head:
            self.scheme = get_scheme(scheme)
            matches = match_points(card.scheme, self.scheme)
            point_indices = [indices[0] for indices in matches.values() if len(indices) == 1]
            if len(point_indices) < len(self.scheme):
                raise FacekpError(
                    f"model '{model}' does not predict the points of scheme '{scheme}': "
                    f"use scheme {' or '.join(card.head_names)}"
                )
        threshold = WEAK_DETECTION_SCORE if detector == "bundled" else MIN_SCORE
        detector = card.detector if detector == "bundled" else detector
        detector_score = min(max(min_score, _MIN_DETECTOR_SCORE), threshold)
        self.detector = open_detector(detector, min_face, device, threads, detector_score)
        selects_faces = max_faces is not None or min_score > MIN_SCORE
        region_finder = None if selects_faces else Anonymizer(detector, device, threads).find_regions
        self._pipeline = TopDownPipeline(
            self.detector, keypoint_model, self.scheme, point_indices, max_faces, min_score, region_finder
        )

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        Predictor.__init__(self, **arguments)

    def __call__(self, image: ImageLike, boxes: ArrayLike | None = None) -> Faces:
        """Predict the faces of one image.

        Args:
            image: a path, encoded bytes, a binary file object, an RGB array or a PIL image.
            boxes: rows of x1, y1, x2, y2, to use instead of detection.

        Returns:
            The faces by descending score, or one for each of `boxes`, in order.
        """
        pipeline, rgb = self._pipeline, read_image(image)
        if boxes is None:
            return pipeline.make_faces(*pipeline.find_faces(rgb), rgb)
        boxes = _validate_boxes(boxes)
        return pipeline.make_faces(pipeline.predict_boxes(rgb, boxes), boxes, rgb, is_complete=False)

    def predict_images(self, images: Iterable[ImageLike], workers: int | None = None) -> Iterator[Faces]:
        """Predict many images lazily, on all cores.

        Args:
            images: any iterable of what `predictor(image)` takes.
            workers: the number of threads; by default one per core.

        Returns:
            One Faces for each image, in order. An unreadable image raises FacekpError at its position.
        """
        if isinstance(images, str | bytes | os.PathLike) or _is_single_image(images):
            raise FacekpError("predict_images takes an iterable of images: for one, call predictor(image)")
        return map_in_order(self, images, workers)

    def create_tracker(self, smooth: bool = True, fps: float | None = None) -> Tracker:
        """Create the state of one video, for frames that arrive through a callback.

        Args:
            smooth: filter the points over time.
            fps: the frame rate assumed for frames without a timestamp; 30 by default.

        Returns:
            A tracker whose `update(image, timestamp=None)` returns one Faces, with ids.
        """
        if fps is not None and not fps > 0:
            raise FacekpError(f"fps must be positive, got {fps}")
        return Tracker(self._pipeline, fps or DEFAULT_FRAME_RATE, smooth)

    def track(
        self, frames: Iterable[ImageLike] | VideoSource, smooth: bool = True, fps: float | None = None
    ) -> Iterator[Faces]:
        """Track the faces of a video.

        Args:
            frames: a video's path, a camera index or any iterable of images.
            smooth: filter the points over time.
            fps: overrides a video's timestamps; for an iterable it is 30 by default.

        Returns:
            One Faces, with ids, for each frame.
        """
        if _is_single_image(frames):
            raise FacekpError("track takes many frames: for one image call predictor(image)")
        tracker = self.create_tracker(smooth, fps)
        if isinstance(frames, str | os.PathLike | int):
            return _track_reader(tracker, open_frames(frames), use_timestamps=fps is None)
        return map(tracker.update, frames)


def _track_reader(tracker: Tracker, reader: FrameReader, use_timestamps: bool) -> Iterator[Faces]:
    with reader:
        for image, timestamp in reader:
            yield tracker.update(image, timestamp if use_timestamps else None)


def _make_absolute(name_or_path: StrPath) -> StrPath:
    is_name = isinstance(name_or_path, str) and (
        name_or_path in (*DETECTOR_NAMES, *find_bundled_models()) or not os.path.exists(name_or_path)
    )
    return name_or_path if is_name else Path(name_or_path).absolute()


def _is_single_image(images: object) -> bool:
    return isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] <= 4


def _validate_boxes(boxes: ArrayLike) -> np.ndarray:
    try:
        array = np.array(boxes, float, ndmin=2)
    except (TypeError, ValueError):
        raise FacekpError("boxes must be rows of four numbers: x1, y1, x2, y2") from None
    if array.size and array.shape[1:] != (4,):
        raise FacekpError(f"boxes must be rows of x1, y1, x2, y2, got shape {np.shape(boxes)}")
    array = array.reshape(-1, 4)
    sides = array[:, 2:] - array[:, :2]
    for index in np.flatnonzero(~(np.isfinite(sides).all(1) & (sides >= 0).all(1) & (sides > 0).any(1))):
        raise FacekpError(
            f"box {index} is {array[index].tolist()}: give x1, y1, x2, y2 with x2 > x1 and y2 > y1"
        )
    return array
