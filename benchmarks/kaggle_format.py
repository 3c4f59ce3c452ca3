"""The kaggle recipe through to a submission, on 300-W faces written in Kaggle's format.

    python benchmarks/kaggle_format.py --data DATA [key=value ...]

The figure says that the recipe works. It is not a score on Kaggle's own images.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import create_parser, print_table

from paddle_facekp.data.readers import read_annotations
from paddle_facekp.structures.affine import get_affine_matrix, transform_points, warp_image
from paddle_facekp.structures.boxes import convert_boxes_to_rois
from paddle_facekp.structures.named_points import convert_points
from paddle_facekp.structures.schemes import get_scheme
from paddle_facekp.training.config import load_config
from paddle_facekp.training.trainer import train

SCHEME = get_scheme(15)
FEATURES = [f"{name}_{axis}" for name in SCHEME.names for axis in "xy"]
ALWAYS_LABELLED = ("left_eye_center", "right_eye_center", "nose_tip", "mouth_center_bottom_lip")


def convert_to_kaggle_table(directory: Path) -> pd.DataFrame:
    faces, generator, rows = read_annotations(directory), np.random.default_rng(0), []
    points = convert_points(faces.points, faces.scheme, SCHEME)
    for row, (x, y, side, _) in enumerate(convert_boxes_to_rois(faces.get_face_boxes())):
        # Loosely framed, so that the crop does not reveal the labels.
        x, y, side = np.array([x, y - 0.1 * side, 1.15 * side]) + generator.normal(0, 0.04 * side, 3)
        crop = get_affine_matrix(x, y, side, 96)
        grey = cv2.cvtColor(warp_image(faces.load_image(row), crop, 96), cv2.COLOR_RGB2GRAY)
        rows.append([*transform_points(points[row], crop).ravel(), " ".join(map(str, grey.ravel()))])
    return pd.DataFrame(rows, columns=[*FEATURES, "Image"])


def main(data: Path, settings: list[str], root: Path) -> None:
    (directory := root / "kaggle").mkdir()
    training, test = (
        convert_to_kaggle_table(data / "300w/helen/trainset"),
        convert_to_kaggle_table(data / "300w/helen/testset"),
    )
    # As on Kaggle, many rows have only four of the points.
    training.loc[::2, [name for name in FEATURES if name[:-2] not in ALWAYS_LABELLED]] = np.nan
    training.to_csv(directory / "training.csv", index=False)
    test.index = pd.RangeIndex(1, len(test) + 1, name="ImageId")
    test["Image"].to_csv(directory / "test.csv")
    targets = test[FEATURES].rename_axis(columns="FeatureName").stack().reset_index(name="Location")
    targets.index = pd.RangeIndex(1, len(targets) + 1, name="RowId")
    targets.assign(Location=None).to_csv(directory / "IdLookupTable.csv")

    train(load_config("kaggle", [f"data.root={root}", f"out={root / 'run'}", *settings]))
    submitted = pd.read_csv(root / "run" / "submission.csv", index_col="RowId")["Location"]
    assert submitted.index.equals(targets.index) and submitted.between(0, 96).all()
    predictions = {
        "submission": submitted,
        "mean shape": targets["FeatureName"].map(training[FEATURES].mean()),
    }
    errors = (
        (name, np.sqrt(((prediction - targets["Location"]) ** 2).mean()))
        for name, prediction in predictions.items()
    )
    print(f"{len(training)} training rows, {len(test)} test images")
    print_table([("prediction", "RMSE in pixels"), *((name, f"{error:.2f}") for name, error in errors)])


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("settings", nargs="*", help="changes to the recipe")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.data, options.settings, Path(scratch))
