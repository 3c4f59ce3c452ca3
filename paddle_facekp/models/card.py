"""model.json: what a model directory holds and how to prepare its input. Imports no Paddle."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from ..files import StrPath, write_text
from ..structures.preprocessing import Preprocessing
from ..structures.schemes import MAX_POINTS, Scheme
from ..utils.errors import FacekpError

FORMAT_VERSION = 3
CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
ONNX_FILE = "model.onnx"
BUNDLED = Path(__file__).parents[1] / "weights"
DETECTION_HEAD = "detection"

MAX_CARD_BYTES = 8 * 2**20
MAX_HEAD_COUNT = 16


@dataclass
class HeadCard:
    """The description of one keypoint head. The head's name is `scheme.name`."""

    scheme: Scheme
    mean_shape: list[list[float]] | None = None
    preprocessing: Preprocessing | None = None  # None for the card's; size and channels must be the card's


@dataclass
class Card:
    """The contents of model.json. `scheme` and `mean_shape` describe the default head."""

    task: str  # "landmarks" or "detector"
    architecture: dict[str, Any]  # the network's name and arguments
    scheme: Scheme
    preprocessing: Preprocessing
    mean_shape: list[list[float]] | None = None  # the upright mean face, in a box of side 1 around (0, 0)
    training: dict[str, Any] = field(default_factory=dict)  # data, initial weights, epochs, time
    terms: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    other_heads: list[HeadCard] = field(default_factory=list)
    sources: list[dict[str, str]] = field(default_factory=list)  # name, licence and attribution of each
    detector: str = "bundled"  # the detector whose boxes `preprocessing` is calibrated for
    outputs: list[str] = field(default_factory=list, compare=False)  # an export's output names, in order

    @property
    def head_names(self) -> list[str]:
        """The default head first."""
        if self.task == "detector":
            return [DETECTION_HEAD]
        return [self.scheme.name, *(head.scheme.name for head in self.other_heads)]

    @property
    def output_names(self) -> list[str]:
        """The names of an export's outputs. Exports of format 1 and 2 do not list them."""
        positional = ["fine", "coarse"] if self.task == "detector" else ["points", "confidence", "scores"]
        return self.outputs or positional

    @property
    def has_spatial_head(self) -> bool:
        return is_spatial(self.architecture)

    def select_head(self, scheme: str | int | None) -> "Card":
        """Choose the default head.

        Args:
            scheme: one of `head_names`, or None for the present default.

        Returns:
            A card whose `scheme`, `mean_shape` and `preprocessing` are those of that head.
        """
        if scheme is None or str(scheme) == self.head_names[0]:
            return self
        if str(scheme) not in self.head_names:
            raise FacekpError(f"the model has no scheme '{scheme}': choose from {', '.join(self.head_names)}")
        heads = self.get_heads()
        selected = heads.pop(self.head_names.index(str(scheme)))
        return replace(self, **vars(selected), other_heads=heads)

    def get_heads(self) -> list[HeadCard]:
        """Return the keypoint heads, the default first, each with its `preprocessing` filled in."""
        heads = [HeadCard(self.scheme, self.mean_shape), *self.other_heads]
        return [replace(head, preprocessing=head.preprocessing or self.preprocessing) for head in heads]


def is_spatial(architecture: Mapping[str, Any]) -> bool:
    """Whether the network localises keypoints on a feature map, and so outputs confidence and scores."""
    return architecture.get("name") not in ("resnet50", "plain", "detector")


def migrate_architecture(architecture: Mapping[str, Any]) -> dict[str, Any]:
    """Spell out the arguments whose defaults differed in model directories of format 1 and 2.

    Args:
        architecture: the `architecture` of such a directory, or the `model` of the run that wrote it.

    Returns:
        The architecture that builds the same network.
    """
    if architecture.get("name") == "detector":
        return {**architecture, "output_channels": 5}
    return {**architecture, "visibility": False} if is_spatial(architecture) else dict(architecture)


def get_onnx_file_name(card: Card, scheme: str | int | None = None) -> str:
    """Name the ONNX file of one head.

    Args:
        card: the card as stored, with no other head selected.
        scheme: the head's name, or None for the default head.

    Returns:
        model.onnx for the default head, otherwise a name such as model-98.onnx.
    """
    is_default = scheme is None or str(scheme) == card.head_names[0]
    return ONNX_FILE if is_default else f"model-{quote(str(scheme), safe='')}.onnx"


