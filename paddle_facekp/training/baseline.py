"""The verdict on a model that is no better than the mean shape, which ignores the image."""

from collections.abc import Mapping

from ..models.card import Card

_SPLITS = {"val": "validation", "test": "test", "train": "training"}  # in order of precedence
_MIN_STEPS = 300


def beats_mean_shape(scores: Mapping[str, float]) -> bool | None:
    """Compare with the mean shape on the first split that `scores` has; None if it has none."""
    split = _find_split(scores)
    return scores[f"{split}_nme"] < scores[f"{split}_nme_of_mean_shape"] if split else None


def record_verdict(card: Card) -> None:
    """Store the result of `beats_mean_shape` in `card.training`."""
    card.training.pop("beats_mean_shape", None)
    if (verdict := beats_mean_shape(card.scores)) is not None:
        card.training["beats_mean_shape"] = verdict


def explain_failure(card: Card, learning_rate: float, has_coupled_decay: bool) -> str:
    """Describe a model that does not beat the mean shape, with the likely causes and their remedies.

    Args:
        card: the model's card, whose scores include those on training faces.
        learning_rate: the run's peak rate.
        has_coupled_decay: whether Adam's weight decay acted on pretrained weights.
    """
    scores, split, step_count = card.scores, _find_split(card.scores), card.training["steps"]
    nme, baseline = scores[f"{split}_nme"], scores[f"{split}_nme_of_mean_shape"]
    causes = []
    if step_count < _MIN_STEPS:
        causes.append(f"it was trained for only {step_count} steps: raise train.epochs or train.minutes")
    elif nme > 3 * baseline:
        causes.append(f"training was unstable: lower train.learning_rate ({learning_rate:g})")
    if has_coupled_decay:
        causes.append("Adam's weight decay can shrink pretrained weights: set train.weight_decay=0")
    if scores["train_nme"] < 0.7 * scores["train_nme_of_mean_shape"]:
        causes.append(
            f"it overfits, with NME {scores['train_nme']:.2%} on training faces: "
            "add people or augmentation, or fine-tune with init=fast"
        )
    if not causes:
        causes.append(
            "it does not fit its training faces either: check the labels with `facekp data check`, "
            f"train longer, or change train.learning_rate ({learning_rate:g})"
        )
    return (
        f"The model does not beat the mean shape, so its points are not usable: {_SPLITS[str(split)]} NME "
        f"{nme:.2%} against {baseline:.2%}. Likely causes:" + "".join(f"\n- {cause}" for cause in causes)
    )


def _find_split(scores: Mapping[str, float]) -> str | None:
    return next((split for split in _SPLITS if f"{split}_nme_of_mean_shape" in scores), None)
