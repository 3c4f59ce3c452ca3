"""Synthetic occluders, which also supply visibility targets."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

from .base import Sample, Transform, sample_log_uniform


@dataclass
class RandomOcclusion(Transform):
    """With `probability`, paint an occluder over the face and mark the points under it invisible."""

    probability: float
    load_texture: Callable[[Random], np.ndarray]  # returns a random image to fill the occluder from
    face: tuple[float, float, float]  # the face's centre x, centre y and side in the image

    def apply(self, sample: Sample) -> None:
        rng, (x, y, side) = sample.rng, self.face
        if rng.random() >= self.probability:
            return
        height, width = sample.image.shape[:2]
        if (draw := rng.random()) < 0.12:  # the border of the source image
            angle = rng.randrange(4) * math.pi / 2 + rng.gauss(0, 0.1)
            distance = side * rng.uniform(1.25, 1.55)
            centre = x + distance * math.cos(angle), y + distance * math.sin(angle)
            box, fill = (centre, (2 * side, 4 * side), math.degrees(angle)), np.zeros_like(sample.image)
        else:
            if draw < 0.22:  # a face mask
                centre, degrees = (x, y + 0.24 * side), rng.gauss(0, 8)
                axes = side * rng.uniform(0.7, 1), side * rng.uniform(0.4, 0.6)
            else:  # a hand, hair or a microphone
                centre = x + side * rng.uniform(-0.5, 0.5), y + side * rng.uniform(-0.5, 0.5)
                axes, degrees = (
                    (side * rng.uniform(0.08, 0.45), side * rng.uniform(0.25, 0.9)),
                    rng.uniform(0, 180),
                )
            box, fill = (centre, axes, degrees), cv2.resize(self._crop_texture(rng), (width, height))
        mask = np.zeros((height, width), np.uint8)
        if draw >= 0.12 and rng.random() < 0.6:
            cv2.ellipse(mask, box, 1, -1)
        else:
            cv2.fillConvexPoly(mask, cv2.boxPoints(box).astype(np.int32), 1)
        sample.image = cv2.copyTo(fill, mask, sample.image.copy())
        columns, rows = np.fmin(np.fmax(sample.points + 0.5, 0), (width - 1, height - 1)).astype(int).T
        sample.mark_invisible((mask[rows, columns] > 0) & ~np.isnan(sample.points[:, 0]))

    def _crop_texture(self, rng: Random) -> np.ndarray:
        # A small, vertically flipped crop is unlikely to contain the features of another face.
        texture = self.load_texture(rng)
        side = max(2, int(min(texture.shape[:2]) * sample_log_uniform(0.02, 0.4, rng)))
        top, left = (rng.randint(0, max(0, length - side)) for length in texture.shape[:2])
        return cv2.flip(texture[top : top + side, left : left + side], 0)
