"""A practice set of drawn faces, for a first run without a download. It is never a source of figures."""

from pathlib import Path

import cv2
import numpy as np

from ..files import StrPath, atomic_path, write_text
from ..structures.schemes import get_scheme
from ..utils.errors import FacekpError

MAX_COUNT = 100_000
_IMAGE_SIZE = 224
_FRAMES_PER_PERSON = 4
_NOTICE = (
    "# Practice set\n\n{count} cartoon faces drawn by `facekp data practice` with seed {seed}.\n"
    "They are for trying the commands. Scores on them say nothing about real faces.\n"
)
# x, y and z (towards the camera) of the left and middle points, in half widths of the face.
# fmt: off
_HALF_FACE = {
    0: (-1.0, -0.36, -0.5), 1: (-0.99, -0.1, -0.5), 2: (-0.96, 0.16, -0.47), 3: (-0.9, 0.41, -0.42),
    4: (-0.8, 0.64, -0.32), 5: (-0.65, 0.84, -0.18), 6: (-0.47, 1.0, -0.02), 7: (-0.25, 1.12, 0.12),
    8: (0, 1.16, 0.18), 17: (-0.8, -0.58, 0), 18: (-0.68, -0.68, 0.1), 19: (-0.51, -0.72, 0.18),
    20: (-0.34, -0.7, 0.23), 21: (-0.17, -0.64, 0.26), 27: (0, -0.42, 0.28), 28: (0, -0.26, 0.37),
    29: (0, -0.1, 0.46), 30: (0, 0.06, 0.55), 31: (-0.2, 0.18, 0.3), 32: (-0.1, 0.21, 0.35),
    33: (0, 0.24, 0.38), 36: (-0.62, -0.38, 0.08), 37: (-0.51, -0.45, 0.15), 38: (-0.37, -0.45, 0.16),
    39: (-0.25, -0.36, 0.14), 40: (-0.38, -0.32, 0.16), 41: (-0.51, -0.32, 0.14), 48: (-0.38, 0.54, 0.18),
    49: (-0.25, 0.46, 0.28), 50: (-0.1, 0.42, 0.34), 51: (0, 0.44, 0.35), 57: (0, 0.67, 0.32),
    58: (-0.11, 0.66, 0.31), 59: (-0.25, 0.63, 0.26), 60: (-0.32, 0.54, 0.2), 61: (-0.1, 0.52, 0.31),
    62: (0, 0.53, 0.32), 66: (0, 0.55, 0.31), 67: (-0.1, 0.55, 0.3),
}
# fmt: on
_LOWER_LIP, _CHIN = [55, 56, 57, 58, 59, 65, 66, 67], [6, 7, 8, 9, 10]
_MOUTH_CORNERS, _UPPER_LIDS = [48, 54, 60, 64], [37, 38, 43, 44]


def make_practice_set(directory: StrPath, count: int = 240, seed: int = 0) -> Path:
    """Draw cartoon faces with 68 labelled points, in the layout of YouTube Faces.

    Args:
        directory: The destination. If it holds the set of the same `count` and `seed`, that is reused.
        count: The index of images.
        seed: The seed of the random generators.

    Returns:
        The path of labels.csv.
    """
    if not 1 <= count <= MAX_COUNT or seed < 0:
        raise FacekpError(f"count must be 1 to {MAX_COUNT:,} and seed non-negative, got {count} and {seed}")
    labels, images, readme = (Path(directory, name) for name in ("labels.csv", "images", "README.md"))
    notice = _NOTICE.format(count=count, seed=seed)
    if labels.is_file() and readme.is_file() and readme.read_bytes().split() == notice.encode().split():
        return labels
    for path in (labels, images, readme):
        if path.exists():
            raise FacekpError(f"{path} exists already: give the practice set a new directory")

    rows = ["," + ",".join(map(str, range(136)))]
    with atomic_path(images) as partial:
        partial.mkdir()
        for index in range(count):
            person, frame = divmod(index, _FRAMES_PER_PERSON)
            identity_rng, frame_rng = (
                np.random.default_rng([seed, 0, person]),
                np.random.default_rng([seed, 1, index]),
            )
            points = _apply_pose(_sample_identity_shape(identity_rng), frame_rng)
            name = f"practice{person:03}_{frame:02}.jpg"
            (partial / name).write_bytes(
                cv2.imencode(".jpg", _render_face(points, identity_rng, frame_rng))[1]
            )
            rows.append(f"images/{name}," + ",".join(f"{value:.2f}" for value in points.ravel()))
    write_text(readme, notice)
    write_text(labels, "\n".join(rows) + "\n")
    return labels


