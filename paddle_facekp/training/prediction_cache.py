"""Predictions on a run's unlabelled images. They take minutes, so the run directory stores them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..models.factory import read_weights, write_weights
from ..utils.parallel import map_in_order

Columns = dict[str, np.ndarray]  # each has one row for each face


class PredictionCache:
    """Reads stored predictions from `directory`, which is None for a new run."""

    def __init__(self, directory: Path | None, show_progress: bool = False) -> None:
        self._directory, self._show_progress = directory, show_progress
        self._unsaved: dict[str, Columns] = {}

    def predict_images(
        self, name: str, images: Sequence[Path], predict: Callable[[Path], Columns]
    ) -> tuple[list[Path], Columns]:
        """Return the image of each face and the concatenated results of `predict`, which include "rows".

        Stored results are used while the file names of `images` are the same.
        """
        file_name = f"{name}.safetensors"
        names = np.frombuffer(b"\0".join(os.fsencode(image.name) for image in images), np.uint8)
        is_stored = self._directory is not None and (self._directory / file_name).is_file()
        columns = read_weights(self._directory / file_name) if self._directory and is_stored else {}
        if not np.array_equal(columns.get("photos", []), names):
            results = list(
                tqdm(map_in_order(predict, images), name, len(images), False, disable=not self._show_progress)
            )
            columns = {key: np.concatenate([result[key] for result in results]) for key in results[0]}
            columns.update(photos=names, counts=np.array([len(result["rows"]) for result in results]))
            self._unsaved[file_name] = columns
        face_images = [
            image for image, count in zip(images, columns["counts"], strict=True) for _ in range(count)
        ]
        return face_images, {
            key: values for key, values in columns.items() if key not in ("photos", "counts")
        }

    def write_files(self, directory: Path) -> None:
        """Store new predictions. A separate step, so that a run that fails to start writes nothing."""
        for file_name, columns in self._unsaved.items():
            write_weights(directory / file_name, columns)
