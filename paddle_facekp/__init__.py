"""Facial keypoints on PaddlePaddle. Names load on first use, so that predicting never imports Paddle."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULE_BY_NAME = {
    "FacekpError": "utils.errors",
    "Faces": "structures.faces",
    "Scheme": "structures.schemes",
    "Predictor": "inference.predictor",
    "Anonymizer": "inference.anonymization",
    "EventDetector": "inference.events",
    "add_stickers": "viz.stickers",
    "load_sticker": "viz.stickers",
    "blur_faces": "viz.blur",
    "draw_faces": "viz.draw",
    "FacialKeypointsDataset": "data.dataset",
    "Resize": "data.transforms",
    "RandomCrop": "data.transforms",
    "CenterCrop": "data.transforms",
    "GrayNormalize": "data.transforms",
    "ToCHW": "data.transforms",
    "SimpleNet": "models.classic",
    "NME": "training.metrics",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