def find_bundled_models() -> dict[str, Path]:
    """Return the directories of the bundled models and detectors by name."""
    return {directory.name: directory for directory in BUNDLED.glob("[!.]*")}


def find_model(name_or_directory: StrPath) -> Path:
    """Resolve a model argument.

    Args:
        name_or_directory: a bundled model's name, a model directory or a run directory.

    Returns:
        The directory that holds model.json; for a run, that of its best model.
    """
    bundled = find_bundled_models()
    if isinstance(name_or_directory, str) and name_or_directory in bundled:
        return bundled[name_or_directory]
    for directory in (Path(name_or_directory), Path(name_or_directory, "best")):
        if (directory / CARD_FILE).is_file():
            return directory
    names = ", ".join(sorted(name for name in bundled if not name.endswith("detector")))
    raise FacekpError(f"no model '{name_or_directory}': give {names} or a directory that holds {CARD_FILE}")


def read_card(directory: StrPath, scheme: str | int | None = None) -> Card:
    """Read and validate model.json of any format version up to FORMAT_VERSION.

    Args:
        directory: a model directory.
        scheme: the name of the head to select; None keeps the default.

    Returns:
        The card, with the selected head as its default.
    """
    path = Path(directory, CARD_FILE)
    try:
        if path.stat().st_size > MAX_CARD_BYTES:
            raise FacekpError(f"the file exceeds the limit of {MAX_CARD_BYTES // 2**20} MB")
        card = _parse_card(dict(json.loads(path.read_bytes())))
        _validate_card(card)
        return card.select_head(scheme)
    except FacekpError as error:
        raise FacekpError(f"{path}: {error}") from error
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise FacekpError(f"{path}: invalid model card ({error!r}); copy the directory again") from error


def write_card(directory: StrPath, card: Card) -> None:
    """Write model.json atomically, one field per line.

    Args:
        directory: the model directory, which is created if missing.
        card: the contents.
    """
    fields = {"format_version": FORMAT_VERSION, **asdict(card), "scheme": card.scheme.to_dict()}
    fields["other_heads"] = [{**asdict(head), "scheme": head.scheme.to_dict()} for head in card.other_heads]
    lines = (f"  {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items())
    write_text(Path(directory, CARD_FILE), "{\n" + ",\n".join(lines) + "\n}\n")


def _parse_card(fields: dict[str, Any]) -> Card:
    if (version := fields.pop("format_version")) > FORMAT_VERSION:
        raise FacekpError(f"format version {version} is newer than this program: upgrade paddle_facekp")
    other_heads = fields.get("other_heads", [])
    if len(other_heads) >= MAX_HEAD_COUNT:
        raise FacekpError(f"the model has {len(other_heads) + 1} heads; the limit is {MAX_HEAD_COUNT}")
    if (point_count := sum(len(head["scheme"]["names"]) for head in (fields, *other_heads))) > MAX_POINTS:
        raise FacekpError(f"the heads have {point_count:,} points in total; the limit is {MAX_POINTS:,}")
    for head in (fields, *other_heads):
        head["scheme"] = Scheme.from_dict(head["scheme"])
        if head is fields or head.get("preprocessing"):
            head["preprocessing"] = Preprocessing(**head["preprocessing"])
    fields["other_heads"] = [HeadCard(**head) for head in other_heads]
    fields["architecture"] = (migrate_architecture if version < 3 else dict)(fields["architecture"])
    return Card(**fields)


def _validate_card(card: Card) -> None:
    if card.task not in ("landmarks", "detector"):
        raise ValueError(f"task must be landmarks or detector, got {card.task!r}")
    if len(set(card.head_names)) < len(card.head_names):
        raise ValueError(f"head names must be unique, got {card.head_names}")
    for head in map(card.select_head, card.head_names):
        settings, point_count = head.preprocessing, len(head.scheme)
        if (settings.size, settings.channels) != (card.preprocessing.size, card.preprocessing.channels):
            raise ValueError("all heads must have the same size and channels")
        if (settings.lean or settings.mirrored) and head.scheme.mirror is None:
            raise ValueError("lean and mirrored require a scheme with mirror pairs")
        for name, points in (("lean", settings.lean), ("mean_shape", head.mean_shape)):
            if points and (np.shape(points) != (point_count, 2) or not np.isfinite(points).all()):
                raise ValueError(f"{name} must hold a finite x and y for each of {point_count} points")
