"""The structure of every network: a backbone, an optional neck, and named heads."""

from contextlib import nullcontext
from typing import Any

from ..backend import paddle
from .heads import FeatureSpec, Outputs


class Estimator(paddle.nn.Layer):
    """Maps images to {head name: {output name: tensor}}. `build_network` adds the heads.

    Args:
        backbone: maps images to a list of feature maps.
        neck: maps those to the list of features that each head receives; None passes them on.
        feature_spec: the sizes of those features.
    """

    heads: paddle.nn.LayerDict

    def __init__(self, backbone: Any, neck: paddle.nn.Layer | None, feature_spec: FeatureSpec) -> None:
        super().__init__()
        self.backbone, self.neck, self.feature_spec = backbone, neck, feature_spec

    def extract_features(self, images: paddle.Tensor) -> list[paddle.Tensor]:
        """Run the part that the heads share."""
        levels = self.backbone(images)
        return levels if self.neck is None else self.neck(*levels)

    def forward(self, images: paddle.Tensor) -> Any:
        features = [feature.astype("float32") for feature in self.extract_features(images)]
        # float16 is too coarse for coordinates.
        with paddle.amp.auto_cast(enable=False) if self.training else nullcontext():
            return {name: head(*features) for name, head in self.heads.items()}

    def get_head_outputs(self, result: Any) -> dict[str, Outputs]:
        """Return {head name: {output name: tensor}} for the `result` of a call of this network."""
        return result

    def get_imagenet_layers(self) -> tuple[str, paddle.nn.Layer] | None:
        """Return the name and the layers for `load_imagenet`, or None if ImageNet weights do not fit."""
        return self.backbone.get_imagenet_layers()
