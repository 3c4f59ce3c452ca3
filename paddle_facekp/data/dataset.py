"""Labelled faces as a `paddle.io.Dataset`."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from itertools import accumulate
from random import Random
from typing import Any

import numpy as np

from ..backend import paddle
from ..files import StrPath
from ..structures.blendshapes import BLENDSHAPE_MIRROR
from .annotations import Annotations
from .readers import read_annotations
from .samples import FaceLoader, NegativeLoader, find_outside_points
from .transforms import Compose, Sample
from .transforms.pipeline import (
    Augmentation,
    build_augmentation_transforms,
    build_crop_transforms,
    build_input_transforms,
)

_INVISIBLE_POINT_WEIGHT = 0.5


class FacialKeypointsDataset(paddle.io.Dataset):
    """Yields float32 `(image, flat points)`; a missing point is NaN.

    Args:
        csv_file: a label file of any supported format, or annotations that are already read.
        root_dir: the image directory, if the label file does not determine it.
        transform: takes and returns an (RGB image, flat points) pair.
    """

    def __init__(
        self,
        csv_file: StrPath | Annotations,
        root_dir: StrPath | None = None,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__()
        self.annotations = (
            csv_file if isinstance(csv_file, Annotations) else read_annotations(csv_file, images=root_dir)
        )
        self.transform = transform

    def __len__(self) -> int:
        return len(self.annotations)

    def __getitem__(self, index: int) -> Any:
        sample = self._load_sample(index)
        return self._convert_sample(sample if self.transform is None else self.transform(sample))

    def _load_sample(self, index: int) -> Any:
        # Copies, so that an in-place transform cannot change the next epoch.
        return self.annotations.load_image(index).copy(), self.annotations.points[index].flatten()

    def _convert_sample(self, sample: Any) -> Any:
        image, points = sample
        return np.asarray(image, np.float32), np.asarray(points, np.float32).ravel()


class KeypointTargetDataset(FacialKeypointsDataset):
    """The trainer's dataset: it caches pixels and yields a dict with all targets of a face.

    Args:
        loader: the faces, with their preprocessing and framing.
        augmentation: the random transforms. Without it each crop is the one that prediction makes.
        negatives: replaces a fraction of the samples, to train the face score.
    """

    def __init__(
        self,
        loader: FaceLoader,
        augmentation: Augmentation | None = None,
        negatives: NegativeLoader | None = None,
    ) -> None:
        preprocessing, mirror = loader.preprocessing, loader.annotations.scheme.mirror
        transforms = build_crop_transforms(preprocessing, loader.framing, augmentation)
        if augmentation:
            transforms += build_augmentation_transforms(
                augmentation, preprocessing.size, mirror, loader.load_texture, BLENDSHAPE_MIRROR
            )
        super().__init__(
            loader.annotations, transform=Compose(transforms + build_input_transforms(preprocessing))
        )
        self.loader, self.rng = loader, Random(0)
        self._negatives, self._is_augmented = negatives, augmentation is not None

    def preload(self, index: int) -> bool:
        """Decode one face into the cache. Returns False once the cache is full."""
        self.loader.load_patch(index)
        return not self.loader.cache.is_full

    def _load_sample(self, index: int) -> Sample:
        if self._negatives and self.rng.random() < self._negatives.probability:
            return self._negatives.load_sample(index, self.rng)
        return self.loader.load_sample(index, self.rng, upright=self._is_augmented)

    def _convert_sample(self, sample: Sample) -> dict[str, Any]:
        preprocessing = self.loader.preprocessing
        pixels = sample.points * preprocessing.label_std + preprocessing.label_mean
        sample.mark_invisible(find_outside_points(pixels, preprocessing.size, preprocessing.size))
        names = "image", "matrix", "points", "is_face", "visibility", "depth", "blendshapes"
        fields = {name: value for name in names if (value := getattr(sample, name)) is not None}
        if sample.confidence is not None:
            fields["point_weights"] = sample.confidence * np.where(
                sample.visibility == 0, _INVISIBLE_POINT_WEIGHT, 1
            )
        return fields


class MultiSchemeDataset(paddle.io.Dataset):
    """Concatenates one dataset per head. Targets get its name as a prefix, as in "68/points"."""

    def __init__(self, datasets: Mapping[str, KeypointTargetDataset]) -> None:
        super().__init__()
        self._datasets, self.rng = list(datasets.items()), Random(0)
        self.offsets = [0, *accumulate(map(len, datasets.values()))]
        preprocessing = self._datasets[0][1].loader.preprocessing
        self.shapes: dict[str, tuple[int, ...]] = {
            "image": (preprocessing.channels, preprocessing.size, preprocessing.size)
        }
        for head, dataset in self._datasets:
            dataset.rng = self.rng
            shapes = {name: values.shape[1:] for name, values in dataset.loader.targets.items()}
            shapes.update(
                points=dataset.annotations.points.shape[1:],
                point_weights=shapes.pop("confidence"),
                is_face=(),
            )
            self.shapes.update({f"{head}/{name}": shape for name, shape in shapes.items()})

    def __len__(self) -> int:
        return self.offsets[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        head, dataset, index = self._resolve_index(index)
        return {
            name if name == "image" else f"{head}/{name}": value for name, value in dataset[index].items()
        }

    def preload(self, index: int) -> bool:
        """Decode one face into the cache. Returns False once the cache is full."""
        _, dataset, index = self._resolve_index(index)
        return dataset.preload(index)

    def _resolve_index(self, index: int) -> tuple[str, KeypointTargetDataset, int]:
        position = bisect_right(self.offsets, index) - 1
        return *self._datasets[position], index - self.offsets[position]
