"""Typed training settings: a YAML file, then key=value overrides. docs/train.md lists every key."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ..data.transforms.pipeline import FRAMINGS, Augmentation, Framing
from ..files import StrPath
from ..utils.errors import FacekpError, make_unknown_name_error
from .config_parsing import find_recipe, parse_override, read_config_layers

FORMAT_VERSION = 2


@dataclass
class LabelSource:
    """One entry of `data.train` or another list of sets. A plain path stands for `{path: ...}`."""

    path: str
    scheme: str | None = None
    images: str | None = None
    label_offset: list[float] = field(default_factory=lambda: [0.0, 0.0])  # subtracted from every point
    missing: str = "unknown"  # or "turned_away", which makes a point without a position a visibility target


@dataclass
class Data:
    root: str = "data"  # only for ${data.root} in the paths below
    train: Any = None  # this and the other sets are a LabelSource or a list of them
    val: Any = None  # without it, val_fraction of the training groups
    test: Any = None  # scored once, at the end
    unlabelled: Any = None  # images for the teacher to label
    faceless: Any = None  # images without faces
    boxed: Any = None  # images with a box on every face, where the detector's errors train the face score
    lookup: str | None = None  # Kaggle's IdLookupTable.csv, to turn the test set into a submission
    val_fraction: float = 0.1
    test_groups: list[str] = field(default_factory=list)  # people taken out of train to be the test set
    exclude: list[str] = field(default_factory=list)  # images left out of train, as patterns like old/*.jpg
    limit: int | None = None  # train on this many faces only
    scheme: str | None = None
    images: str | None = None
    cache_mb: float = 2048
    check_labels: bool = True  # compare the labels with the images before the first step
    terms: str = "Those of the training data."


@dataclass
class Input:
    size: int | None = None  # None: that of `init`, else 112
    margin: float | None = None  # these three: measured on the training faces unless all are given
    detector_scale: float | None = None
    detector_shift: float | None = None
    box: str = "points"
    grey: bool = False
    channels: int = 3
    mirrored: bool = False  # predict on the mirror image too, for twice the time
    label_mean: float | None = None  # None: of the training labels
    label_std: float | None = None


@dataclass
class Train:
    epochs: int = 30
    min_steps: int = 50  # a small set is repeated to fill an epoch
    batch_size: int = 32  # for each process
    learning_rate: float = 0.001
    optimizer: str = "adamw"
    weight_decay: float = 0.05
    schedule: str = "cosine"
    loss: str = "mse"  # of the regression networks
    smooth_l1_delta: float = 1.0  # in normalised label units
    mean_shape_init: bool = False  # a regression network initially outputs the mean shape
    slide: float = 0.5
    eyelid_weight: float = 0.0  # of a loss term on the gap between the eyelids
    average: float = 0.99  # the EMA decay per step; 0 disables averaging
    mixed_precision: bool = True
    onednn: bool = True
    minutes: float | None = None  # the schedule is shortened to end by then
    patience: int | None = None  # stop after this many epochs without a better score
    labelled_repeats: int = 1  # how often a labelled face is drawn for each teacher-labelled one
    expression_repeats: int = 1  # how often a face with a closed eye or an open mouth is drawn
    workers: int | None = None  # loader processes; None: several on a GPU, none on a CPU


@dataclass
class Config:
    format_version: int = FORMAT_VERSION
    model: dict[str, Any] = field(default_factory=dict)  # name and arguments; empty: those of `init`
    init: str | None = None  # a model to start from; "fast" if no `model` is named either
    pretrained: Any = True  # for an ImageNet backbone: true, false, a file or a timm name
    teacher: str | None = None
    detector: str | None = None  # what crops are calibrated against; None: that of `init` or `teacher`
    out: str | None = None
    seed: int = 0
    device: str = "auto"
    data: Data = field(default_factory=Data)
    input: Input = field(default_factory=Input)
    framing: Framing = field(default_factory=Framing)
    augment: Augmentation = field(default_factory=Augmentation)
    train: Train = field(default_factory=Train)


_MISSING_MEANINGS = ("unknown", "turned_away")
_CHOICES = {
    "input.box": ("points", "file"),
    "framing.kind": FRAMINGS,
    "train.optimizer": ("adam", "adamw", "muon"),
    "train.schedule": ("cosine", "constant"),
    "train.loss": ("mse", "smooth_l1"),
}
_POSITIVE = (
    *("data.limit", "input.size", "input.margin", "input.label_std", "train.epochs", "train.batch_size"),
    *("train.learning_rate", "train.minutes", "train.patience", "train.smooth_l1_delta"),
    *("train.labelled_repeats", "train.expression_repeats"),
)
_BELOW_ONE = ("data.val_fraction", "train.slide", "train.average", "augment.zoom", "augment.faceless")
_PROBABILITIES = ("augment.aligned", "augment.color", "augment.degrade", "augment.cover")
_NOT_NEGATIVE = (
    "augment.roll",
    "augment.shift",
    "augment.stretch",
    "data.cache_mb",
    *_PROBABILITIES,
    "seed",
    "train.workers",
    "train.weight_decay",
    "train.eyelid_weight",
    *_BELOW_ONE,
)


_PATH_LIST_KEYS = tuple(
    f"data.{name}" for name in ("train", "val", "test", "unlabelled", "faceless", "boxed")
)
_TEXT_KEYS = (
    *_PATH_LIST_KEYS,
    "init",
    "detector",
    "teacher",
    "out",
    "data.root",
    "data.lookup",
    "data.scheme",
    "data.images",
    "data.terms",
)


def load_config(name_or_file: StrPath | None = None, overrides: Sequence[str] = ()) -> Config:
    """Load and validate training settings.

    Args:
        name_or_file: a YAML file or the name of a bundled recipe; None for the defaults.
        overrides: `key=value` strings, applied in order after the file.

    Returns:
        The config, with all interpolations resolved.
    """
    layers = read_config_layers(find_recipe(name_or_file)) if name_or_file else []
    layers += [("the command line", parse_override(text, _PATH_LIST_KEYS, _TEXT_KEYS)) for text in overrides]
    merged, source = OmegaConf.structured(Config), "config"
    try:
        for source, settings in layers:
            _check_keys(settings, source)
            if settings.get("format_version") == "1":
                _migrate_format_1(settings)
            model, name = settings.get("model"), merged.model.get("name")
            if name and isinstance(model, dict) and model.get("name", name) != name:
                merged.model = {}  # the inherited arguments belong to another network
            merged.merge_with(settings)
        source = str(name_or_file or source)
        config = OmegaConf.to_object(merged)
    except OmegaConfBaseException as error:
        raise FacekpError(f"{source}: {error.full_key or 'config'}: {str(error).splitlines()[0]}") from error
    assert isinstance(config, Config)
    _check_values(config)
    if not config.model and config.init is None:
        config.init = "fast"
    return config


def _migrate_format_1(settings: dict[str, Any]) -> None:
    """Format 1 ignored the geometric augmentation of the classic framings, except a window's zoom."""
    kind = (settings.get("framing") or {}).get("kind", "face")
    ignored = {"face": (), "window": ("roll",)}.get(kind, ("roll", "zoom", "shift", "stretch"))
    settings["augment"] = {**(settings.get("augment") or {}), **dict.fromkeys(ignored, 0)}
    settings["format_version"] = FORMAT_VERSION


