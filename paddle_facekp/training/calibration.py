"""Measures how a new head's crops relate to its labels and to the detector's boxes."""

from dataclasses import replace

import numpy as np

from ..data.annotations import Annotations
from ..data.samples import FaceLoader
from ..data.split import select_evenly_spaced_indices
from ..data.transforms.pipeline import Framing
from ..inference.detectors import open_detector
from ..structures.affine import invert_affine, transform_points
from ..structures.boxes import convert_boxes_to_rois
from ..structures.preprocessing import Preprocessing
from .config import Input

_SAMPLE_COUNT = 60
_MIN_MARGIN = 1.25
_FEATURE_SHIFT = 0.1  # eyes, nose and mouth lie this far below the centre of a detector's box


def calibrate_preprocessing(
    options: Input,
    framing: Framing,
    faces: Annotations,
    mean_shape: np.ndarray,
    detector: str,
    is_spatial: bool,
) -> Preprocessing:
    """Complete the config's `input` section by measuring the training faces.

    Args:
        options: the values that are given; None stands for a value to measure.
        framing: what a training crop covers.
        faces: the training set of one scheme.
        mean_shape: its (K, 2) mean shape.
        detector: the detector whose boxes the model will get.
        is_spatial: whether the network has a spatial head, as opposed to regressing coordinates.
    """
    size = options.size or Preprocessing.size
    result = Preprocessing(
        size, 1.0, box=options.box, grey=options.grey, channels=options.channels, mirrored=options.mirrored
    )
    loader = FaceLoader(faces, result, mean_shape, framing)
    indices = np.flatnonzero(loader.rois[:, 2] > 0)
    indices = indices[select_evenly_spaced_indices(len(indices), _SAMPLE_COUNT)]

    scale, shift = options.detector_scale, options.detector_shift
    if scale is None or shift is None:
        scale, shift = _compare_with_detector(loader, indices, detector)
    result.detector_scale, result.detector_shift = scale, shift
    if options.margin is not None:
        result.margin = options.margin
    elif not framing.uses_rois:
        result.margin, result.shift = _measure_whole_images(loader, indices)
    elif 1 / scale > 1.2 * _MIN_MARGIN:  # the points span a small part of the face; crop all of it
        result.margin, result.shift = round(1 / scale, 3), round((_FEATURE_SHIFT - shift) / scale, 3)
    else:
        result.margin = _MIN_MARGIN

    if is_spatial:
        passes = 2 if framing.kind == "face" and options.box == "points" and len(mean_shape) > 2 else 1
        return replace(result, passes=passes, label_mean=(size - 1) / 2, label_std=size / 2)
    if framing.kind == "face":  # the statistics of the table do not apply to such crops
        mean, std = size / 2, size / 4
    else:
        mean, std = float(np.nanmean(faces.points)), float(np.nanstd(faces.points))
    mean = mean if options.label_mean is None else options.label_mean
    return replace(result, label_mean=mean, label_std=options.label_std or std or 1.0)


def _compare_with_detector(
    loader: FaceLoader, indices: np.ndarray, detector_name: str
) -> tuple[float, float]:
    """Return the median side and downward shift of the labels' ROIs, relative to the detected side."""
    detector, ratios = open_detector(detector_name), []
    for index in indices:
        x, y, side, _ = loader.rois[index]
        boxes = detector.detect(loader.annotations.load_image(index)).boxes
        rois = convert_boxes_to_rois(boxes[((boxes[:, :2] < (x, y)) & (boxes[:, 2:] > (x, y))).all(axis=1)])
        ratios += [(side / box_side, (y - box_y) / box_side) for _, box_y, box_side, _ in rois[:1]]
    if len(ratios) <= len(indices) / 4:  # the detector does not find such faces, so users will supply boxes
        return 1.0, 0.0
    scale, shift = np.median(ratios, axis=0).round(3).tolist()
    return scale, shift


def _measure_whole_images(loader: FaceLoader, indices: np.ndarray) -> tuple[float, float]:
    """Return the margin and shift with which a face fills its crop as it does in the training images."""
    size, measurements = loader.preprocessing.size, []
    for index in indices:
        matrix, (_, y, side, _) = loader.load_crop(index).matrix, loader.rois[index]
        _, centre_y = transform_points(np.full(2, (size - 1) / 2), invert_affine(matrix))
        measurements.append((size / np.sqrt(np.linalg.det(matrix[:, :2])) / side, (centre_y - y) / side))
    margin, shift = np.median(measurements or [(_MIN_MARGIN, 0)], axis=0).round(3).tolist()
    return margin, shift
