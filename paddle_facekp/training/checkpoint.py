"""Checkpoints: the state that `--resume` restores. Reading one never executes code from it."""

import json
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..backend import paddle
from ..files import atomic_path, write_text
from ..models.card import Card, read_card, write_card
from ..models.factory import Weights, read_weights, set_weights, weights_of, write_weights
from ..models.migration import migrate_optimizer_state, migrate_weights
from ..utils.errors import FacekpError

FORMAT_VERSION = 2
_STATE_FILE = "history.json"
_PARAMETER_NAMES_KEY = "StructuredToParameterName@@"  # in the pickles of paddle.save


@dataclass
class History:
    """The scores of the finished epochs."""

    rows: list[dict[str, float]] = field(default_factory=list)

    @property
    def best_row(self) -> dict[str, float]:
        """The row with the best validation score or, without one, the last."""
        return min(self.rows, key=lambda row: row.get("val_nme", -row.get("val_ap", row["epoch"])))

    def has_stalled(self, max_epochs: int | None) -> bool:
        """Whether the last `max_epochs` epochs have not improved on the best one."""
        return bool(max_epochs and self.rows and len(self.rows) - self.best_row["epoch"] >= max_epochs)


@dataclass
class Checkpoint:
    card: Card
    history: History
    labels_digest: str | None  # None in format 1
    weights: Weights
    ema_weights: Weights
    optimizer_state: Weights
    parameter_names: dict[str, str]  # Paddle's name of each weight, which prefixes its optimiser state
    scaler_state: dict[str, Any]


def capture_checkpoint(
    model: paddle.Model, card: Card, history: History, labels_digest: str, ema_weights: Weights
) -> Checkpoint:
    """Copy the state of a prepared `model` to the host."""
    state = model._optimizer.state_dict()
    scaler = getattr(model, "_scaler", None)
    return Checkpoint(
        card,
        history,
        labels_digest,
        weights_of(model.network),
        ema_weights,
        {name: value.numpy() for name, value in state.items() if isinstance(value, paddle.Tensor)},
        _get_parameter_names(model.network),
        _convert_to_json(scaler.state_dict() if scaler else {}),
    )


def restore_checkpoint(model: paddle.Model, checkpoint: Checkpoint) -> None:
    """Restore the weights, optimiser state and loss scale of a prepared `model`."""
    network, optimizer = model.network, model._optimizer
    shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    for weights in checkpoint.weights, checkpoint.ema_weights:
        if {name: values.shape for name, values in weights.items()} != shapes:
            raise FacekpError("the checkpoint's weights do not match its network: restore the run directory")
    set_weights(network, checkpoint.weights)
    state = migrate_optimizer_state(
        dict(checkpoint.optimizer_state),
        checkpoint.parameter_names,
        _get_parameter_names(network),
        checkpoint.card,
    )
    # The scheduler is already at the right step, and a resumed run may have changed its length.
    optimizer.set_state_dict({**state, "LR_Scheduler": optimizer._learning_rate.state_dict()})
    if checkpoint.scaler_state and (scaler := getattr(model, "_scaler", None)):
        scaler.load_state_dict(checkpoint.scaler_state)


def write_checkpoint(directory: Path, checkpoint: Checkpoint) -> None:
    """Write `checkpoint` atomically, as safetensors and JSON files."""
    state = {
        "format_version": FORMAT_VERSION,
        "rows": checkpoint.history.rows,
        "labels_digest": checkpoint.labels_digest,
        "parameter_names": checkpoint.parameter_names,
        "scaler_state": checkpoint.scaler_state,
    }
    with atomic_path(directory) as temporary:
        write_weights(temporary / "model.safetensors", checkpoint.weights)
        write_weights(temporary / "averaged.safetensors", checkpoint.ema_weights)
        write_weights(temporary / "optimizer.safetensors", checkpoint.optimizer_state)
        write_card(temporary, checkpoint.card)
        write_text(temporary / _STATE_FILE, json.dumps(state))


def read_checkpoint(directory: Path) -> Checkpoint:
    """Read a checkpoint of any format version up to FORMAT_VERSION."""
    try:
        state = json.loads((directory / _STATE_FILE).read_bytes())
        if state["format_version"] > FORMAT_VERSION:
            raise FacekpError(f"{directory} was written by a newer version: upgrade paddle_facekp")
        history, ema_weights = History(state["rows"]), read_weights(directory / "averaged.safetensors")
        if state["format_version"] == 1:
            return _read_format_1(directory, history, ema_weights)
        return Checkpoint(
            read_card(directory),
            history,
            state["labels_digest"],
            read_weights(directory / "model.safetensors"),
            ema_weights,
            read_weights(directory / "optimizer.safetensors"),
            state["parameter_names"],
            state["scaler_state"],
        )
    except (OSError, EOFError, ValueError, KeyError, TypeError, pickle.PickleError) as error:
        raise FacekpError(
            f"{directory}: invalid checkpoint ({error}); restore it or start a new run"
        ) from error


def _read_format_1(directory: Path, history: History, ema_weights: Weights) -> Checkpoint:
    card = read_card(directory.parent / "last")
    card.preprocessing.lean = None  # further epochs learn the labels as they are
    weights, optimizer_state = (
        _read_pickle(directory / f"model.{suffix}") for suffix in ("pdparams", "pdopt")
    )
    parameter_names = weights.pop(_PARAMETER_NAMES_KEY)
    optimizer_state.pop(_PARAMETER_NAMES_KEY, None)
    scaler_path = directory / "model.pdscaler"
    return Checkpoint(
        card,
        history,
        None,
        migrate_weights(weights, card),
        migrate_weights(ema_weights, card),
        optimizer_state,
        parameter_names,
        _convert_to_json(_read_pickle(scaler_path)) if scaler_path.exists() else {},
    )


class _ArrayUnpickler(pickle.Unpickler):
    """Admits NumPy arrays and built-in containers, and no other global."""

    def find_class(self, module: str, name: str) -> Any:
        if module in ("numpy.core.multiarray", "numpy._core.multiarray") and name == "_reconstruct":
            return lambda *_: np.empty(0)  # the pickle then sets its shape, dtype and data
        if module == "numpy" and name in ("ndarray", "dtype"):
            # ndarray is only an argument of _reconstruct. Called, it could read bytes as object pointers.
            return None if name == "ndarray" else _make_numeric_dtype
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, but only arrays are loaded")


def _make_numeric_dtype(*arguments: Any) -> np.dtype:
    dtype: np.dtype = np.dtype(*arguments)
    if dtype.kind not in "biuf":
        raise pickle.UnpicklingError(f"it contains the dtype {dtype}, but only numeric arrays are loaded")
    return dtype


def _read_pickle(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return dict(_ArrayUnpickler(file).load())


def _get_parameter_names(network: paddle.nn.Layer) -> dict[str, str]:
    return {key: tensor.name for key, tensor in network.state_dict().items()}


def _convert_to_json(state: dict[str, Any]) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in state.items()}