def serialize_config(config: Config) -> str:
    """Serialise every setting of `config`."""
    return OmegaConf.to_yaml(OmegaConf.structured(config))


def parse_label_sources(setting: Any, key: str = "data") -> list[LabelSource]:
    """Convert `setting`, the value of a `key` such as data.train, to a validated list."""
    sources = []
    for entry in [] if setting is None else setting if isinstance(setting, list) else [setting]:
        options = entry if isinstance(entry, dict) else {"path": str(entry)}
        for name in options.keys() - LabelSource.__annotations__.keys():
            raise make_unknown_name_error(f"{key} option", name, LabelSource.__annotations__)
        try:
            source = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(LabelSource), options))
        except (OmegaConfBaseException, TypeError) as error:
            raise FacekpError(f"{key}: {entry}: {str(error).splitlines()[0]}") from error
        assert isinstance(source, LabelSource)
        if source.missing not in _MISSING_MEANINGS:
            raise make_unknown_name_error(f"{key} value of missing", source.missing, _MISSING_MEANINGS)
        if len(source.label_offset) != 2 or not all(map(math.isfinite, source.label_offset)):
            raise FacekpError(f"{key}: label_offset must be [x, y] in pixels, got {source.label_offset}")
        sources.append(source)
    return sources


def flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield dotted keys and their values. `model` and the sets are one value each."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and f"{prefix}{key}" not in ("model", *_PATH_LIST_KEYS):
            yield from flatten_settings(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _check_keys(settings: Mapping[str, Any], source: str) -> None:
    known = dict(flatten_settings(asdict(Config())))
    for key, _ in flatten_settings(settings):
        if key not in known:
            candidates = [name for name in known if name.startswith(f"{key}.") or name.endswith(f".{key}")]
            hint = (
                f"unknown key '{key}': did you mean '{candidates[0]}'?"
                if candidates
                else make_unknown_name_error("key", key, known)
            )
            raise FacekpError(f"{source}: {hint}")


def _check_values(config: Config) -> None:
    values = dict(flatten_settings(asdict(config)))
    if config.format_version > FORMAT_VERSION:
        raise FacekpError("this config was written by a newer version: upgrade paddle_facekp")
    for key, choices in _CHOICES.items():
        if values[key] not in choices:
            raise make_unknown_name_error(key, values[key], choices)
    for keys, is_valid, rule in (
        (_POSITIVE, lambda value: value > 0, "above 0"),
        (_NOT_NEGATIVE, lambda value: value >= 0, "0 or more"),
        (_PROBABILITIES, lambda value: value <= 1, "from 0 to 1"),
        (_BELOW_ONE, lambda value: value < 1, "below 1"),
    ):
        for key in keys:
            if values[key] is not None and not is_valid(values[key]):
                raise FacekpError(f"{key} must be {rule}, got {values[key]}")
    for key in _PATH_LIST_KEYS:
        parse_label_sources(values[key], key)
    if config.input.channels not in ((1, 3) if config.input.grey else (3,)):
        raise FacekpError("input.channels must be 3, or 1 with input.grey=true")
