"""Writing labels in any registered format, with a list of what that format cannot store."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...files import StrPath, atomic_path, unused_path
from ...images import write_image
from ...structures.schemes import find_builtin_scheme
from ...utils.errors import FacekpError, make_unknown_name_error
from ..annotations import Annotations
from ..check import require_images
from ..formats import FORMATS, LabelFormat
from ..image_geometry import read_row_geometry
from ..readers.groups import infer_groups
from ..readers.scheme_matching import CONVENTIONAL_SCHEMES


def _has_custom_scheme(annotations: Annotations) -> bool:
    scheme = annotations.scheme
    return scheme != find_builtin_scheme(scheme) and bool(scheme.mirror or scheme.normalizer)


def _has_point_names(annotations: Annotations) -> bool:
    scheme = annotations.scheme
    return not scheme.is_numbered and not (
        find_builtin_scheme(scheme) and len(scheme) in CONVENTIONAL_SCHEMES
    )


def _has_explicit_groups(annotations: Annotations) -> bool:
    """Whether the groups that a reader infers from the paths would split one of the present groups."""
    images = list(map(str, annotations.images))
    inferred = infer_groups(images) if len(annotations.scheme) else images
    return len(set(zip(annotations.groups, inferred, strict=True))) > len(set(annotations.groups))


def _has_outside_points(annotations: Annotations) -> bool:
    sizes, _ = read_row_geometry(annotations)
    return bool(((annotations.points < 0) | (annotations.points > sizes[:, None])).any())


# The keys of `LabelFormat.unsupported`: each feature's description, and whether a set has it.
FEATURES: dict[str, tuple[str, Callable[[Annotations], object]]] = {
    "scheme": ("mirror pairs and normalizer (give the scheme again when reading)", _has_custom_scheme),
    "names": ("the names of the points (give the scheme again when reading)", _has_point_names),
    "groups": ("which images show one person or video", _has_explicit_groups),
    "covered": ("which points are covered", lambda faces: faces.covered.any()),
    "boxes": ("the faces' boxes", lambda faces: np.isfinite(faces.boxes).any()),
    "ignored": ("which faces are to be ignored", lambda faces: faces.ignored.any()),
    "background": ("images without a face", lambda faces: faces.background_images),
    "attributes": ("the faces' attributes", lambda faces: faces.attributes),
    "outside": ("points outside the image (they become missing points)", _has_outside_points),
    "fractions": (
        "fractions of a pixel (coordinates are rounded)",
        lambda faces: (faces.points % 1 > 0).any() or (faces.boxes % 1 > 0).any(),
    ),
}


def get_writable_formats() -> dict[str, LabelFormat]:
    """Return the registered formats that have a writer, by name."""
    return {name: FORMATS[name] for name in FORMATS if FORMATS[name].write}


def write_annotations(annotations: Annotations, target: StrPath, format: str | None = None) -> list[str]:
    """Write labels to a new file or directory.

    Args:
        annotations: the faces.
        target: a path that does not exist. A directory gets copies of the images.
        format: the format's name. By default the suffix decides: .csv, .json (COCO), .xml (dlib) or
            none (a directory of .pts files).

    Returns:
        A description of each feature of `annotations` that the format cannot store.
    """
    target, formats = Path(os.path.abspath(target)), get_writable_formats()
    suffix = target.suffix.lower()
    format = format or next((name for name in formats if formats[name].output_suffix == suffix), None)
    if format is None:
        raise FacekpError(f"{target}: end the name in .csv, .json or .xml, or give the format")
    if format not in formats:
        raise make_unknown_name_error("format", format, formats)
    label_format = formats[format]
    if label_format.output_suffix not in ("", suffix):
        raise FacekpError(f"{target}: the name of a {format} file must end in {label_format.output_suffix}")
    require_unused_path(target)
    if format != "csv":  # the others contain the images or their sizes
        require_images(annotations)
    annotations = _extract_embedded_images(annotations, target)
    assert label_format.write is not None
    with atomic_path(target) as temporary:
        label_format.write(annotations, temporary)
    features = (FEATURES[key] for key in label_format.unsupported)
    return [description for description, is_present in features if is_present(annotations)]


def require_unused_path(target: Path) -> None:
    """Raise FacekpError if `target` exists."""
    if os.path.lexists(target):
        raise FacekpError(f"{target} exists already and is never replaced: give a new name")


def _extract_embedded_images(annotations: Annotations, target: Path) -> Annotations:
    """Write the images that a Kaggle table embeds as PNG files beside `target`."""
    if all(isinstance(image, Path) for image in annotations.images):
        return annotations
    directory, images = unused_path(target.with_name(f"{target.stem}_images")), list(annotations.images)
    with atomic_path(directory) as temporary:
        for rows in annotations.group_rows_by_image():
            name = f"{rows[0] + 1:06}.png"
            write_image(temporary / name, annotations.load_image(rows[0]))
            for row in rows:
                images[row] = directory / name
    return replace(annotations, images=images)
