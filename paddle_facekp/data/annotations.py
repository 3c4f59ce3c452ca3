"""The annotation type that every reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..images import read_image
from ..structures.boxes import compute_tight_boxes
from ..structures.named_points import convert_points
from ..structures.schemes import Scheme

ImageSource = Path | np.ndarray  # an array only where the label file embeds the pixels


@dataclass(frozen=True, eq=False)
class Annotations:
    """Labelled faces, one row per face. Several rows may share an image."""

    images: list[ImageSource]
    points: np.ndarray  # (N, K, 2) 0-based pixels, NaN where a point is missing; K is 0 for boxes alone
    scheme: Scheme
    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2 as the file gives them, NaN where it gives none
    groups: list[str]  # the person or video, else the image: a split keeps a group on one side
    covered: np.ndarray  # (N, K) labelled, but marked as occluded
    ignored: np.ndarray  # (N,) marked as neither a face to detect nor background
    background_images: list[Path] = field(default_factory=list)
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # (N,) masks, such as WFLW's "blur"
    notes: tuple[str, ...] = ()  # what the reader inferred or converted, for the user

    def __len__(self) -> int:
        return len(self.images)

    def select(self, rows: Sequence[int] | np.ndarray) -> "Annotations":
        """Return the faces at the indices `rows`, without background images."""
        rows = np.asarray(rows, dtype=int)
        return Annotations(
            [self.images[row] for row in rows],
            self.points[rows],
            self.scheme,
            self.boxes[rows],
            [self.groups[row] for row in rows],
            self.covered[rows],
            self.ignored[rows],
            attributes={name: mask[rows] for name, mask in self.attributes.items()},
        )

    def convert_scheme(self, scheme: Scheme) -> "Annotations":
        """Return the faces in `scheme`. Raises FacekpError if they lack any of its points."""
        points = convert_points(self.points, self.scheme, scheme)
        covered = convert_points(self.covered, self.scheme, scheme) > 0
        return replace(self, points=points, scheme=scheme, covered=covered & ~np.isnan(points[..., 0]))

    def load_image(self, row: int) -> np.ndarray:
        """Decode the image of `row` as RGB."""
        return read_image(self.images[row])

    def describe_row(self, row: int) -> str:
        """Return the 1-based face number of `row` with its image's name, for messages."""
        image = self.images[row]
        return f"face {row + 1}" + (f" ({image.name})" if isinstance(image, Path) else "")

    def group_rows_by_image(self) -> list[list[int]]:
        """Return one list of row indices for each image."""
        rows: dict[object, list[int]] = {}
        for row, image in enumerate(self.images):
            rows.setdefault(image if isinstance(image, Path) else id(image), []).append(row)
        return list(rows.values())

    def get_face_boxes(self) -> np.ndarray:
        """Return the tight box of each face's points, or the file's box where they span no area."""
        tight_boxes = compute_tight_boxes(self.points)
        spans_area = (tight_boxes[:, 2:] > tight_boxes[:, :2]).all(axis=1, keepdims=True)
        return np.where(spans_area, tight_boxes, self.boxes)


def concatenate(parts: Sequence[Annotations]) -> Annotations:
    """Join `parts`, which share a point scheme. Only the attributes of all parts are kept."""
    return Annotations(
        [image for part in parts for image in part.images],
        np.concatenate([part.points for part in parts]),
        parts[0].scheme,
        np.concatenate([part.boxes for part in parts]),
        [group for part in parts for group in part.groups],
        np.concatenate([part.covered for part in parts]),
        np.concatenate([part.ignored for part in parts]),
        [image for part in parts for image in part.background_images],
        {
            name: np.concatenate([part.attributes[name] for part in parts])
            for name in parts[0].attributes
            if all(name in part.attributes for part in parts)
        },
        tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )
