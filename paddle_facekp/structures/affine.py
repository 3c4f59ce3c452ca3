"""2x3 affine matrices from image pixels to crop pixels, and warping by them."""

import math

import cv2
import numpy as np


def get_affine_matrix(x: float, y: float, side: float, size: int, roll: float = 0.0) -> np.ndarray:
    """Return the matrix that maps the ROI (`x`, `y`, `side`, `roll`) to an upright crop of `size` pixels."""
    scale, centre = size / side, (size - 1) / 2
    cos, sin = scale * math.cos(roll), scale * math.sin(roll)
    return np.array([[cos, sin, centre - cos * x - sin * y], [-sin, cos, centre + sin * x - cos * y]])


def get_resize_matrix(scale_x: float, scale_y: float, left: float = 0.0, top: float = 0.0) -> np.ndarray:
    """Return the matrix that scales the image from pixel (`left`, `top`) on, as cv2.resize does."""
    return np.array(
        [[scale_x, 0, (0.5 - left) * scale_x - 0.5], [0, scale_y, (0.5 - top) * scale_y - 0.5]], dtype=float
    )


def flip_affine_matrix(matrix: np.ndarray, width: int) -> np.ndarray:
    """Append a horizontal flip of a crop of `width` pixels to `matrix`."""
    return compose_affine(matrix, np.array([[-1.0, 0, width - 1], [0, 1, 0]]))


def transform_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a `matrix` without rotation or flip to (N, 4) boxes."""
    return transform_points(boxes.reshape(-1, 2), matrix).reshape(-1, 4)


def transform_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return points @ matrix[:, :2].T + matrix[:, 2]


def invert_affine(matrix: np.ndarray) -> np.ndarray:
    return cv2.invertAffineTransform(matrix)


def compose_affine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the matrix that applies `first`, then `second`."""
    composed = second[:, :2] @ first
    composed[:, 2] += second[:, 2]
    return composed


def halve_image(image: np.ndarray) -> np.ndarray:
    """Average each 2x2 block. An odd last row or column is dropped, which keeps OpenCV's fast path."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    return cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


def is_brighter_on_right(image: np.ndarray) -> bool:
    """Compare the halves of an RGB `image`. Unless they tie, its mirror image gives the opposite result."""
    rows, half = image[:: max(1, len(image) // 8)], image.shape[1] // 2
    return half > 0 and cv2.sumElems(rows[:, -half:])[1] > cv2.sumElems(rows[:, :half])[1]


def warp_image(image: np.ndarray, matrix: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
    """Warp `image` to `size` (width, height) without aliasing. Pixels outside the image are black.

    The cost is proportional to the source area of the crop, not to the area of the image.
    """
    width, height = (size, size) if isinstance(size, int) else size
    (a, b, offset_x), (c, d, offset_y) = matrix.tolist()
    scale = math.sqrt(abs(a * d - b * c))
    # Bilinear sampling reads every source pixel down to a scale of about 0.6.
    halving_count = math.ceil(math.log2(0.6 / scale))
    if halving_count > 0:
        step = 2**halving_count
        (xu, xv, x), (yu, yv, y) = invert_affine(matrix).tolist()
        xs = 0, xu * width, xv * height, xu * width + xv * height
        ys = 0, yu * width, yv * height, yu * width + yv * height
        # Blocks are aligned to the image grid, so a slightly moved crop samples the same values.
        left = max(0, int((x + min(xs)) // step - 1) * step)
        top = max(0, int((y + min(ys)) // step - 1) * step)
        region = image[top : max(0, int(y + max(ys)) + 2 * step), left : max(0, int(x + max(xs)) + 2 * step)]
        if min(region.shape[:2]) >= step:
            for _ in range(halving_count):
                region = halve_image(region)
            x, y = left + (step - 1) / 2, top + (step - 1) / 2  # the centre of the first block
            image = region
            matrix = np.array(
                [
                    [a * step, b * step, a * x + b * y + offset_x],
                    [c * step, d * step, c * x + d * y + offset_y],
                ]
            )
    return cv2.warpAffine(image, matrix, (width, height))
