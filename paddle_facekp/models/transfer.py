"""Initialising a network from a trained one, possibly of another scheme."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backend import paddle
from ..structures.schemes import Scheme
from .backbones import FINEST_STRIDE
from .card import Card
from .estimator import Estimator
from .heads import HEADS, Head

_SAME_POINT_RATIO = 2  # the largest ratio of a point's own distance to that of the nearest point


def derive_architecture(source: Card, scheme: Scheme) -> dict[str, Any]:
    """Choose the architecture for fine-tuning a model.

    Args:
        source: the card of the trained model.
        scheme: the scheme of the new labels.

    Returns:
        The source's architecture with the present default outputs. A special head, such as mesh, is
        kept only if the scheme is one of the source's.
    """
    dropped = {"visibility", "output_channels"}
    if "head" in source.architecture and all(
        scheme.names != head.scheme.names for head in source.get_heads()
    ):
        dropped |= {"head", *inspect.signature(HEADS[source.architecture["head"]].__init__).parameters}
    return {key: value for key, value in source.architecture.items() if key not in dropped}


def transfer_weights(
    source: Estimator, network: Estimator, images: np.ndarray, points_by_head: Mapping[str, np.ndarray]
) -> None:
    """Copy the shared weights, and start each head from the source's of the same scheme, else the nearest.

    Args:
        source: the trained network, which is put in evaluation mode.
        network: the network to initialise.
        images: a normalised NCHW training batch of a few dozen faces.
        points_by_head: its (N, K, 2) targets. In another scheme, each point starts with the
            attention of the source's point that is predicted nearest to it.
    """
    source.eval()
    _copy_matching_weights(source, network, excluded_prefix="heads.")
    for name, head in network.heads.items():
        candidates = list(source.heads.values())
        same_scheme = [
            one for one in candidates if one.point_names == head.point_names and _has_same_layers(one, head)
        ]
        if same_scheme or not head.get_attention_weights():
            _copy_matching_weights((same_scheme or candidates)[0], head)
            continue
        targets = head.select_attending_points(paddle.to_tensor(points_by_head[name])).numpy()
        matches = [(_sum_point_distances(source, one, images, targets), one) for one in candidates]
        distances, nearest_head = min(matches, key=lambda match: match[0].min(axis=1).sum())
        if (
            _has_same_layers(nearest_head, head)
            and (distances.diagonal() <= _SAME_POINT_RATIO * distances.min(axis=1)).all()
        ):
            _copy_matching_weights(nearest_head, head)  # the same points under other names
            continue
        source_attention = nearest_head.get_attention_weights()
        for key, parameter in head.get_attention_weights().items():
            parameter.set_value(source_attention[key].numpy()[distances.argmin(axis=1)])


def _has_same_layers(source: Head, head: Head) -> bool:
    """`head` may have further layers, such as visibility."""
    return _get_shapes(source).items() <= _get_shapes(head).items()


def _sum_point_distances(
    network: Estimator, head: Head, images: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The distances from each target point (rows) to each attending point of `head`, summed over images."""
    size = FINEST_STRIDE * network.feature_spec.side  # the new run may use another input size
    with paddle.no_grad():
        resized = paddle.nn.functional.interpolate(paddle.to_tensor(images), [size, size], mode="bilinear")
        predictions = head.select_attending_points(head(*network.extract_features(resized))["points"]).numpy()
    return np.nansum(np.linalg.norm(targets[:, :, None] - predictions[:, None], axis=3), axis=0)


def _get_shapes(layer: paddle.nn.Layer) -> dict[str, tuple[int, ...]]:
    return {key: tuple(tensor.shape) for key, tensor in layer.state_dict().items()}


def _copy_matching_weights(
    source: paddle.nn.Layer, target: paddle.nn.Layer, excluded_prefix: str | None = None
) -> None:
    source_state, target_state = source.state_dict(), target.state_dict()
    for key, _ in _get_shapes(source).items() & _get_shapes(target).items():
        if not (excluded_prefix and key.startswith(excluded_prefix)):
            target_state[key].set_value(source_state[key].numpy())
