"""Masked loss terms that heads combine. NaN marks an unknown target, which gets no gradient."""

import numpy as np

from ..backend import paddle
from ..structures.schemes import Scheme

F = paddle.nn.functional


def mask_unknown(targets: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
    """Return `targets` with 0 for NaN, and a float mask of the same shape that is 0 there."""
    is_unknown = paddle.isnan(targets)
    return paddle.where(is_unknown, paddle.zeros_like(targets), targets), 1 - is_unknown.astype("float32")


def mask_unknown_points(points: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
    """Return (N, K, 2) `points` with 0 for NaN, and an (N, K) float mask of those with both coordinates."""
    points, is_known = mask_unknown(points)
    return points, is_known[:, :, 0] * is_known[:, :, 1]


def compute_weighted_mean(values: paddle.Tensor, weights: paddle.Tensor) -> paddle.Tensor:
    """Return the weighted mean, or 0 if all `weights` are 0."""
    return (values * weights).sum() / weights.sum().clip(min=1)


def compute_masked_cross_entropy(logits: paddle.Tensor, targets: paddle.Tensor) -> paddle.Tensor:
    """Return the mean binary cross-entropy over the known `targets`."""
    targets, is_known = mask_unknown(targets)
    return compute_weighted_mean(
        F.binary_cross_entropy_with_logits(logits, targets, reduction="none"), is_known
    )


def compute_dot_products(first: paddle.Tensor, second: paddle.Tensor) -> paddle.Tensor:
    """Return the dot products of two (..., 2) tensors."""
    # Paddle's CPU sum over a short last axis is far slower than this product.
    return paddle.matmul(first * second, paddle.ones([2]))


def get_contour_neighbours(scheme: Scheme) -> np.ndarray:
    """Return (2, K) indices of each point's predecessor and successor in a contour, else its own."""
    neighbours = np.tile(np.arange(len(scheme), dtype=np.int64), (2, 1))
    for contour in scheme.contours:
        neighbours[:, list(contour[1:-1])] = contour[:-2], contour[2:]
    return neighbours


def compute_tangents(points: paddle.Tensor, neighbours: paddle.Tensor) -> paddle.Tensor:
    """Return (N, K, 2) tangents: of length 1 on a straight contour, shorter on a bent one, 0 if unknown."""
    incoming, outgoing = (
        points - points.index_select(neighbours[0], 1),
        points.index_select(neighbours[1], 1) - points,
    )
    lengths = (
        compute_dot_products(incoming, incoming).sqrt() + compute_dot_products(outgoing, outgoing).sqrt()
    )
    return mask_unknown((incoming + outgoing) / (lengths + 1e-6).unsqueeze(2))[0]


def get_eyelid_gap_matrix(scheme: Scheme) -> np.ndarray:
    """Return the (2, K) matrix from points to each eye's mean of one lid minus that of the other.

    A row is 0 if the scheme has no closed contour through that eye's corners.
    """
    matrix = np.zeros((2, len(scheme)), np.float32)
    for row, side in zip(matrix, ("right", "left"), strict=True):
        corner_names = {f"{side}_eye_outer_corner", f"{side}_eye_inner_corner"}
        for contour in scheme.contours:
            corners = [
                position for position, index in enumerate(contour[:-1]) if scheme.names[index] in corner_names
            ]
            if len(corners) == 2 and contour[0] == contour[-1]:
                first_lid = contour[corners[0] + 1 : corners[1]]
                second_lid = contour[corners[1] + 1 : -1] + contour[: corners[0]]
                if first_lid and second_lid:
                    row[list(first_lid)], row[list(second_lid)] = 1 / len(first_lid), -1 / len(second_lid)
                    break
    return matrix
