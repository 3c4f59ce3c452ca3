"""Detection rate and flip consistency by age, sex and race group on FairFace's `val` split.

python benchmarks/demographics.py IMAGE_DIRECTORY fairface_label_val.csv [--model fast] [--step 2]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import compute_mirror_difference
from common import print_table

from paddle_facekp import Predictor
from paddle_facekp.images import read_image
from paddle_facekp.structures.boxes import compute_box_iou
from paddle_facekp.utils.parallel import map_in_order

_SUBJECT_BOX = np.array([[32, 44, 192, 204]])  # FairFace's crops are aligned


def measure_image(predictor: Predictor, path: Path) -> tuple[bool, float]:
    faces = predictor(image := read_image(path))
    faces = faces[compute_box_iou(faces.boxes, _SUBJECT_BOX)[:, 0] >= 0.3]
    return len(faces) > 0, compute_mirror_difference(predictor, image, faces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--model", action="append")
    parser.add_argument("--step", type=int, default=1, help="use every STEP-th face")
    options = parser.parse_args()
    labels = pd.read_csv(options.labels)
    labels["path"] = [options.images / Path(file).name for file in labels["file"]]
    labels, columns = labels[labels["path"].map(Path.exists)][:: options.step].copy(), []
    for model in options.model or ["fast", "mesh"]:
        predictor = Predictor(model, scheme=68)
        columns += [f"{model}: found, %", f"{model}: mirror difference, %"]
        results = map_in_order(
            lambda path, predictor=predictor: measure_image(predictor, path), labels["path"]
        )
        labels[columns[-2:]] = 100 * np.array(list(results), float)
    groups = [("all", labels), *(group for key in ("gender", "race", "age") for group in labels.groupby(key))]
    rows = ([name, len(rows), *(f"{rows[column].mean():.2f}" for column in columns)] for name, rows in groups)
    print_table([["group", "faces", *columns], *rows])


if __name__ == "__main__":
    main()
