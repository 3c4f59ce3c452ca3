"""Builds a run's task from its config: reads the data, and describes the model to train."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..data.annotations import Annotations, concatenate
from ..data.cache import PatchCache
from ..data.samples import make_default_targets
from ..data.split import split_by_group
from ..data.transforms.pipeline import Augmentation
from ..models.card import Card, HeadCard, find_model, is_spatial, read_card
from ..models.transfer import derive_architecture
from ..structures.preprocessing import Preprocessing
from ..structures.schemes import Scheme, make_numbered_scheme
from ..structures.shapes import compute_mean_shape
from ..utils.errors import FacekpError
from .calibration import calibrate_preprocessing
from .checkpoint import Checkpoint
from .config import Config, parse_label_sources
from .dataset_splits import (
    DatasetSplits,
    compute_labels_digest,
    convert_to_boxes,
    read_background_images,
    read_source,
    read_splits,
)
from .detector_task import DetectorTask
from .evaluation.label_check import require_matching_labels
from .keypoint_task import HeadData, KeypointTask, uses_inverted_negatives
from .prediction_cache import Columns, PredictionCache
from .proposals import find_proposals
from .pseudo_labels import label_boxes, label_images, open_teacher, read_mesh_labels, relabel_boxes
from .task import Task

_DETECTOR_CROP_SIZE = 128  # holds the largest face of a level


def build_task(
    config: Config, checkpoint: Checkpoint | None, predictions: PredictionCache
) -> tuple[Task, str]:
    """Read the data and build the task.

    Args:
        config: the run's settings.
        checkpoint: of a resumed run. Its card is used, since `config.init` may have changed in an upgrade.
        predictions: caches what the teacher and the detector predict.

    Returns:
        The task, and the digest of its labels.
    """
    data, stored = config.data, checkpoint.card if checkpoint else None
    if not config.model.get("name") and not config.init:
        raise FacekpError("model has arguments but no network: set model.name, or init")
    if not data.train and not (config.teacher and data.unlabelled):
        raise FacekpError("there is nothing to train on: give a label file or directory, or set data.train")
    source = read_card(find_model(config.init)) if config.init and not stored else None
    known = stored or source
    is_detector = (known.architecture if known else config.model)["name"] == "detector"
    teacher = _read_teacher_card(config.teacher, is_detector) if config.teacher and not stored else None
    detector = config.detector or next((card.detector for card in (known, teacher) if card), Card.detector)

    # A run that uses the openly licensed detector must not depend on a research-only model either.
    check_labels = partial(require_matching_labels, model="mesh" if detector == "mesh_detector" else "fast")
    schemes = [head.scheme for head in stored.get_heads()] if stored else []
    splits = read_splits(
        data, config.seed, is_detector, check_labels if data.check_labels and not stored else None, schemes
    )
    digest, face_count = compute_labels_digest(splits), sum(len(split.train) for split in splits)
    if checkpoint:
        _require_same_labels(checkpoint, splits, digest)
    task: Task
    if is_detector:
        task = _build_detector_task(config, splits, stored, source, predictions)
    else:
        task = _build_keypoint_task(config, splits, stored, source, detector, predictions)
    if not stored:
        # Only the last two path components, so that the card reveals nothing about the machine.
        names = ["/".join(Path(path).parts[-2:]) for path in _list_paths(data.train)]
        task.card.training.update(faces=face_count, data=names)
        _inherit_terms(task.card, data.terms, source, teacher)
    return task, digest


def _build_detector_task(
    config: Config,
    splits: list[DatasetSplits],
    stored: Card | None,
    source: Card | None,
    predictions: PredictionCache,
) -> DetectorTask:
    data, split = config.data, splits[0] if splits else None
    if split and config.teacher:
        split.train = relabel_boxes(split.train, config.teacher)
    if config.teacher and data.unlabelled:
        faces = label_boxes(config.teacher, _list_paths(data.unlabelled), predictions)
        if split:
            split.train = concatenate([split.train, faces])
        else:
            split = DatasetSplits(
                *split_by_group(faces, data.val_fraction, config.seed) if data.val_fraction else [faces]
            )
    assert split
    split.train = _add_backgrounds(split.train, read_background_images(data.faceless))
    scheme, preprocessing = make_numbered_scheme(0), Preprocessing(config.input.size or _DETECTOR_CROP_SIZE)
    card = stored or Card("detector", _resolve_architecture(config, source, scheme), scheme, preprocessing)
    return DetectorTask(card, split, config.augment, PatchCache(data.cache_mb))


def _build_keypoint_task(
    config: Config,
    splits: list[DatasetSplits],
    stored: Card | None,
    source: Card | None,
    detector: str,
    predictions: PredictionCache,
) -> KeypointTask:
    data, heads = config.data, [HeadData(split, {}) for split in splits]
    if config.teacher:
        _add_teacher_labels(heads, config, predictions)
    backgrounds = read_background_images(data.faceless)
    for head in heads:
        head.splits.train = _add_backgrounds(head.splits.train, backgrounds)
    card = stored or _describe_keypoint_model(config, source, [head.splits.train for head in heads], detector)
    if config.teacher:
        card.training["model_labelled_faces"] = sum(head.model_labelled_count for head in heads)
    boxed = [convert_to_boxes(read_source(labels)) for labels in parse_label_sources(data.boxed)]
    proposals = find_proposals(boxed, detector, card.preprocessing, predictions)
    repeats, cache = config.train.labelled_repeats if config.teacher else 1, PatchCache(data.cache_mb)
    return KeypointTask(
        card,
        heads,
        config.framing,
        config.augment,
        cache,
        proposals,
        repeats,
        config.train.expression_repeats,
        data.lookup,
    )


def _list_paths(setting: Any) -> list[str]:
    return [labels.path for labels in parse_label_sources(setting)]


def _read_teacher_card(name: str, is_detector: bool) -> Card | None:
    if Path(name).is_file() or (is_detector and name in ("haar", "yunet")):
        return None
    return read_card(find_model("detector" if name == "bundled" else name))


def _require_same_labels(checkpoint: Checkpoint, splits: Sequence[DatasetSplits], digest: str) -> None:
    card, is_same = checkpoint.card, digest == checkpoint.labels_digest
    if checkpoint.labels_digest is None:  # format 1 has no digest, but its card summarises the labels
        faces = splits[0].train
        is_same = card.task == "detector" or (
            (len(splits), len(faces), len(faces.scheme)) == (1, card.training["faces"], len(card.scheme))
            and np.allclose(compute_mean_shape(faces.points), np.array(card.mean_shape), atol=2e-4)
        )
    if not is_same:
        raise FacekpError(
            "the labels have changed since this run started, so its scores and best/ no longer apply: "
            "restore them, or start a new run; init=RUN_DIRECTORY keeps what this one has learnt"
        )


def _add_backgrounds(faces: Annotations, images: list[Path]) -> Annotations:
    return replace(faces, background_images=[*faces.background_images, *images])


def _add_teacher_labels(heads: list[HeadData], config: Config, predictions: PredictionCache) -> None:
    """Append the teacher's faces to the head of its scheme. Without labelled sets they form the only head."""
    name, schemes = str(config.teacher), [head.splits.train.scheme for head in heads]
    if name.endswith(".npz"):
        faces, targets = read_mesh_labels(name)
        if schemes and faces.scheme not in schemes:
            raise FacekpError(f"teacher={name} holds scheme 478, which data.train lacks: remove data.train")
    else:
        teacher = open_teacher(name, schemes, config.device)
        faces, targets = label_images(teacher, _list_paths(config.data.unlabelled), predictions)
    if not heads:
        val = (
            split_by_group(faces, config.data.val_fraction, config.seed)[1]
            if config.data.val_fraction
            else None
        )
        faces, targets = _exclude_images(faces, targets, [val])
        heads.append(HeadData(DatasetSplits(faces, val), targets, len(faces)))
        return
    faces, targets = _exclude_images(
        faces, targets, [s for head in heads for s in (head.splits.val, head.splits.test)]
    )
    head = next(head for head in heads if head.splits.train.scheme.names == faces.scheme.names)
    labelled, defaults = head.splits.train, make_default_targets(head.splits.train)
    for name, values in targets.items():
        head.targets[name] = np.concatenate(
            [defaults.get(name, np.full((len(labelled), values.shape[1]), np.nan)), values]
        )
    head.splits.train, head.model_labelled_count = concatenate([labelled, faces]), len(faces)


