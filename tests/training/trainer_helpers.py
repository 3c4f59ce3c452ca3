"""Short runs for the trainer's tests."""

import csv

import numpy as np

from paddle_facekp.models.card import WEIGHTS_FILE
from paddle_facekp.models.factory import read_weights
from paddle_facekp.training.config import load_config
from paddle_facekp.training.trainer import train

SHORT = ["device=cpu", "train.epochs=3", "train.min_steps=1", "train.batch_size=8", "data.check_labels=false"]
CALIBRATED = ["input.detector_scale=0.8", "input.detector_shift=0.1"]
# It has dropout, so that Paddle's random numbers affect the result too.
TINY = [
    *SHORT,
    *CALIBRATED,
    "input.size=32",
    "model={name: plain, convs: [[8, 3]], dense: [32], dense_dropout: [0.2]}",
]
TINY_SPATIAL = [*SHORT, *CALIBRATED, "input.size=32", "model={name: compact, depth: [0, 0, 0, 0]}"]


def run_training(labels, out, *overrides, base=TINY, recipe=None, resume=False):
    return train(
        load_config(recipe, [f"data.train={labels}", f"out={out}", *base, *overrides]), resume, progress=False
    )


def have_same_weights(first, second):
    first, second = (read_weights(directory / "last" / WEIGHTS_FILE) for directory in (first, second))
    return all(np.array_equal(first[name], second[name]) for name in first)


def read_metrics(directory):
    return list(csv.DictReader((directory / "metrics.csv").read_text().splitlines()))


def write_table(path, images, points, names):
    rows = [f"{image}," + ",".join(map(str, row.ravel())) for image, row in zip(images, points, strict=True)]
    path.write_text("\n".join(["image," + ",".join(f"{name}_x,{name}_y" for name in names), *rows]))
    return path
