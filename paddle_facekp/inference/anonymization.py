"""Anonymizer: face blurring at an operating point where a miss costs more than a false positive."""

import math
import os
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..files import StrPath
from ..images import ImageLike, read_image, read_image_with_header, write_image
from ..models.card import find_model, read_card
from ..structures.blur_regions import blur_regions, extend_regions
from ..structures.detection_codec import Detections, concatenate_detections
from ..utils.errors import FacekpError
from ..utils.parallel import map_in_order
from ..video import FrameReader, TimedFrame, VideoSource, detect_media_type, open_frames
from .detectors import Detector, open_detector
from .detectors.base import merge_detections, resize_image, transform_detections
from .gap_bridging import AnalyzedFrame, bridge_gaps
from .keypoint_model import KeypointModel

MIN_FACE = 12
_MAX_UPSCALE, _MAX_UPSCALED_AREA = 1.5, 1e6  # small images are enlarged, which raises recall on small faces
_MIN_KEYPOINT_BOX_HEIGHT = 20  # pixels
_MIN_FACE_SCORE = 0.3  # of the keypoint network; points with a lower one extend no region
_FEATURE_INDICES = slice(17, None)  # brows, eyes, nose and mouth


class OperatingPoint(NamedTuple):
    """Which detections are blurred, and how widely. `benchmarks/blur.py calibrate` compares values."""

    min_score: float = 0.5  # detections from this score are always blurred
    min_best_score: float = 0.4  # so is an image's best one from this score; below it, no face is found
    min_candidate_score: float = 0.25  # weaker ones are blurred, small ones first, within `area_budget`
    area_budget: float = 0.005  # as a fraction of the image
    scale: float = 1.1  # of a region over its detection, at a score of 1
    uncertainty_scale: float = 0.3  # added to `scale` at a score of 0: weak boxes are less exact

    def select_regions(self, detections: Detections, image_area: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, 4) regions and (N,) scores of the `detections` to blur."""
        boxes, scores, rolls = detections
        sizes = (boxes[:, 2:] - boxes[:, :2]) * (self.scale + self.uncertainty_scale * (1 - scores[:, None]))
        # A box has the sides of the upright face, so a sideways face is as wide as the box is high.
        sizes = np.maximum(sizes, sizes + (sizes[:, ::-1] - sizes) * np.sin(rolls)[:, None] ** 2)
        is_selected = scores >= max(self.min_best_score, min(self.min_score, scores.max(initial=0)))
        if is_selected.any():
            areas = sizes.prod(axis=1)
            candidates = np.flatnonzero(~is_selected & (scores >= self.min_candidate_score))
            candidates = candidates[np.argsort((areas / scores**4)[candidates])]
            is_selected[candidates[areas[candidates].cumsum() <= self.area_budget * image_area]] = True
        return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, sizes])[is_selected], scores[is_selected]


class Anonymizer:
    """Blurs faces. Its networks are loaded at first use. Thread-safe and picklable.

    Args:
        detector: as for Predictor.
        device: "auto", "cpu" or "gpu".
        threads: CPU threads for one run of the detector.
        min_face: the smallest face to search for, in pixels; by default 8 to 12, by image size.
        min_score: a plain threshold of the detector's score, instead of the default OperatingPoint.
    """

    def __init__(
        self,
        detector: StrPath = "bundled",
        device: str = "auto",
        threads: int = 1,
        min_face: float | None = None,
        min_score: float | None = None,
    ) -> None:
        if min_score is not None and not 0 <= min_score <= 1:
            raise FacekpError(f"min_score must be from 0 to 1, got {min_score}")
        self._detector_name, self._device, self._threads, self._min_face = detector, device, threads, min_face
        self.operating_point = OperatingPoint()
        if min_score is not None:
            self.operating_point = OperatingPoint(min_score, min_score, min_score)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_detector", "_keypoint_model")
        }

    def blur_image(self, image: ImageLike) -> np.ndarray:
        """Return an RGB copy of `image` in which every face is blurred."""
        rgb = read_image(image)
        return blur_regions(rgb, self.find_regions(rgb))

    def blur_file(self, input_path: StrPath, output_path: StrPath, mute: bool = False) -> int:
        """Blur every face of an image, an animation or a video, keeping its colour profile and timing.

        Args:
            input_path: the file to read. If it is damaged, FacekpError is raised and nothing is written.
            output_path: a file that does not exist yet. Its suffix selects the format; .mp4 for a video.
            mute: omit the audio.

        Returns:
            The number of blurred regions, summed over all frames. 0 means that no face was found.
        """
        if os.path.lexists(output_path):
            raise FacekpError(f"{output_path}: already exists; choose another output_path")
        if Path(output_path).suffix.lower() != ".mp4" and detect_media_type(input_path) != "video":
            image, header = read_image_with_header(input_path)
            if not header.is_multi_frame:
                regions = self.find_regions(image)
                write_image(output_path, blur_regions(image, regions, in_place=True), header.color_profile)
                return len(regions)
        from ..video_writer import write_frames

        region_count = 0
        with open_frames(input_path) as reader, write_frames(output_path, reader, mute) as writer:
            for (image, timestamp), regions in self.track_regions(reader):
                writer.add(blur_regions(image, regions, in_place=True), timestamp)
                region_count += len(regions)
        return region_count

    def find_regions(self, image: ImageLike) -> np.ndarray:
        """Return the (N, 4) regions to blur: centre x, centre y, width and height."""
        return self._detect_regions(read_image(image))[0]

    def track_regions(self, reader: FrameReader) -> Iterator[tuple[TimedFrame, np.ndarray]]:
        """Find the regions to blur in every frame, including frames in which the detector misses a face.

        Args:
            reader: a result of `open_frames`. Gaps are bridged in both directions in a file, and forwards
                only for a camera.

        Yields:
            Each frame of `reader`, with its regions as by `find_regions`.
        """
        if reader.is_paged:
            yield from ((frame, self.find_regions(frame.image)) for frame in reader)
        elif reader.is_live:
            yield from self._track_camera(reader)
        else:
            # A second decoder runs ahead, so that no full-size frames are buffered.
            with closing(self._scan_file(reader.source)) as scanned:
                for frame in reader:
                    regions = next(scanned, None)
                    yield frame, self.find_regions(frame.image) if regions is None else regions

    def detect_candidates(self, image: np.ndarray) -> Detections:
        """Return the detections that the operating point selects from."""
        scale = 1.0
        if self._min_face is None:
            scale = min(_MAX_UPSCALE, max(1, math.sqrt(_MAX_UPSCALED_AREA / image[..., 0].size)))
        # The second search is at a Predictor's scale, between the pyramid levels of the first.
        searches = (resize_image(image, factor) for factor in (scale, 0.5))
        parts = [transform_detections(self._detector.detect(resized), matrix) for resized, matrix in searches]
        return merge_detections(concatenate_detections(parts), 0)

    @cached_property
    def _detector(self) -> Detector:
        min_face = MIN_FACE if self._min_face is None else self._min_face
        min_score = min(max(self.operating_point.min_candidate_score, 0.05), 0.99)
        return open_detector(
            self._detector_name, min_face, self._device, self._threads, min_score, exhaustive=True
        )

    @cached_property
    def _keypoint_model(self) -> KeypointModel | None:
        # `fast` has the terms of the default detector; another may have been chosen for its licence.
        if self._detector_name not in ("bundled", "detector"):
            return None
        directory = find_model("fast")
        return KeypointModel(directory, read_card(directory), self._device, self._threads)

    def _detect_regions(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        detections = self.detect_candidates(image)
        regions, scores = self.operating_point.select_regions(detections, image[..., 0].size)
        # The nose of a profile often lies outside its box. Points enlarge regions, and never remove one.
        if model := self._keypoint_model:
            regions = extend_regions(regions, self._predict_feature_points(model, image, detections))
        return regions, scores

    def _predict_feature_points(
        self, model: KeypointModel, image: np.ndarray, detections: Detections
    ) -> np.ndarray:
        boxes, scores, rolls = detections
        is_large = boxes[:, 3] - boxes[:, 1] > _MIN_KEYPOINT_BOX_HEIGHT
        is_selected = is_large & (scores >= self.operating_point.min_best_score)
        preprocessing = model.card.preprocessing
        rois = preprocessing.convert_detections_to_rois(boxes[is_selected], rolls[is_selected]).tolist()
        predictions = model.predict_rois(image, rois)
        model.realign_rois(image, predictions, rois)
        return predictions["points"][predictions["scores"] > _MIN_FACE_SCORE, _FEATURE_INDICES]

    def _analyze_frame(self, frame: TimedFrame) -> AnalyzedFrame:
        return AnalyzedFrame(*frame, *self._detect_regions(frame.image))

    def _track_camera(self, reader: FrameReader) -> Iterator[tuple[TimedFrame, np.ndarray]]:
        pending: list[TimedFrame] = []  # itertools.tee would retain dozens of frames

        def analyze_frames() -> Iterator[AnalyzedFrame]:
            for frame in reader:
                pending.append(frame)
                yield self._analyze_frame(frame)

        for regions in bridge_gaps(analyze_frames(), delay=0):
            yield pending.pop(), regions

    def _scan_file(self, source: VideoSource) -> Generator[np.ndarray, None, None]:
        def read_intact_frames() -> Iterator[TimedFrame]:
            with suppress(FacekpError), open_frames(source) as reader:  # the caller's reader reports damage
                yield from reader

        yield from bridge_gaps(map_in_order(self._analyze_frame, read_intact_frames()))
