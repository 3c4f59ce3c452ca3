"""Accuracy of the keypoint models on held-out faces, through Predictor.

python benchmarks/accuracy.py --data DATA [points] [detection] [--model fast --model mesh]
"""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import create_parser, print_table

from paddle_facekp import Faces, Predictor
from paddle_facekp.data.annotations import Annotations, concatenate
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.structures.affine import get_affine_matrix, transform_points, warp_image
from paddle_facekp.structures.boxes import compute_tight_boxes
from paddle_facekp.structures.named_points import convert_points
from paddle_facekp.structures.schemes import get_scheme

CORNERS = [36, 39, 42, 45, 48, 54]
TEST_SETS = {
    "common": ["300w/helen/testset", "300w/lfpw/testset"],
    "Indoor": ["300w/01_Indoor"],
    "WFLW": ["wflw/test.json"],
    "AFLW": ["aflw/test.json"],
}
TRAINING_SETS = {
    "common": ["300w/helen/trainset", "300w/lfpw/trainset"],
    "Indoor": ["300w/afw", "300w/helen/trainset"],
    "WFLW": ["wflw/train.json"],
    "AFLW": ["aflw/train.json"],
}
Figures = Iterator[tuple[str, str]]
Case = tuple[np.ndarray, np.ndarray]  # an image and the (N, 68, 2) points of its labelled faces


def create_model_parser(description: str) -> argparse.ArgumentParser:
    parser = create_parser(description)
    parser.add_argument("--model", action="append")
    parser.add_argument("--detector", default="bundled")
    parser.add_argument("--step", type=int, default=1, help="use every STEP-th face")
    parser.add_argument("--validation", type=Path, help="for tuning: the packs' lists of held-out images")
    return parser


def load_predictor(options: argparse.Namespace, model: str, scheme: int = 68) -> Predictor:
    return Predictor(model, options.detector, scheme=scheme)


def read_set(options: argparse.Namespace, name: str) -> Annotations:
    paths = (TRAINING_SETS if options.validation else TEST_SETS)[name]
    labels = concatenate([read_annotations(options.data / path) for path in paths])
    if options.validation:
        held_out = {
            Path(line) for path in options.validation.glob("*.txt") for line in path.read_text().split("\n")
        }
        labels = labels.select([index for index, image in enumerate(labels.images) if image in held_out])
    return labels.select(np.arange(0, len(labels), options.step))


def get_68_points(labels: Annotations) -> np.ndarray:
    return convert_points(labels.points, labels.scheme, get_scheme(68))


