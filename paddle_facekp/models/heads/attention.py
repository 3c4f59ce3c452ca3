"""The loss and decoding of keypoint heads that attend to a feature map."""

import numpy as np

from ...backend import paddle
from ..card import Card
from ..loss_terms import (
    compute_dot_products,
    compute_masked_cross_entropy,
    compute_tangents,
    compute_weighted_mean,
    get_contour_neighbours,
    get_eyelid_gap_matrix,
    mask_unknown,
    mask_unknown_points,
)
from .base import FeatureSpec, KeypointHead, LossOptions, Outputs

F = paddle.nn.functional

_HALF_CONFIDENCE_ERROR = 0.06  # in half crops: about 6% of the eye distance


class AttentionKeypointHead(KeypointHead):
    """The loss and decoding of heads whose points, from -1 to 1 across the crop, come from attention.

    Raw outputs: `points` (N, K, 2); the logits `confidence` (N, K), `scores` (N,) and optionally
    `visibility` (N, K); and `moments` (N, A, 3) of the A points that attend to the map.
    """

    feature_kind = "spatial"

    def __init__(self, card: Card, features: FeatureSpec) -> None:
        super().__init__(card, features)
        self.add_constant("contour_neighbours", get_contour_neighbours(card.scheme))
        self.add_constant("eyelid_gap_matrix", get_eyelid_gap_matrix(card.scheme))
        self.scales_confidence = False
        if card.scheme.normalizer and card.mean_shape:
            difference = np.zeros((1, self.point_count), np.float32)
            difference[0, card.scheme.normalizer] = 1, -1
            mean_distance = (
                float(np.linalg.norm(difference @ card.mean_shape)) * 2 / card.preprocessing.margin
            )
            self.scales_confidence = mean_distance > 0
            # Maps flattened points to the vector between the eyes, in units of its mean length.
            self.add_constant(
                "eye_vector_matrix",
                np.kron(difference.T, np.eye(2, dtype=np.float32)) / np.float32(mean_distance or 1),
            )

    def compute_loss(self, outputs: Outputs, targets: Outputs, options: LossOptions) -> paddle.Tensor:
        """Mean distance, with smaller terms for attention, confidence, face score, visibility and eyelids."""
        points, is_known = mask_unknown_points(targets["points"])
        is_face = targets.get("is_face", paddle.ones([len(points)]))
        point_weights, _ = mask_unknown(targets.get("point_weights", is_known))
        offsets = outputs["points"] - points
        squared_errors = compute_dot_products(offsets, offsets)
        # Labellers disagree most along a contour.
        along_contour = compute_dot_products(
            offsets, compute_tangents(targets["points"], self.contour_neighbours)
        )
        distances = (squared_errors - options.slide * along_contour.square() + 1e-6).sqrt()

        target_confidence = (
            is_known * point_weights / (1 + squared_errors.detach() / _HALF_CONFIDENCE_ERROR**2)
        )
        has_confidence_target = paddle.maximum(
            is_known, (is_face == 0).astype("float32").unsqueeze(1).expand_as(is_known)
        )
        confidence_loss = F.binary_cross_entropy_with_logits(
            outputs["confidence"], target_confidence, reduction="none"
        )
        loss = (
            compute_weighted_mean(distances, is_known)
            + self.compute_attention_loss(outputs, points, is_known)
            + 0.04 * compute_weighted_mean(confidence_loss, has_confidence_target)
            + 0.02 * compute_masked_cross_entropy(outputs["scores"], is_face)
        )
        if "visibility" in outputs and "visibility" in targets:
            loss += 0.04 * compute_masked_cross_entropy(outputs["visibility"], targets["visibility"])
        if options.eyelid_weight:
            gap_errors, lid_weights = (
                paddle.matmul(self.eyelid_gap_matrix, offsets),
                self.eyelid_gap_matrix.abs(),
            )
            has_both_lids = (paddle.matmul(is_known, lid_weights, transpose_y=True) > 1.999).astype("float32")
            gap_distances = (compute_dot_products(gap_errors, gap_errors) + 1e-6).sqrt()
            loss += options.eyelid_weight * compute_weighted_mean(gap_distances, has_both_lids)
        return loss

    def compute_attention_loss(
        self, outputs: Outputs, points: paddle.Tensor, is_known: paddle.Tensor
    ) -> paddle.Tensor:
        """Penalise the root mean square distance of each point's attention from its target."""
        moments = outputs["moments"]
        mean_squares = moments[:, :, 2] + compute_dot_products(points - 2 * moments[:, :, :2], points)
        return 0.05 * compute_weighted_mean((mean_squares.clip(min=0) + 1e-4).sqrt(), is_known)

    def decode(self, outputs: Outputs) -> Outputs:
        confidence = outputs["confidence"]
        if (
            self.scales_confidence
        ):  # the logit measures error relative to the crop, and NME to the eye distance
            eye_vector = paddle.matmul(
                outputs["points"].reshape([-1, 2 * self.point_count]), self.eye_vector_matrix
            )
            confidence = confidence + (eye_vector * eye_vector).sum(axis=1, keepdim=True).clip(0.1, 1.5).log()
        decoded = {
            "points": self.convert_to_pixels(outputs["points"]),
            "confidence": F.sigmoid(confidence),
            "scores": F.sigmoid(outputs["scores"]),
        }
        if "visibility" in outputs:
            decoded["visibility"] = F.sigmoid(outputs["visibility"])
        return decoded
