"""A submission for Kaggle's Facial Keypoints competition."""

from pathlib import Path

import numpy as np

from ..files import StrPath, write_text
from ..utils.errors import FacekpError
from .annotations import Annotations
from .readers.table import read_table


def write_submission(
    path: StrPath, predicted_points: np.ndarray, test_annotations: Annotations, lookup_table: StrPath
) -> None:
    """Write a submission with one location for each row of the lookup table.

    Args:
        path: The CSV file to write.
        predicted_points: (N, K, 2) pixels, one face for each row of test.csv.
        test_annotations: test.csv as `read_annotations` returns it.
        lookup_table: The path of IdLookupTable.csv.
    """
    points = np.asarray(predicted_points, float)
    if points.shape != test_annotations.points.shape:
        raise FacekpError(
            f"the test set needs points of shape {test_annotations.points.shape}, not {points.shape}"
        )
    if not np.isfinite(points).all():
        raise FacekpError("predicted_points contain NaN or Inf: the model's training has diverged")
    # Kaggle rejects locations outside the image, which is each face's box.
    boxes = test_annotations.boxes[:, None]
    locations = np.fmin(np.fmax(points, boxes[..., :2]), boxes[..., 2:] + 1).reshape(len(points), -1)

    # The reader keeps test.csv's ImageId as the group. A table without one counts from 1.
    ids = test_annotations.groups
    if len(set(ids)) < len(ids) or not all(map(str.isdecimal, ids)):
        ids = [str(row + 1) for row in range(len(ids))]
    rows = {image_id: row for row, image_id in enumerate(ids)}
    features = [f"{name}_{axis}" for name in test_annotations.scheme.names for axis in "xy"]
    columns = {feature.lower(): column for column, feature in enumerate(features)}

    table = read_table(Path(lookup_table), ragged=True)  # most of Kaggle's rows lack the empty Location
    lookup_columns = table.require_columns("RowId", "ImageId", "FeatureName")
    lines = ["RowId,Location"]
    for row, (row_id, image_id, feature) in enumerate(
        zip(*map(table.get_texts, lookup_columns), strict=True)
    ):
        if not row_id.isdecimal():
            raise table.make_error(row, lookup_columns[0], f"'{row_id}' is not an integer")
        if image_id not in rows:
            raise table.make_error(
                row, lookup_columns[1], f"none of the {len(rows)} test images has the id {image_id}"
            )
        if feature.lower() not in columns:
            raise table.make_error(
                row, lookup_columns[2], f"scheme '{test_annotations.scheme.name}' has no '{feature}'"
            )
        lines.append(f"{row_id},{locations[rows[image_id], columns[feature.lower()]]:.4f}")
    write_text(path, "\n".join(lines) + "\n")
