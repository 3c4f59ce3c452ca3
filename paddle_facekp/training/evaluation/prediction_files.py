"""Predictions that another tool or `facekp infer` saved to a file."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...data.annotations import Annotations
from ...data.readers import read_annotations
from ...data.readers.scheme_matching import CONVENTIONAL_SCHEMES
from ...files import StrPath
from ...structures.named_points import convert_points
from ...structures.schemes import Scheme, find_builtin_scheme, get_scheme, make_numbered_scheme
from ...utils.errors import FacekpError
from . import match_faces, require_points


@dataclass(frozen=True, eq=False)
class SavedPredictions:
    """The faces of a prediction file, in its own order and scheme."""

    path: Path
    sources: list[Path]  # one per face; empty if the file embeds its images
    points: np.ndarray
    scheme: Scheme


def read_predictions(path: StrPath, labels: Annotations) -> np.ndarray:
    """Read saved predictions for labelled faces.

    Args:
        path: a file in any label format, or the JSON lines, CSV or Parquet of `facekp infer`.
        labels: the labelled faces.

    Returns:
        (N, K, 2) points, row for row with the labels; NaN where the file has no face near a labelled one.
    """
    return align_predictions(load_predictions(Path(path), labels), labels)


def load_predictions(path: Path, labels: Annotations) -> SavedPredictions:
    """Parse the file at `path`. `labels` locate its images and name its points where it does not."""
    if path.suffix.lower() == ".parquet":
        return _parse_records(path, _read_parquet(path), labels.scheme)
    if _is_json_lines(path):
        return _parse_records(path, _read_json_lines(path), labels.scheme)
    directories = {image.parent for image in labels.images if isinstance(image, Path)}
    saved = read_annotations(path, images=os.path.commonpath(directories) if directories else None)
    sources = [image for image in saved.images if isinstance(image, Path)]
    return SavedPredictions(path, sources, saved.points, saved.scheme)


def align_predictions(saved: SavedPredictions, labels: Annotations) -> np.ndarray:
    """Return the (N, K, 2) points of `saved` in the scheme and row order of `labels`."""
    images = [image for image in labels.images if isinstance(image, Path)]
    try:
        require_points(saved.scheme, labels.scheme)
        points = convert_points(saved.points, saved.scheme, labels.scheme)
        if len(images) == len(labels) and len(saved.sources) == len(points):
            return _match_by_image(saved.sources, points, labels, images)
    except FacekpError as error:
        raise FacekpError(f"{saved.path}: {error}") from error
    if len(points) != len(labels):
        raise FacekpError(
            f"{saved.path} has {len(points)} faces and the labels {len(labels)}: "
            "images without file names are matched by row, so both need the same rows"
        )
    return points


def _match_by_image(
    sources: list[Path], points: np.ndarray, labels: Annotations, images: list[Path]
) -> np.ndarray:
    rows_by_source = defaultdict(list)
    for row, source in enumerate(sources):
        rows_by_source[source].append(row)
    source_by_image = _pair_paths(set(images), rows_by_source)
    if not source_by_image:
        raise FacekpError(f"it has no face for any labelled image, such as {images[0].name}: check the file")
    predicted = np.full(labels.points.shape, np.nan)
    for rows in labels.group_rows_by_image():
        if paired := source_by_image.get(images[rows[0]]):
            predicted[rows] = match_faces(points[rows_by_source[paired]], labels.points[rows], labels.scheme)
    return predicted


def _pair_paths(images: set[Path], sources: Iterable[Path]) -> dict[Path, Path]:
    """Map each labelled image to the source with the longest common path suffix, ignoring extensions."""

    def list_suffixes(path: Path) -> list[tuple[str, ...]]:
        parts = tuple(part.casefold() for part in (path.stem, *reversed(path.parent.parts)))
        return [parts[:length] for length in range(len(parts), 0, -1)]

    images_by_suffix = defaultdict(list)
    for image in sorted(images):
        for suffix in list_suffixes(image):
            images_by_suffix[suffix].append(image)
    candidates: dict[Path, list[tuple[float, Path]]] = defaultdict(list)
    for source in sources:
        if (absolute := Path(os.path.abspath(source))) in images:
            candidates[absolute].append((math.inf, source))
        elif common := next((suffix for suffix in list_suffixes(source) if suffix in images_by_suffix), None):
            first, *others = images_by_suffix[common]
            if others:
                raise FacekpError(
                    f"'{source.name}' could be {first} or {others[0]}: give names with directories"
                )
            candidates[first].append((len(common), source))
    for image, ranked in candidates.items():
        ranked.sort(reverse=True)
        if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
            raise FacekpError(f"both {ranked[0][1]} and {ranked[1][1]} could be {image}: keep one of them")
    return {image: ranked[0][1] for image, ranked in candidates.items()}


def _is_json_lines(path: Path) -> bool:
    if path.suffix.lower() != ".json" or not path.is_file():
        return path.suffix.lower() in (".jsonl", ".ndjson")
    with path.open("rb") as file:
        head = file.read(4096)
    return b'"source"' in head and b'"faces"' in head


def _read_json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        yield from ((f"line {number}", line) for number, line in enumerate(lines, 1) if line.strip())


def _read_parquet(path: Path) -> Iterator[tuple[str, Any]]:
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            table = pyarrow.parquet.ParquetFile(file).read(["source", "faces.list.element.points"])
    except pyarrow.ArrowException as error:
        raise FacekpError(f"{path}: not a valid Parquet file: {error}") from error
    yield from ((f"row {number}", record) for number, record in enumerate(table.to_pylist(), 1))


def _parse_records(path: Path, records: Iterable[tuple[str, Any]], labelled: Scheme) -> SavedPredictions:
    """Records name no scheme: their points are the labels' own, or a conventional scheme of their count."""
    sources: list[Path] = []
    faces: list[np.ndarray] = []
    for location, record in records:
        try:
            record = json.loads(record) if isinstance(record, str) else record
            for face in record["faces"]:
                sources.append(Path(record["source"].replace("\\", "/")))
                faces.append(np.array(face["points"], float))
                if faces[-1].shape != (len(faces[0]), 2):
                    raise ValueError("points of another shape")
        except (ValueError, KeyError, TypeError, AttributeError):
            raise FacekpError(
                f"{path}, {location}: expected one UTF-8 record per image, with 'source' and 'faces' whose "
                "'points' are equally many [x, y] pairs, as `facekp infer --json FILE` writes it"
            ) from None
    point_count = len(faces[0]) if faces else len(labelled)
    scheme = make_numbered_scheme(point_count)
    if point_count in CONVENTIONAL_SCHEMES and (
        point_count != len(labelled) or find_builtin_scheme(labelled)
    ):
        scheme = get_scheme(CONVENTIONAL_SCHEMES[point_count])
    return SavedPredictions(path, sources, np.reshape(faces, (-1, point_count, 2)), scheme)
