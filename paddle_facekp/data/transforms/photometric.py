"""Random changes of colour, lighting and image quality. Images are RGB uint8."""

from dataclasses import dataclass
from functools import lru_cache
from random import Random

import cv2
import numpy as np

from .base import Sample, Transform, sample_log_uniform

_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[:, None]
_NOISE_MARGIN = 64  # pixels; one noise image is reused at random offsets


@dataclass
class RandomColor(Transform):
    """With `probability`, change gain, gamma and tint; at times also to grey, BGR or uneven lighting."""

    probability: float

    def apply(self, sample: Sample) -> None:
        image, rng = sample.image, sample.rng
        if rng.random() >= self.probability:
            return
        if (draw := rng.random()) < 0.15:
            image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        elif draw < 0.22:
            image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        if rng.random() < 0.25:
            lighting = np.array([rng.randint(50, 190) for _ in range(9)], np.uint8).reshape(3, 3, 1)
            image = cv2.multiply(image, cv2.resize(lighting.repeat(3, 2), image.shape[1::-1]), scale=1 / 128)
        gain = sample_log_uniform(0.2, 0.7, rng) if rng.random() < 0.12 else rng.uniform(0.7, 1.25)
        tint = np.array([255 * gain * (1 + rng.gauss(0, 0.06)) for _ in range(3)], np.float32)
        table = _LEVELS ** sample_log_uniform(0.65, 1.5, rng) * tint + rng.uniform(-15, 30) * gain
        sample.image = cv2.LUT(image, table.clip(0, 255).astype(np.uint8)[None])


@dataclass
class RandomDegradation(Transform):
    """With `probability`, downsample, compress, blur or add noise. `max_radius` is in pixels."""

    probability: float
    max_radius: float

    def apply(self, sample: Sample) -> None:
        if sample.rng.random() < self.probability:
            sample.image = _degrade_image(sample.image, max(1.3, self.max_radius), sample.rng)


def _degrade_image(image: np.ndarray, max_radius: float, rng: Random) -> np.ndarray:
    height, width = image.shape[:2]
    draw, radius = rng.random(), sample_log_uniform(1.2, max_radius, rng)
    if draw < 0.5:
        small = cv2.resize(cv2.GaussianBlur(image, (3, 3), 0), None, fx=1 / radius, fy=1 / radius)
        if draw < 0.2:
            quality = [cv2.IMWRITE_JPEG_QUALITY, rng.randint(25, 85)]
            small = cv2.imdecode(cv2.imencode(".jpg", small, quality)[1], cv2.IMREAD_COLOR)
        return cv2.resize(small, (width, height))
    if draw < 0.75:  # defocus blur or, where the kernel's sides differ, motion blur
        return cv2.blur(image, [2 * round(rng.random() * radius) + 1 for _ in range(2)])
    top, left = rng.randrange(_NOISE_MARGIN), rng.randrange(_NOISE_MARGIN)
    noise = _make_noise(height + _NOISE_MARGIN, width + _NOISE_MARGIN)[
        top : top + height, left : left + width
    ]
    amount = rng.uniform(0.05, 0.4)
    return cv2.addWeighted(image, 1, noise, amount, -128 * amount)


@lru_cache(4)
def _make_noise(height: int, width: int) -> np.ndarray:
    return np.random.default_rng(0).normal(128, 32, (height, width, 3)).clip(0, 255).astype(np.uint8)
