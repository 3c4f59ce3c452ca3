"""The label check on correct sets, and on the same sets with faults injected.

FACEKP_DATA=DIRECTORY python benchmarks/label_check.py [--model fast] [--calibrate]

--calibrate also prints the errors that the thresholds in training/evaluation/label_check.py separate.
"""

import argparse
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from paddle_facekp import Faces, Predictor
from paddle_facekp.data.annotations import Annotations
from paddle_facekp.data.image_geometry import read_row_geometry
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.structures.schemes import make_numbered_scheme
from paddle_facekp.training.evaluation.label_check import find_label_mismatch, sample_faces

SETS = (
    "300w/afw",
    "300w/helen/trainset",
    "300w/lfpw/trainset",
    "aflw/train.json",
    "wflw/train.json",
    "youtube_faces/training_frames_keypoints.csv",
    "drivface",
)


def inject_faults(labels: Annotations) -> dict[str, np.ndarray]:
    """Return faulty points by the name of the repair that undoes the fault."""
    points, sizes = labels.points, read_row_geometry(labels)[0][:, None]
    return {
        "percent": points / sizes * 100,
        "scale": points * 2,
        "size": points / sizes * 320,
        "swap-xy": points[..., ::-1],
        "xxyy": points.transpose(0, 2, 1).reshape(points.shape),
        "shift-rows": np.roll(points, 1, axis=0),
        "flip-y": points * (1, -1) + (sizes - 1) * (0, 1),
        "rotate-90": (points * (-1, 1) + (sizes - 1) * (1, 0))[..., ::-1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--calibrate", action="store_true")
    arguments = parser.parse_args()
    predictor, cache = Predictor(arguments.model, device="cpu"), {}

    def predict(image: np.ndarray) -> Faces:
        if (key := hash(image.tobytes())) not in cache:
            cache[key] = predictor(image)
        return cache[key]

    print("| set | CPU time, s | false alarms of 2 | faults found of 16 | cause named | not named |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name in SETS:
        labels = read_annotations(Path(os.environ["FACEKP_DATA"], name))
        numbered = replace(labels, scheme=make_numbered_scheme(len(labels.scheme)))
        start = time.process_time()
        alarms = [find_label_mismatch(labels, name, predict)]
        seconds = time.process_time() - start
        alarms.append(find_label_mismatch(numbered, name, predict))
        found_count, unnamed = 0, []
        for repair, points in inject_faults(labels).items():
            for variant in (labels, numbered):
                finding = find_label_mismatch(replace(variant, points=points), name, predict)
                found_count += finding is not None
                if finding is None or f"--repair {repair}" not in finding.summary:
                    unnamed.append(repair)
        counts = f"{sum(map(bool, alarms))} | {found_count} | {16 - len(unnamed)}"
        print(f"| {name} | {seconds:.2f} | {counts} | {', '.join(dict.fromkeys(unnamed))} |")
        if arguments.calibrate and (sample := sample_faces(labels, predict)):
            errors = sample.measure_errors(sample.labels.points, by_name=True)
            median, maximum = np.nanmedian(errors), np.nanmax(errors)
            print(f"  {len(errors)} faces detected; error: median {median:.3f}, maximum {maximum:.3f}")


if __name__ == "__main__":
    main()
