"""The initial weights of a run."""

from pathlib import Path
from typing import Any

import numpy as np

from ..backend import paddle
from ..data.sampler import collate_samples
from ..models.card import find_model
from ..models.factory import load_network, load_pretrained_backbone
from ..models.transfer import transfer_weights
from ..utils.errors import FacekpError
from .task import Task

RANDOM_WEIGHTS = "random weights"
_SAMPLES_PER_HEAD = 48
_MEAN_TARGET_SAMPLES = 256


def initialize_weights(
    network: paddle.nn.Layer, task: Task, init: str | None, pretrained: Any, from_mean_shape: bool = False
) -> str:
    """Copy weights into `network`, and return a description of their origin.

    Args:
        network: newly built from `task.card`.
        task: supplies samples, on which each new point is matched to the nearest point of `init`.
        init: the model to fine-tune.
        pretrained: without `init`, the source of an ImageNet backbone; False for none.
        from_mean_shape: make a regression network output the mean target.
    """
    if from_mean_shape:
        if init is not None or task.card.has_spatial_head or task.card.task == "detector":
            raise FacekpError(
                "train.mean_shape_init applies only to resnet50 and plain without init: remove it"
            )
        _initialize_output_layer(network, task)
    if init is None:
        return load_pretrained_backbone(network, pretrained) or RANDOM_WEIGHTS
    shapes = {
        name: shape for name, shape in task.shapes.items() if name == "image" or name.endswith("/points")
    }
    samples = [task.dataset[index] for index in task.select_indices(_SAMPLES_PER_HEAD)]
    images, *points = collate_samples(shapes, samples)
    with paddle.utils.unique_name.guard():
        source = load_network(find_model(init))
    transfer_weights(source, network, images, dict(zip(task.card.head_names, points, strict=False)))
    return f"the model {Path(init).name}"


def _initialize_output_layer(network: paddle.nn.Layer, task: Task) -> None:
    # Random output weights start with a large error, whose gradients damage pretrained features.
    layer = [layer for layer in network.sublayers() if isinstance(layer, paddle.nn.Linear)][-1]
    name = f"{task.card.head_names[0]}/points"
    targets = np.ma.masked_invalid(
        [task.dataset[index][name] for index in task.select_indices(_MEAN_TARGET_SAMPLES)]
    )
    layer.weight.set_value(paddle.zeros_like(layer.weight))
    layer.bias.set_value(targets.mean(axis=0).filled(0).ravel().astype(np.float32))
