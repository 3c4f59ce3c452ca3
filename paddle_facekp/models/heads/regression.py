"""The head of the classic networks, whose last dense layer outputs the coordinates."""

from ...backend import paddle
from ...utils.errors import make_unknown_name_error
from ..loss_terms import compute_weighted_mean, mask_unknown_points
from .base import KeypointHead, LossOptions, Outputs


class RegressionHead(KeypointHead):
    """Has no weights, and no measure of confidence: `confidence` and `scores` are 1."""

    feature_kind = "regression"

    def forward(self, coordinates: paddle.Tensor) -> Outputs:
        return {"points": coordinates.reshape([-1, self.point_count, 2])}

    def compute_loss(self, outputs: Outputs, targets: Outputs, options: LossOptions) -> paddle.Tensor:
        """Mean squared or smooth L1 error over the labelled coordinates."""
        criteria = {
            "mse": paddle.nn.MSELoss("none"),
            "smooth_l1": paddle.nn.SmoothL1Loss("none", options.smooth_l1_delta),
        }
        if options.regression not in criteria:
            raise make_unknown_name_error("loss", options.regression, criteria)
        points, is_known = mask_unknown_points(targets["points"].reshape(outputs["points"].shape))
        return compute_weighted_mean(
            criteria[options.regression](outputs["points"], points).mean(axis=2), is_known
        )

    def decode(self, outputs: Outputs) -> Outputs:
        points = outputs["points"]
        # Not ones_like: its ONNX form depends on the run-time shape, which cv2.dnn cannot load.
        ones = paddle.scale(points[:, :, :1].reshape([-1, self.point_count]), 0.0, 1.0)
        return {
            "points": self.convert_to_pixels(points),
            "confidence": ones,
            "scores": ones[:, :1].reshape([-1]),
        }