def _sample_identity_shape(identity_rng: np.random.Generator) -> np.ndarray:
    scheme = get_scheme(68)
    shape = np.zeros((68, 3))
    shape[list(_HALF_FACE)] = list(_HALF_FACE.values())
    shape[np.array(scheme.mirror)[list(_HALF_FACE)]] = shape[list(_HALF_FACE)] * (-1, 1, 1)
    for region in ("jaw", "brows", "eyes", "nose", "mouth"):
        part = list(scheme.regions[region])
        shape[part] = shape[part] * (identity_rng.uniform(0.92, 1.08), 1, 1) + (
            0,
            identity_rng.uniform(-0.03, 0.03),
            0,
        )
    return shape


def _apply_pose(shape: np.ndarray, frame_rng: np.random.Generator) -> np.ndarray:
    """The shape with an expression, rotated and translated into the image."""
    opening = max(0, frame_rng.uniform(-0.1, 0.2))
    shape[_LOWER_LIP, 1] += opening
    shape[_CHIN, 1] += opening / 2
    shape[_MOUTH_CORNERS, 1] -= frame_rng.uniform(-0.02, 0.08)
    shape[_UPPER_LIDS, 1] += frame_rng.uniform(-0.02, 0.05)
    rotation, _ = cv2.Rodrigues(frame_rng.uniform(-1, 1, 3) * (0.15, 0.35, 0.3))
    return (shape @ rotation.T)[:, :2] * _IMAGE_SIZE * frame_rng.uniform(
        0.19, 0.26
    ) + _IMAGE_SIZE * frame_rng.uniform(0.44, 0.56, 2)


def _render_face(
    points: np.ndarray, identity_rng: np.random.Generator, frame_rng: np.random.Generator
) -> np.ndarray:
    """A BGR image of the face that has these points."""
    skin = np.array([45, 70, 110]) + identity_rng.uniform() * np.array([145, 140, 135])
    hair, iris, shirt = (
        identity_rng.uniform(15, 60) * np.array([0.7, 1, 1.5]),
        *identity_rng.uniform(20, 130, (2, 3)),
    )
    canvas = cv2.resize(
        frame_rng.integers(40, 230, (4, 4, 3), np.uint8),
        (_IMAGE_SIZE, _IMAGE_SIZE),
        None,
        0,
        0,
        cv2.INTER_CUBIC,
    )
    centre, x_axis = (points[0] + points[16]) / 2, (points[16] - points[0]) / 2
    y_axis, half_width = np.array([-x_axis[1], x_axis[0]]), float(np.hypot(*x_axis))

    def fill_polygon(outline: np.ndarray, color: np.ndarray) -> None:
        cv2.fillPoly(canvas, [np.rint(outline * 16).astype(np.int32)], color.tolist(), cv2.LINE_AA, 4)

    def draw_polyline(line: np.ndarray, color: np.ndarray, width: float) -> None:
        fixed_point = np.rint(line * 16).astype(np.int32)
        cv2.polylines(
            canvas, [fixed_point], False, color.tolist(), max(1, round(width * half_width)), cv2.LINE_AA, 4
        )

    def make_ellipse(origin: np.ndarray, width: float, height: float) -> np.ndarray:
        """Anticlockwise from the right, so its first half is the top."""
        angles = np.linspace(0, 2 * np.pi, 33)[:, None]
        return origin + width * x_axis * np.cos(angles) - height * y_axis * np.sin(angles)

    fill_polygon(make_ellipse(centre, 1.15, identity_rng.uniform(1.15, 1.35)), hair)
    fill_polygon(make_ellipse(centre + 3.1 * y_axis, 2.1, 1.3), shirt)
    fill_polygon(make_ellipse(centre + 1.3 * y_axis, 0.55, 0.85), skin * 0.7)
    fill_polygon(np.vstack([points[:17], make_ellipse(centre, 1, 0.95)[:17]]), skin)
    fill_polygon(points[[27, 31, 33, 30]], skin * 0.85)
    draw_polyline(points[27:31], skin * 1.08, 0.04)
    draw_polyline(points[31:36], skin * 0.55, 0.04)
    for brow, eye in ((points[17:22], points[36:42]), (points[22:27], points[42:48])):
        draw_polyline(brow, hair, 0.07)
        fill_polygon(eye, np.full(3, 235))
        fill_polygon(
            make_ellipse(eye.mean(axis=0), 0.07, np.hypot(*(eye[1] - eye[5])) / half_width / 2), iris * 0.6
        )
        draw_polyline(eye[:4], hair * 0.5, 0.02)
    fill_polygon(points[48:60], skin * (0.6, 0.55, 0.85))
    fill_polygon(points[60:68], np.array([25, 20, 50]))
    return cv2.GaussianBlur(canvas, (0, 0), frame_rng.uniform(0.4, 1.0))
