"""Reading labels of any registered format, recognised from the files."""

import re
from dataclasses import replace
from pathlib import Path

from ...files import StrPath
from ...images import find_files
from ...structures.schemes import Scheme, get_scheme, make_numbered_scheme
from ...utils.errors import FacekpError
from ..annotations import Annotations
from ..formats import FORMATS, LabelFormat
from ..repairs import apply_repair, require_pixel_coordinates
from ..split import select_evenly_spaced_indices
from .scheme_matching import match_scheme
from .source import LabelSource

_AUXILIARY_STEM = re.compile(
    r"(readme|licen[cs]e|copying)(\..*|[_-](en|cn|zh))?|classes|notes|idlookuptable|sample_?submission", re.I
)
_HELD_OUT_DIRECTORY = re.compile(r"test.*|val(id(ation)?)?\d*", re.I)
_RECOGNITION_SAMPLE_SIZE = 5
_MAX_METADATA_BYTES = 1_000_000
_REMEDIES = {
    **dict.fromkeys([".xlsx", ".xls", ".ods"], "save the sheet as CSV"),
    **dict.fromkeys([".zip", ".gz", ".tar"], "extract the archive"),
    ".h5": "give the .csv file that DeepLabCut writes beside it",
    ".mat": "give MAT 5 files with one face each, as a 2xK or Kx2 array named pt2d",
    ".json": "give COCO, LabelMe or Label Studio JSON",
    ".xml": "give dlib's or CVAT's XML",
}


def read_annotations(
    path: StrPath,
    scheme: Scheme | StrPath | int | None = None,
    images: StrPath | None = None,
    repair: str | None = None,
) -> Annotations:
    """Read one set of labels.

    Args:
        path: a label file, or a directory that contains one set.
        scheme: what the points are, if the file does not say; or a smaller scheme to convert them to.
        images: the image directory, if it is not found near the labels.
        repair: a correction of the coordinates, as `facekp data check` suggests it.

    Returns:
        The faces, in pixels of the images as displayed.
    """
    path, image_directory = Path(path), None if images is None else Path(images)
    if image_directory is not None and not image_directory.is_dir():
        raise FacekpError(f"{image_directory} is not a directory: give the one that contains the images")
    path, files = (path, [path]) if path.is_file() else find_single_label_set(path)
    source = LabelSource(path, files, None if scheme is None else get_scheme(scheme), image_directory)
    annotations = _recognize_format(source).read(source)
    if repair is not None:
        annotations = apply_repair(annotations, repair)
        if scheme is None and annotations.scheme == make_numbered_scheme(len(annotations.scheme)):
            # The fault may have hidden a conventional point order.
            annotations = replace(annotations, scheme=match_scheme(path, annotations.points, (), None)[0])
    require_pixel_coordinates(annotations, path)
    return annotations


def find_single_label_set(path: Path) -> tuple[Path, list[Path]]:
    """Return the only item of `find_label_sets(path)`. Raises FacekpError if there are several."""
    label_sets = find_label_sets(path)
    if len(label_sets) > 1:
        examples = ", ".join(map(str, list(label_sets)[:6]))
        raise FacekpError(f"{path} contains {len(label_sets)} sets of labels: give one, such as {examples}")
    return next(iter(label_sets.items()))


def find_label_sets(path: StrPath) -> dict[Path, list[Path]]:
    """Return the label files of each set at `path`, by the path that names the set."""
    path, formats = Path(path), [FORMATS[name] for name in FORMATS]
    if not path.exists():
        raise FacekpError(f"{path} does not exist: check the path")
    if not path.is_dir():
        for label_format in formats:
            if label_format.list_splits and _is_in_format(path, label_format):
                splits = label_format.list_splits(LabelSource(path, [path]))
                if len(splits) > 1:
                    return dict(map(find_single_label_set, splits))
        return {path: [path]}
    suffixes = frozenset(suffix for label_format in formats for suffix in label_format.suffixes)
    files = [file for file in find_files(path, suffixes) if not _AUXILIARY_STEM.fullmatch(file.stem)]
    # Schemes and training configs are YAML too.
    documents = [file for file in files if file.suffix.lower() not in (".yaml", ".yml")]
    for label_format in formats:
        if label_format.is_multi_file and (by_directory := _group_by_directory(documents, label_format)):
            # Reading a whole benchmark as one set would train on its test images.
            parts = (directory.relative_to(path).parts for directory in by_directory)
            if len({any(map(_HELD_OUT_DIRECTORY.fullmatch, names)) for names in parts}) > 1:
                return by_directory
            return {path: sorted(file for members in by_directory.values() for file in members)}
    if not documents:
        raise FacekpError(f"{path} contains no label files ({', '.join(sorted(suffixes))})")
    documents = [file for file in documents if not _is_unrelated_document(file)] or documents
    depth = min(len(file.parts) for file in documents)
    return {file: [file] for file in documents if len(file.parts) == depth}


def _group_by_directory(files: list[Path], label_format: LabelFormat) -> dict[Path, list[Path]]:
    """Samples decide for a whole directory, so that a damaged file is reported and not skipped."""
    candidates: dict[tuple[Path, str], list[Path]] = {}
    for file in files:
        if file.suffix.lower() in label_format.suffixes:
            candidates.setdefault((file.parent, file.suffix.lower()), []).append(file)
    by_directory: dict[Path, list[Path]] = {}
    for (directory, _), members in candidates.items():
        non_empty = [file for file in members if file.stat().st_size] or members
        sample = select_evenly_spaced_indices(len(non_empty), _RECOGNITION_SAMPLE_SIZE)
        if any(_is_in_format(non_empty[index], label_format) for index in sample):
            by_directory.setdefault(directory, []).extend(members)
    return by_directory


def _is_unrelated_document(file: Path) -> bool:
    """Whether `file` is a small JSON or XML file of no label format, such as metadata."""
    if file.suffix.lower() not in (".json", ".xml") or file.stat().st_size > _MAX_METADATA_BYTES:
        return False
    return not any(_is_in_format(file, FORMATS[name]) for name in FORMATS)


def _is_in_format(file: Path, label_format: LabelFormat) -> bool:
    return file.suffix.lower() in label_format.suffixes and label_format.recognize(LabelSource(file, [file]))


def _recognize_format(source: LabelSource) -> LabelFormat:
    formats, suffix = [FORMATS[name] for name in FORMATS], source.files[0].suffix.lower()
    for label_format in formats:
        if len(source.files) > 1:
            if label_format.is_multi_file and _group_by_directory(source.files, label_format):
                return label_format
        elif suffix in label_format.suffixes and label_format.recognize(source):
            return label_format
    if suffix in _REMEDIES or any(suffix in label_format.suffixes for label_format in formats):
        remedy = _REMEDIES.get(suffix, "see docs/formats.md")
        raise FacekpError(f"{source.path} is not in a supported label format: {remedy}")
    return FORMATS["csv"]
