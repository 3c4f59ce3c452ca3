"""This package and its peers behind the same few calls, with their default settings unless noted."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from paddle_facekp import Predictor

CORNERS = [36, 39, 42, 45, 48, 54]  # of eyes and mouth: the points that all the tools share
OUTER_EYE_CORNERS = (0, 3)  # among CORNERS
DLIB_MODEL = os.environ.get("DLIB_MODEL", "/usr/share/dlib/shape_predictor_68_face_landmarks.dat")
MESH_CORNERS = [33, 133, 362, 263, 61, 291]

Finder = Callable[[np.ndarray], np.ndarray]  # a photo to (N, 6, 2) corners, or to (N, 4) boxes
Tracker = Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]]  # frames to corners


def create_facekp_finder(predictor: Predictor) -> Finder:
    return lambda rgb: predictor(rgb).points[:, CORNERS]


def create_facekp_tracker(predictor: Predictor, smooth: bool = True) -> Tracker:
    return lambda frames: (faces.points[:, CORNERS] for faces in predictor.track(frames, smooth=smooth))


def create_mediapipe_finder(video: bool = False) -> Finder:
    import mediapipe

    mesh = mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=not video)

    def find(rgb: np.ndarray) -> np.ndarray:
        faces = mesh.process(rgb).multi_face_landmarks or []
        normalized = [(face.landmark[i].x, face.landmark[i].y) for face in faces for i in MESH_CORNERS]
        return np.reshape(normalized, (-1, 6, 2)) * rgb.shape[1::-1] - 0.5

    return find


def create_mediapipe_tracker() -> Tracker:
    def track(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        # Not a generator: the graph is built and warmed here, before any clock starts.
        find = create_mediapipe_finder(video=True)
        find(np.zeros((480, 640, 3), np.uint8))
        return map(find, frames)

    return track


def create_landmarker_tracker(task_file: Path) -> Tracker:
    """MediaPipe's Face Landmarker in video mode, with blendshapes."""
    from mediapipe.tasks.python import vision

    def track(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        landmarker, timestamps = _open_landmarker(task_file, vision.RunningMode.VIDEO), itertools.count(0, 33)

        def find_corners(rgb: np.ndarray) -> np.ndarray:
            return _convert_mesh(landmarker.detect_for_video(_wrap_image(rgb), next(timestamps)), rgb)[
                :, MESH_CORNERS
            ]

        find_corners(np.zeros((480, 640, 3), np.uint8))
        return map(find_corners, frames)

    return track


def create_landmarker(
    task_file: Path, max_faces: int
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Return a function from an image to the Face Landmarker's (N, 478, 2) points and (N, 52) blendshapes."""
    from mediapipe.tasks.python import vision

    landmarker = _open_landmarker(task_file, vision.RunningMode.IMAGE, max_faces)

    def predict(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        result = landmarker.detect(_wrap_image(rgb))
        scores = [category.score for face in result.face_blendshapes for category in face]
        return _convert_mesh(result, rgb), np.reshape(scores, (-1, 52))

    return predict


def _open_landmarker(task_file: Path, mode: object, max_faces: int = 1) -> Any:
    from mediapipe.tasks.python import BaseOptions, vision

    options = vision.FaceLandmarkerOptions(
        BaseOptions(str(task_file)), mode, max_faces, output_face_blendshapes=True
    )
    return vision.FaceLandmarker.create_from_options(options)


def _wrap_image(rgb: np.ndarray) -> object:
    import mediapipe

    return mediapipe.Image(mediapipe.ImageFormat.SRGB, np.ascontiguousarray(rgb))


def _convert_mesh(result: Any, rgb: np.ndarray) -> np.ndarray:
    normalized = [(point.x, point.y) for face in result.face_landmarks for point in face]
    return np.reshape(normalized, (-1, 478, 2)) * rgb.shape[1::-1] - 0.5


def create_dlib_finder() -> Finder:
    import dlib

    detector, shapes = dlib.get_frontal_face_detector(), dlib.shape_predictor(DLIB_MODEL)

    def find(rgb: np.ndarray) -> np.ndarray:
        faces = [shapes(rgb, box) for box in detector(rgb)]
        return np.reshape([(face.part(i).x, face.part(i).y) for face in faces for i in CORNERS], (-1, 6, 2))

    return find


def create_dlib_detector() -> Finder:
    import dlib

    detector = dlib.get_frontal_face_detector()
    # Doubled once, as in dlib's examples; otherwise it finds no face under 80 px.
    return lambda rgb: np.reshape(
        [(b.left(), b.top(), b.right(), b.bottom()) for b in detector(rgb, 1)], (-1, 4)
    )


def create_haar_detector() -> Finder:
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_default.xml")
    return lambda rgb: _convert_rectangles(cascade.detectMultiScale(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)))


def create_yunet_detector(model: Path) -> Finder:
    threshold = 0.7  # at OpenCV's default of 0.9 it misses a fifth of the faces
    network = cv2.FaceDetectorYN.create(str(model), "", (320, 320), threshold)

    def find(rgb: np.ndarray) -> np.ndarray:
        network.setInputSize(rgb.shape[1::-1])
        _, rows = network.detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
        return _convert_rectangles([] if rows is None else rows[:, :4])

    return find


def _convert_rectangles(rectangles: Iterable[np.ndarray]) -> np.ndarray:
    return np.reshape([(x, y, x + width, y + height) for x, y, width, height in rectangles], (-1, 4))
