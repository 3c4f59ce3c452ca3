"""NME for `paddle.Model.prepare`."""

import math

import numpy as np

from ..backend import paddle
from ..structures.schemes import BUILTIN_SCHEMES, get_scheme
from ..utils.errors import FacekpError
from .evaluation.scores import compute_face_errors, compute_point_errors


class NME(paddle.metric.Metric):
    """Mean point error over the distance of two points, as a fraction, over all faces since `reset`.

    `normalizer` defaults to that of the built-in scheme with as many points (36 and 45 of 68), or
    else to the size of the labels' box. NaN labels are left out.
    """

    def __init__(self, normalizer: tuple[int, int] | None = None, name: str = "nme") -> None:
        super().__init__()
        self.normalizer, self._name = normalizer, name
        self.reset()

    def name(self) -> str:
        return self._name

    def reset(self) -> None:
        self.total, self.count = 0.0, 0

    def update(self, predicted: np.ndarray, labels: np.ndarray) -> float:
        """Add a batch of (N, 2K) or (N, K, 2) points, and return the NME so far."""
        predicted, labels = (np.asarray(batch).reshape(len(batch), -1, 2) for batch in (predicted, labels))
        point_count = labels.shape[1]
        if predicted.shape != labels.shape:
            raise FacekpError(
                f"predictions of shape {predicted.shape} do not match labels of shape {labels.shape}"
            )
        normalizer = self.normalizer
        if normalizer is None and str(point_count) in BUILTIN_SCHEMES:
            normalizer = get_scheme(point_count).normalizer
        errors = compute_face_errors(compute_point_errors(predicted, labels, normalizer))
        self.total += float(np.nansum(errors))
        self.count += int(np.isfinite(errors).sum())
        return self.accumulate()

    def accumulate(self) -> float:
        """NaN until a labelled face has been seen: 0 would read as a perfect score."""
        return self.total / self.count if self.count else math.nan
