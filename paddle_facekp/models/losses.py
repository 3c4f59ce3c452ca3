"""The loss for `paddle.Model.prepare`, which routes a batch's targets to the heads."""

from collections.abc import Sequence
from typing import Any

from ..backend import paddle
from .estimator import Estimator
from .heads import LossOptions


class EstimatorLoss:
    """The mean of the heads' losses. `paddle.Model` calls it with the network's result and the targets.

    Args:
        network: the network in training.
        target_names: the name of each target of a batch, in order. "points" goes to every head, and
            "98/points" only to the head named 98.
        options: passed to each head.
    """

    def __init__(
        self, network: Estimator, target_names: Sequence[str], options: LossOptions | None = None
    ) -> None:
        self._network, self._options = network, options or LossOptions()
        self._target_names = [name.rpartition("/")[::2] for name in target_names]

    def __call__(self, result: Any, *targets: paddle.Tensor) -> paddle.Tensor:
        losses = []
        for head_name, outputs in self._network.get_head_outputs(result).items():
            head_targets = {
                name: target
                for (owner, name), target in zip(self._target_names, targets, strict=True)
                if owner in ("", head_name)
            }
            losses.append(self._network.heads[head_name].compute_loss(outputs, head_targets, self._options))
        return sum(losses) / len(losses)


__all__ = ["EstimatorLoss", "LossOptions"]
