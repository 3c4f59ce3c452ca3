"""Model-label a detector's training boxes so that they convert to a keypoint model's exact ROIs.

A detector trained on the resulting COCO file learns the roll, and most faces then need one keypoint pass.
"""

import json
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import click
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.files import atomic_path
from paddle_facekp.images import find_images, read_image
from paddle_facekp.inference.detectors import Detector, open_detector
from paddle_facekp.inference.keypoint_model import KeypointModel
from paddle_facekp.models.card import find_model, read_card
from paddle_facekp.structures.boxes import compute_box_iou, convert_boxes_to_rois

MIN_IGNORED_SCORE, MIN_UNLABELLED_SCORE, MIN_FACE_SCORE = 0.4, 0.55, 0.75  # of the detector
MIN_SIDE = 20  # pixels; the points of a smaller face are less exact than its box
BOX_ASPECT = 0.8


@cache
def has_labels(source: Path) -> bool:
    return source.is_file() or any(source.glob("*.pts"))


def iterate_source(
    source: Path, detector: Detector
) -> Iterator[tuple[Path, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each image's path, pixels, ROIs and `ignored` flags: the file's, or else the detector's."""
    if has_labels(source):
        labels = read_annotations(source)
        boxes = np.where(np.isnan(labels.boxes), labels.get_face_boxes(), labels.boxes)
        for rows in labels.group_rows_by_image():
            # Most sets leave some faces unlabelled, which must not count as background.
            detections = detector.detect(image := labels.load_image(rows[0]))
            is_new = compute_box_iou(detections.boxes, boxes[rows]).max(axis=1) < 0.1
            extra = detections.boxes[is_new & (detections.scores >= MIN_UNLABELLED_SCORE)]
            ignored = np.r_[labels.ignored[rows], np.ones(len(extra), bool)]
            yield (
                labels.images[rows[0]],
                image,
                convert_boxes_to_rois(np.vstack([boxes[rows], extra])),
                ignored,
            )
        return
    for path in find_images(source):
        detections = detector.detect(image := read_image(path))
        if len(detections.boxes):
            rois = convert_boxes_to_rois(detections.boxes)
            rois[:, 3] = detections.rolls
            yield path, image, rois, detections.scores < MIN_FACE_SCORE


def refine_rois(model: KeypointModel, image: np.ndarray, rois: np.ndarray) -> np.ndarray:
    """Return the ROIs of the points that `model` predicts from `rois`; NaN where it finds no face there."""
    refined, is_large = np.full_like(rois, np.nan), rois[:, 2] >= MIN_SIDE
    first = model.compute_rois(model.predict_rois(image, rois[is_large].tolist())["points"])
    predictions = model.predict_rois(image, first, "both")
    second = np.reshape(model.compute_rois(predictions["points"]), (-1, 4))
    refined[is_large] = np.where(predictions["scores"][:, None] > 0.8, second, np.nan)
    is_near = np.linalg.norm(refined[:, :2] - rois[:, :2], axis=1) < 0.4 * rois[:, 2]
    is_near &= abs(np.log(refined[:, 2] / rois[:, 2])) < 0.6
    return np.where(is_near[:, None], refined, np.nan)


@click.command(help=__doc__)
@click.argument("sources", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The COCO file to write.")
@click.option("--model", "model_name", default="fast", help="The keypoint model.")
@click.option("--detector", "detector_name", help="Finds unlabelled faces.  [default: that of the model]")
def label_detector_boxes(
    sources: tuple[Path, ...], out: Path, model_name: str, detector_name: str | None
) -> None:
    if out.exists():
        raise click.BadParameter(f"{out} exists: give another name", param_hint="--out")
    directory = find_model(model_name)
    model = KeypointModel(directory, read_card(directory), "cpu", 1)
    # The model's own detector, so that `mesh` labels depend on no research-only weights.
    detector = open_detector(detector_name or model.card.detector, min_face=16, min_score=MIN_IGNORED_SCORE)
    preprocessing, images, annotations = model.card.preprocessing, [], []
    for source in sources:
        entries, initial, refined = [], [], []
        for path, image, rois, ignored in iterate_source(source, detector):
            initial.append(rois)
            refined.append(refine_rois(model, image, rois))
            # A detector that is trained on its own unconfirmed detections learns its errors.
            is_unconfirmed = np.isnan(refined[-1][:, 0]) & (not has_labels(source))
            entries.append((path, ignored | is_unconfirmed))
        if not any(np.isfinite(rois).any() for rois in refined):
            raise click.ClickException(f"{source}: {model_name} finds no face: give images of faces")
        # Sets define their boxes differently, so a face without points gets its set's median conversion.
        before, after = np.vstack(initial), np.vstack(refined)
        conversion = np.nanmedian((after - before) / before[:, 2:3], axis=0) * (0, 1, 1, 0)
        click.echo(f"{source}: {np.isfinite(after[:, 0]).sum()} of {len(after)} boxes from points")
        for (path, ignored), old, new in zip(entries, initial, refined, strict=True):
            images.append({"id": len(images) + 1, "file_name": str(path.absolute())})
            rois = np.where(np.isnan(new), old + conversion * old[:, 2:3], new)
            for (x, y, side, roll), is_ignored in zip(rois.tolist(), ignored.tolist(), strict=True):
                height = side / preprocessing.detector_scale
                width, direction = BOX_ASPECT * height, np.exp(1j * roll) * height
                centre = complex(x, y) - 1j * direction * preprocessing.detector_shift
                start, end = centre - direction / 4, centre + direction / 4
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": len(images),
                        "category_id": 1,
                        "iscrowd": int(is_ignored),
                        "bbox": [
                            centre.real + (1 - width) / 2,
                            centre.imag + (1 - height) / 2,
                            width,
                            height,
                        ],
                        "keypoints": [start.real, start.imag, 2, end.real, end.imag, 2],
                    }
                )
    categories = [{"id": 1, "name": "face", "keypoints": ["roll_start", "roll_end"]}]
    with atomic_path(out) as path:
        path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))


if __name__ == "__main__":
    label_detector_boxes()
