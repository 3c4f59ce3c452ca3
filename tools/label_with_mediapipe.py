"""Model-label images with MediaPipe's Face Landmarker, as a `teacher` file for `facekp train -c mesh`.

    python tools/label_with_mediapipe.py face_landmarker.task IMAGE_DIRECTORY OUTPUT.npz [--limit N]

Needs mediapipe 0.10.21 (benchmarks/requirements.txt). Each label is the mean over the image and its mirror
image; an image is dropped unless both find a face and agree.
"""

import argparse
import sys
from pathlib import Path

import cv2
import mediapipe
import numpy as np
from mediapipe.tasks.python import BaseOptions, vision

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from paddle_facekp.files import atomic_path
from paddle_facekp.images import read_image
from paddle_facekp.structures.blendshapes import BLENDSHAPE_MIRROR
from paddle_facekp.structures.schemes import get_scheme

_BORDER = 56  # MediaPipe's detector misses faces that fill the image
_MAX_DISAGREEMENT = 0.04  # relative to the face's side


def predict_mesh(
    landmarker: vision.FaceLandmarker, image: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    padded = cv2.copyMakeBorder(image, *[_BORDER] * 4, cv2.BORDER_REPLICATE)
    result = landmarker.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, padded))
    if not result.face_landmarks:
        return None
    height, width = padded.shape[:2]
    mesh = np.array([(point.x, point.y, point.z) for point in result.face_landmarks[0]]) * (
        width,
        height,
        width,
    )
    return mesh - (_BORDER + 0.5, _BORDER + 0.5, 0), np.array(
        [item.score for item in result.face_blendshapes[0]]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--limit", type=int, help="label only the first LIMIT images")
    options = parser.parse_args()
    settings = vision.FaceLandmarkerOptions(BaseOptions(str(options.task)), output_face_blendshapes=True)
    landmarker, mirror, rows = (
        vision.FaceLandmarker.create_from_options(settings),
        get_scheme("478").mirror,
        [],
    )
    for path in sorted(options.images.rglob("*.jpg"))[: options.limit]:
        original = predict_mesh(landmarker, image := read_image(path))
        if original and (flipped := predict_mesh(landmarker, cv2.flip(image, 1))):
            mesh = flipped[0][list(mirror)] * (-1, 1, 1) + (image.shape[1] - 1, 0, 0)
            if (
                np.linalg.norm(mesh - original[0], axis=1).mean()
                < _MAX_DISAGREEMENT * np.ptp(mesh, axis=0).max()
            ):
                blendshapes = (original[1] + flipped[1][list(BLENDSHAPE_MIRROR)]) / 2
                rows.append((str(path.absolute()), (mesh + original[0]) / 2, blendshapes))
    paths, meshes, blendshapes = zip(*rows, strict=True)
    with atomic_path(options.output) as partial:
        np.savez(partial, paths=paths, meshes=np.float32(meshes), blendshapes=np.float32(blendshapes))
    print(f"{len(rows)} faces in {options.output}")


if __name__ == "__main__":
    main()
