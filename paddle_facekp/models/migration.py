"""Renames the weight keys of model directories of format 1 and 2, and of their runs' checkpoints."""

from collections.abc import Mapping
from typing import Any, TypeVar

from .card import Card, migrate_architecture

T = TypeVar("T")

# The first matching prefix applies. SimpleNet and PlainNet have kept their keys.
_SPATIAL_PREFIXES = {
    "stages.": "backbone.stages.",
    "rises.": "neck.upsample_blocks.",
    "head.answer.": "heads.{head}.output.",
    "head.": "heads.{head}.",
    "neck.upsample_blocks.": "neck.upsample_blocks.",
    "neck.output_blocks.": "neck.output_blocks.",
    "neck.": "neck.output_blocks.",
}
_DETECTOR_PREFIXES = {
    "fine.": "backbone.stages.0.",
    "coarse.": "backbone.stages.1.",
    "fine_head.": "heads.{head}.fine.",
    "coarse_head.": "heads.{head}.coarse.",
}


def migrate_weights(weights: Mapping[str, T], card: Card) -> dict[str, T]:
    """Rename released keys to the present ones. Present keys are unchanged.

    Args:
        weights: any values by weight key.
        card: the card of the network that they belong to.

    Returns:
        The same values, in the same order, under the present keys.
    """
    prefixes = (
        _DETECTOR_PREFIXES if card.task == "detector" else _SPATIAL_PREFIXES if card.has_spatial_head else {}
    )

    def migrate_key(key: str) -> str:
        for old, new in prefixes.items():
            if key.startswith(old):
                return new.format(head=card.head_names[0]) + key.removeprefix(old)
        return key

    return {migrate_key(key): values for key, values in weights.items()}


def migrate_optimizer_state(
    state: Mapping[str, Any],
    old_parameter_names: Mapping[str, str],
    new_parameter_names: Mapping[str, str],
    card: Card,
) -> dict[str, Any]:
    """Rename an optimiser's accumulators, whose keys start with Paddle's generated parameter names.

    Args:
        state: the stored `optimizer.state_dict()`, with keys such as conv2d_0.w_0_moment1_0.
        old_parameter_names: the generated name by weight key when it was stored. A .pdparams file has
            them under "StructuredToParameterName@@".
        new_parameter_names: the same for the present network.
        card: the network's card.

    Returns:
        The state for `set_state_dict` of the present network's optimiser.
    """
    renamed = {
        old: new_parameter_names[key] for key, old in migrate_weights(old_parameter_names, card).items()
    }

    def migrate_key(key: str) -> str:
        for old, new in renamed.items():
            if key.startswith(f"{old}_"):
                return new + key.removeprefix(old)
        return key

    return {migrate_key(key): value for key, value in state.items()}


__all__ = ["migrate_architecture", "migrate_optimizer_state", "migrate_weights"]