def compute_errors(points: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return each point's error relative to the distance of the outer eye corners."""
    right, left = (36, 45) if expected.shape[-2] == 68 else (60, 72)
    eye_distance = np.linalg.norm(expected[..., right, :] - expected[..., left, :], axis=-1)
    return np.linalg.norm(points - expected, axis=-1) / eye_distance[..., None]


def compute_nme(points: np.ndarray, expected: np.ndarray) -> float:
    return compute_errors(points, expected).mean()


def compute_auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    ranks = pd.Series(np.r_[positives, negatives]).rank().to_numpy()
    return (ranks[: len(positives)].mean() - (len(positives) + 1) / 2) / len(negatives)


def compute_mirror_difference(predictor: Predictor, image: np.ndarray, faces: Faces) -> float:
    """Return the NME between the first of `faces` and its match in the mirror image; NaN if there is none."""
    points = predictor(cv2.flip(image, 1)).points[:, faces.scheme.mirror] * (-1, 1) + (image.shape[1] - 1, 0)
    difference = compute_errors(points, faces.points[0]).mean(axis=1).min(initial=1) if len(faces) else 1
    return difference if difference < 0.5 else np.nan


def predict_from_boxes(predictor: Predictor, labels: Annotations) -> list[Faces]:
    boxes = compute_tight_boxes(labels.points)
    return [predictor(labels.load_image(index), boxes[[index]]) for index in range(len(labels))]


def stack_field(results: list[Faces], name: str) -> np.ndarray:
    return np.concatenate([getattr(faces, name) for faces in results])


def measure_points(options: argparse.Namespace, model: str) -> Figures:
    """From the labels' tight boxes."""
    predictor, openness, labelled_openness = load_predictor(options, model), [], []
    for name in "common", "Indoor", "WFLW":
        labels = read_set(options, name)
        results, expected = predict_from_boxes(predictor, labels), get_68_points(labels)
        points = stack_field(results, "points")
        yield f"NME on {name}, 68 points", f"{100 * compute_nme(points, expected):.2f}"
        if name == "common":
            yield (
                "the same, labels moved left by 0.9 px",
                f"{100 * compute_nme(points, expected - (0.9, 0)):.2f}",
            )
        if name == "Indoor":
            columns = [-stack_field(results, "confidence").ravel(), compute_errors(points, expected).ravel()]
            yield (
                "confidence against error on Indoor",
                f"{pd.DataFrame(columns).T.corr('spearman')[0][1]:.2f}",
            )
        ones = np.ones(expected.shape[:2])
        labelled_openness.append(
            Faces(expected, ones, ones[:, :4], ones[:, 0], predictor.scheme).eye_openness
        )
        openness.append(stack_field(results, "eye_openness"))
    has_98 = "98" in predictor.card.head_names
    results = predict_from_boxes(load_predictor(options, model, 98), labels) if has_98 else []
    yield (
        "NME on WFLW, 98 points",
        f"{100 * compute_nme(stack_field(results, 'points'), labels.points):.2f}" if has_98 else "",
    )
    is_below, labelled = np.concatenate(openness) < 0.15, np.concatenate(labelled_openness)
    yield f"{(labelled < 0.1).sum()} closed eyes, below 0.15", f"{is_below[labelled < 0.1].mean():.1%}"
    yield f"{(labelled > 0.2).sum()} open eyes, above 0.15", f"{1 - is_below[labelled > 0.2].mean():.1%}"

    labels = read_set(options, "AFLW")
    visibility = stack_field(predict_from_boxes(predictor, labels), "visibility")
    is_turned_away = np.isnan(labels.points[..., 0])
    visible = visibility[~is_turned_away & ~labels.covered]
    yield (
        "visibility AUC, covered",
        f"{compute_auc(visible, visibility[labels.covered & ~is_turned_away]):.3f}",
    )
    yield "visibility AUC, turned away", f"{compute_auc(visible, visibility[is_turned_away]):.3f}"


def count_usable(
    find_corners: Callable[[np.ndarray], np.ndarray], cases: Iterable[Case], is_turned: bool = False
) -> str:
    is_usable = []
    for image, faces in cases:
        corners = find_corners(image)
        for face in faces:
            errors = np.nanmean(np.linalg.norm(corners - face[CORNERS], axis=2), axis=1)
            side = (np.nanmax(face, axis=0) - np.nanmin(face, axis=0)).max()
            is_usable.append(
                (errors <= (0.05 * side if is_turned else 0.1 * np.linalg.norm(face[36] - face[45]))).any()
            )
    return f"{np.mean(is_usable):.1%}"


def make_crowds(labels: Annotations) -> Iterator[Case]:
    """Tile the faces, 25 to an image, with sides from 32 to 64 pixels."""
    points, boxes = get_68_points(labels), compute_tight_boxes(labels.points)
    for start in range(0, len(labels), 25):
        image, faces = np.zeros((480, 480, 3), np.uint8), []
        for cell, index in enumerate(range(start, min(start + 25, len(labels)))):
            box, (top, left) = boxes[index].reshape(2, 2), np.multiply(divmod(cell, 5), 96)
            matrix = get_affine_matrix(
                *box.mean(axis=0), np.ptp(box, axis=0).max() * 96 / (32 + index * 7 % 33), 96
            )
            image[top : top + 96, left : left + 96] = warp_image(labels.load_image(index), matrix, 96)
            faces.append(transform_points(points[index], matrix) + (left, top))
        yield image, np.array(faces)


def rotate_case(image: np.ndarray, points: np.ndarray) -> Case:
    return np.rot90(image).copy(), np.stack([points[..., 1], image.shape[1] - 1 - points[..., 0]], axis=-1)


def read_cases(labels: Annotations) -> list[Case]:
    return [(labels.load_image(index), points[None]) for index, points in enumerate(get_68_points(labels))]


def measure_usable_faces(
    options: argparse.Namespace, find_corners: Callable[[np.ndarray], np.ndarray]
) -> Figures:
    upright = read_cases(read_set(options, "Indoor"))
    sideways = [rotate_case(*case) for case in upright]
    wflw, aflw = read_set(options, "WFLW"), read_set(options, "AFLW")
    variants = {
        "Indoor": upright,
        "rolled by 90 degrees": sideways,
        "rolled by 180 degrees": (rotate_case(*case) for case in sideways),
        "grey": (
            (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, 2), faces)
            for image, faces in upright
        ),
        "BGR": ((image[..., ::-1].copy(), faces) for image, faces in upright),
        "WFLW": read_cases(wflw),
        "WFLW tiled into crowds": make_crowds(wflw),
    }
    for name, cases in variants.items():
        yield f"usable: {name}", count_usable(find_corners, cases)
    coco = json.loads(
        (options.data / (TRAINING_SETS if options.validation else TEST_SETS)["AFLW"][0]).read_bytes()
    )
    names = {image["id"]: Path(image["file_name"]).name for image in coco["images"]}
    turned = {names[face["image_id"]] for face in coco["annotations"] if abs(face["yaw"]) > 60}
    aflw = aflw.select([index for index, image in enumerate(aflw.images) if image.name in turned])
    aflw.points[aflw.covered] = np.nan
    cases = [case for case in read_cases(aflw) if np.isfinite(case[1][0, CORNERS]).any()]
    yield (
        f"usable: {len(cases)} AFLW faces turned past 60 degrees",
        count_usable(find_corners, cases, is_turned=True),
    )


def measure_detection(options: argparse.Namespace, model: str) -> Figures:
    """From whole images."""
    predictor = load_predictor(options, model)
    yield from measure_usable_faces(options, lambda image: predictor(image).points[:, CORNERS])
    images = (image for image, _ in read_cases(read_set(options, "Indoor")))
    differences = [compute_mirror_difference(predictor, image, predictor(image)) for image in images]
    yield "image against its mirror image, % of eye distance", f"{100 * np.nanmean(differences):.2f}"


def main() -> None:
    tables = {"points": measure_points, "detection": measure_detection}
    parser = create_model_parser(__doc__)
    parser.add_argument("names", nargs="*", help="by default both")
    options = parser.parse_args()
    models = options.model or ["fast", "accurate", "mesh"]
    for name in options.names or tables:
        columns = [dict(tables[name](options, model)) for model in models]
        print_table([[name, *models], *([row, *(column[row] for column in columns)] for row in columns[0])])


if __name__ == "__main__":
    main()
