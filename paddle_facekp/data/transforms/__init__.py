"""Callable transforms on one sample. None of them needs Paddle."""

from .base import Compose, Sample, Transform
from .basic import CenterCrop, GrayNormalize, Normalize, RandomCrop, Resize, ToCHW

__all__ = [
    "CenterCrop",
    "Compose",
    "GrayNormalize",
    "Normalize",
    "RandomCrop",
    "Resize",
    "Sample",
    "ToCHW",
    "Transform",
]
