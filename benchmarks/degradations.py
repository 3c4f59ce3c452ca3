"""NME on 300-W common under simulated degradations.

python benchmarks/degradations.py --data DATA [--model fast --model accurate] [--step 2]
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
from accuracy import compute_nme, create_model_parser, load_predictor, read_set
from common import print_table

from paddle_facekp.structures.affine import get_affine_matrix, transform_points, warp_image
from paddle_facekp.structures.boxes import compute_tight_boxes, convert_boxes_to_rois

Case = tuple[np.ndarray, np.ndarray, np.ndarray]  # an image, its face's points, and the box to give
Degradation = Callable[[np.ndarray, np.ndarray, int], Case]  # also takes the image's index


def make_case(image: np.ndarray, points: np.ndarray, _: int = 0) -> Case:
    return image, points, compute_tight_boxes(points)


def get_roi(points: np.ndarray) -> list[float]:
    return convert_boxes_to_rois(compute_tight_boxes(points)[None])[0, :3].tolist()


def rescale_and_roll(
    image: np.ndarray, points: np.ndarray, index: int, side: float = 0, degrees: float = 0
) -> Case:
    x, y, original_side = get_roi(points)
    size = round(1.8 * (side or original_side))
    matrix = get_affine_matrix(x, y, 1.8 * original_side, size, np.radians(degrees) * (-1) ** index)
    return make_case(warp_image(image, matrix, size), transform_points(points, matrix))


def perturb_box(image: np.ndarray, points: np.ndarray, index: int, shift: float = 0, zoom: float = 1) -> Case:
    box, angle = compute_tight_boxes(points).reshape(2, 2), 2.4 * index
    centre = box.mean(axis=0)
    shifted = centre + shift * get_roi(points)[2] * np.array([np.cos(angle), np.sin(angle)])
    return image, points, (shifted + (box - centre) * zoom).ravel()


def occlude_points(
    image: np.ndarray, points: np.ndarray, _: int, indices: list[int], color: tuple[int, ...]
) -> Case:
    return make_case(
        cv2.fillConvexPoly(image.copy(), cv2.convexHull(points[indices].astype(np.int32)), color), points
    )


def crop_at_border(image: np.ndarray, points: np.ndarray, _: int) -> Case:
    left, _, right, _ = compute_tight_boxes(points)
    return make_case(image[:, : int(right - 0.2 * (right - left))], points)


def make_photometric(function: Callable[[np.ndarray, float], np.ndarray]) -> Degradation:
    """`function` takes the image and its face's side."""
    return lambda image, points, _: make_case(function(image, get_roi(points)[2]), points)


def darken(image: np.ndarray, _: float) -> np.ndarray:
    return (0.2 * image + np.random.default_rng(0).normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)


def compress_jpeg(image: np.ndarray, _: float) -> np.ndarray:
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 10])[1], cv2.IMREAD_COLOR)


DEGRADATIONS: dict[str, Degradation] = {
    "none": make_case,
    "box shifted by 10%": partial(perturb_box, shift=0.1),
    "box 20% larger": partial(perturb_box, zoom=1.2),
    "box 20% smaller": partial(perturb_box, zoom=0.8),
    "rolled by 30 degrees": partial(rescale_and_roll, degrees=30),
    "rolled by 45 degrees": partial(rescale_and_roll, degrees=45),
    "face of 30 px": partial(rescale_and_roll, side=30),
    "face of 2,000 px": partial(rescale_and_roll, side=2000),
    "grey": make_photometric(lambda image, _: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)),
    "a fifth of the light, noise of sigma 3": make_photometric(darken),
    "blur of 2% of the face": make_photometric(
        lambda image, side: cv2.GaussianBlur(image, (0, 0), 0.02 * side)
    ),
    "JPEG quality 10": make_photometric(compress_jpeg),
    "mask over nose and mouth": partial(occlude_points, indices=[*range(2, 15), 29], color=(170, 200, 230)),
    "black bar over the eyes": partial(occlude_points, indices=[0, 17, 26, 16, 15, 1], color=(15, 15, 15)),
    "hand-sized patch on a cheek": partial(
        occlude_points, indices=[1, 3, 5, 7, 62, 31], color=(205, 160, 135)
    ),
    "a fifth of the face beyond the border": crop_at_border,
}


def measure_degradations(options: argparse.Namespace) -> Iterator[list[object]]:
    labels, models = read_set(options, "common"), options.model or ["fast", "accurate"]
    predictors = [load_predictor(options, model) for model in models]
    yield [f"NME on {len(labels)} faces of common", *models]
    for name, degrade in DEGRADATIONS.items():
        errors = []
        for index in range(len(labels)):
            image, points, box = degrade(labels.load_image(index), labels.points[index], index)
            errors.append([compute_nme(predict(image, [box]).points[0], points) for predict in predictors])
        yield [name, *(f"{100 * mean:.2f}" for mean in np.mean(errors, axis=0))]


if __name__ == "__main__":
    print_table(measure_degradations(create_model_parser(__doc__).parse_args()))