def _exclude_images(
    faces: Annotations, targets: Columns, held_out: Sequence[Annotations | None]
) -> tuple[Annotations, Columns]:
    images = {image for other in held_out if other for image in other.images if isinstance(image, Path)}
    rows = np.flatnonzero([image not in images for image in faces.images])
    return faces.select(rows), {name: values[rows] for name, values in targets.items()}


def _resolve_architecture(config: Config, source: Card | None, scheme: Scheme) -> dict[str, Any]:
    if source is None:
        return config.model
    # A detector keeps its output layer, also a format 2 one without the roll channels.
    architecture = source.architecture if source.task == "detector" else derive_architecture(source, scheme)
    if any(architecture.get(key, value) != value for key, value in config.model.items()):
        raise FacekpError(
            f"init={config.init} is the network {architecture}, not {config.model}: set only one"
        )
    return {**architecture, **config.model}


def _describe_keypoint_model(
    config: Config, source: Card | None, sets: Sequence[Annotations], detector: str
) -> Card:
    architecture, options = _resolve_architecture(config, source, sets[0].scheme), config.input
    if len(sets) > 1 and (not is_spatial(architecture) or architecture.get("head") == "mesh"):
        names = ", ".join(faces.scheme.name for faces in sets)
        raise FacekpError(
            f"this network has one head, but data.train has the schemes {names}: give sets of one scheme"
        )
    if source:
        pixels = source.preprocessing
        options = replace(
            options,
            size=options.size or pixels.size,
            grey=pixels.grey,
            channels=pixels.channels,
            mirrored=options.mirrored or pixels.mirrored,
        )
    options = replace(options, mirrored=options.mirrored and all(faces.scheme.mirror for faces in sets))
    heads = []
    for faces in sets:
        mean_shape = compute_mean_shape(faces.points).round(4)
        preprocessing = calibrate_preprocessing(
            options, config.framing, faces, mean_shape, detector, is_spatial(architecture)
        )
        _set_refinement_options(preprocessing, faces.scheme, config.augment, source)
        if preprocessing.flip_test:  # or an image and its mirror image would get different rolls
            mean_shape = ((mean_shape + mean_shape[np.array(faces.scheme.mirror)] * (-1, 1)) / 2).round(4)
        heads.append(HeadCard(faces.scheme, mean_shape.tolist(), preprocessing))
    first, *others = heads
    assert first.preprocessing
    return Card(
        "landmarks",
        architecture,
        first.scheme,
        first.preprocessing,
        first.mean_shape,
        other_heads=others,
        detector=detector,
    )


def _set_refinement_options(
    preprocessing: Preprocessing, scheme: Scheme, augmentation: Augmentation, source: Card | None
) -> None:
    """Enable the prediction options that this training supports; after `source`, only those that it has."""
    supports_flips = preprocessing.passes > 1 and augmentation.flip and bool(scheme.mirror)
    preprocessing.flip_test = supports_flips and not preprocessing.mirrored
    preprocessing.roll_search = uses_inverted_negatives(preprocessing, augmentation)
    if source:
        preprocessing.flip_test &= source.preprocessing.flip_test
        preprocessing.roll_search &= source.preprocessing.roll_search
        preprocessing.realign_threshold = source.preprocessing.realign_threshold


def _inherit_terms(card: Card, terms: str, source: Card | None, teacher: Card | None) -> None:
    card.terms = terms
    for ancestor, role in (source, "Started from"), (teacher, "Trained on the predictions of"):
        if ancestor is None:
            continue
        if ancestor.terms.startswith(card.terms):  # a later stage on the same data
            card.terms = ancestor.terms
        elif ancestor.terms not in card.terms:
            card.terms += f" {role} a model with these terms: {ancestor.terms}"
        card.sources += [entry for entry in ancestor.sources if entry not in card.sources]
