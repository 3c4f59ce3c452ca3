"""The detectors that OpenCV runs: its Haar cascade and YuNet."""

import hashlib
import threading
from pathlib import Path

import cv2
import numpy as np

from ...structures.detection_codec import Detections, concatenate_detections
from ...utils.errors import FacekpError
from .base import Detector, merge_detections, resize_image, transform_detections

_WINDOW_SIZE = 24  # the smallest face that either finds reliably
_YUNET_MAX_FACE = 600
_YUNET_REPOSITORY, _YUNET_FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
_YUNET_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"


class HaarDetector(Detector):
    """OpenCV's frontal face cascade."""

    def __init__(self, min_face: float) -> None:
        path = Path(cv2.data.haarcascades, "haarcascade_frontalface_default.xml")
        self._cascade, self._min_face, self._lock = (
            cv2.CascadeClassifier(str(path)),
            min_face,
            threading.Lock(),
        )

    def detect(self, image: np.ndarray, quick: bool = False) -> Detections:
        resized, matrix = resize_image(image, min(1, _WINDOW_SIZE / self._min_face) / (1 + quick))
        grey = cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY)
        with self._lock:
            rectangles, vote_counts = self._cascade.detectMultiScale2(grey, 1.1, 5)
        scores = 1 - 2 / np.reshape(vote_counts, -1)
        return merge_detections(_convert_rectangles(np.reshape(rectangles, (-1, 4)), scores, matrix), 0)


class YunetDetector(Detector):
    def __init__(self, path: Path, min_face: float, min_score: float = 0.8) -> None:
        try:
            # From bytes, since OpenCV cannot open every path on Windows.
            self._network = cv2.FaceDetectorYN.create(
                "onnx", np.fromfile(path, np.uint8), np.empty(0, np.uint8), (64, 64), min_score
            )
            self._network.detect(np.zeros((64, 64, 3), np.uint8))
        except cv2.error as error:
            raise FacekpError(f"{path}: not a YuNet model; give {_YUNET_FILE}") from error
        self._min_face, self._lock = min_face, threading.Lock()

    def detect(self, image: np.ndarray, quick: bool = False) -> Detections:
        scale, parts = min(1, _WINDOW_SIZE / self._min_face) / (1 + quick), []
        while True:
            resized, matrix = resize_image(image, scale)
            with self._lock:
                self._network.setInputSize(resized.shape[1::-1])
                _, rows = self._network.detect(cv2.cvtColor(resized, cv2.COLOR_RGB2BGR))
            if rows is not None:
                parts.append(_convert_rectangles(rows[:, :4], rows[:, -1], matrix))
            if min(resized.shape[:2]) <= _YUNET_MAX_FACE:
                return merge_detections(concatenate_detections(parts), 0)
            scale /= 4


def download_yunet() -> Path:
    """Return the path of YuNet's verified weights in the Hugging Face cache."""
    from huggingface_hub import hf_hub_download

    try:
        path = Path(hf_hub_download(_YUNET_REPOSITORY, _YUNET_FILE))
    except Exception as error:  # the exception types differ between releases of huggingface_hub
        raise FacekpError(
            f"cannot download {_YUNET_FILE} from huggingface.co/{_YUNET_REPOSITORY}: "
            "download it manually and give its path"
        ) from error
    if hashlib.sha256(path.read_bytes()).hexdigest() != _YUNET_SHA256:
        raise FacekpError(f"{path}: SHA-256 is not {_YUNET_SHA256}; delete the file and retry")
    return path


def _convert_rectangles(rectangles: np.ndarray, scores: np.ndarray, matrix: np.ndarray) -> Detections:
    boxes = np.hstack([rectangles[:, :2], rectangles[:, :2] + rectangles[:, 2:]]) - 0.5
    return transform_detections(Detections(boxes, scores, np.zeros(len(scores))), matrix)
