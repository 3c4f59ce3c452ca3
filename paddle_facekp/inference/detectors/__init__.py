"""Face detectors."""

from pathlib import Path

from ...files import StrPath
from ...models.card import find_model, read_card
from ...utils.errors import FacekpError
from ..runtimes import load_runtime
from .base import Detector
from .opencv import HaarDetector, YunetDetector, download_yunet
from .pyramid import PyramidDetector

__all__ = [
    "DETECTOR_NAMES",
    "MIN_FACE",
    "MIN_SCORE",
    "Detector",
    "PyramidDetector",
    "YunetDetector",
    "open_detector",
]

DETECTOR_NAMES = ("bundled", "haar", "yunet")  # besides those of `find_bundled_models`
MIN_FACE = 24
MIN_SCORE = 0.5
_MIN_FACE_LIMIT = 6


def open_detector(
    name: StrPath = "bundled",
    min_face: float = MIN_FACE,
    device: str = "auto",
    threads: int = 1,
    min_score: float = MIN_SCORE,
    exhaustive: bool = False,
) -> Detector:
    """Load a detector.

    Args:
        name: "bundled", "mesh_detector", "haar", "yunet", YuNet's .onnx file, or a model directory.
        min_face: the side of the smallest face to find, in pixels.
        device: "auto", "cpu" or "gpu".
        threads: CPU threads for one run of the network.
        min_score: the score threshold of a bundled or trained detector; YuNet's is scaled to match.
        exhaustive: search the whole image at full resolution instead of coarse to fine.

    Returns:
        The detector. Threads may share it.
    """
    if not min_face >= _MIN_FACE_LIMIT:
        raise FacekpError(f"min_face must be at least {_MIN_FACE_LIMIT} pixels, got {min_face}")
    if name == "haar":
        return HaarDetector(min_face)
    if name == "yunet" or Path(name).is_file():
        path = download_yunet() if name == "yunet" else Path(name)
        return YunetDetector(path, min_face, min(0.8, 1.6 * min_score))
    try:
        directory = find_model("detector" if name == "bundled" else name)
    except FacekpError:
        raise FacekpError(
            f"no detector '{name}': give bundled, haar, yunet, YuNet's file or a detector's directory"
        ) from None
    if (card := read_card(directory)).task != "detector":
        raise FacekpError(f"{directory} holds a keypoint model, not a detector")
    runtime = load_runtime(directory, device, threads, card=card)
    return PyramidDetector(runtime, card, min_face, min_score, exhaustive)
