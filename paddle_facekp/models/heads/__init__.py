"""Heads: from shared features to named outputs. Each owns its loss and its decoding."""

from ...utils.registry import Registry
from .base import FeatureSpec, Head, LossOptions, Outputs

# The values of `model.head`.
HEADS: Registry[type[Head]] = Registry(
    "head",
    __name__,
    {
        "spatial": ".spatial:SpatialHead",
        "mesh": ".mesh:MeshHead",
        "regression": ".regression:RegressionHead",
        "detection": ".detection:DetectionHead",
    },
)

__all__ = ["HEADS", "FeatureSpec", "Head", "LossOptions", "Outputs"]
