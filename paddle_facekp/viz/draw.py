"""Overlays, grids and GIFs. The input images are never modified."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from ..files import StrPath
from ..images import ImageLike, read_image
from ..structures.faces import Faces
from ..structures.named_points import locate_named_points
from ..structures.schemes import Scheme
from ..utils.errors import FacekpError
from .primitives import DARK, WHITE, Color, paint_dots, paint_polylines, paint_text
from .wireframe import find_front_triangles, is_mesh_scheme, paint_wireframe, remove_hidden_outline

# Blue and orange stay distinct under colour blindness.
PREDICTED: Color = (0, 220, 255)
LABELLED: Color = (255, 170, 0)
LOW_CONFIDENCE: Color = (255, 50, 50)
GAZE: Color = (255, 230, 60)

_POSE_AXES = [((1, 0, 0), (255, 70, 70)), ((0, -1, 0), (70, 220, 90)), ((0, 0, -1), (60, 120, 255))]
# Face sides in pixels, below which contours would hide the points and the wireframe would hide the face.
_MIN_CONTOUR_SIDE, _MIN_WIREFRAME_SIDE = 48, 80
_CONFIDENCE_RAMP = 0.2, 0.6  # from LOW_CONFIDENCE to the full colour


def draw_points(
    image: ImageLike,
    points: np.ndarray,
    scheme: Scheme,
    confidence: np.ndarray | None = None,
    color: Color = PREDICTED,
) -> np.ndarray:
    """Draw points and their contours, scaled to each face. The 478-point scheme is drawn as a wireframe.

    Args:
        image: The image to draw on.
        points: (N, K, 2) or (K, 2) points; those that are NaN are omitted.
        scheme: Their scheme.
        confidence: (N, K) from 0 to 1; points of low confidence turn red.
        color: The RGB colour.

    Returns:
        A new RGB array.
    """
    canvas = read_image(image).copy()
    _paint_faces(canvas, points, scheme, color, confidence)
    return canvas


def draw_faces(image: ImageLike, faces: Faces, boxes: bool = False, color: Color = PREDICTED) -> np.ndarray:
    """Draw a prediction as `draw_points` does, with track ids where there are any.

    Args:
        image: The image to draw on.
        faces: The prediction.
        boxes: Also draw each face's box and score.
        color: The RGB colour.

    Returns:
        A new RGB array.
    """
    canvas = draw_points(image, faces.points, faces.scheme, faces.confidence, color)
    if faces.ids is None and not boxes:
        return canvas
    for row, box in enumerate(faces.boxes):
        if not np.isfinite(box).all():
            continue
        side = float((box[2:] - box[:2]).max())
        labels = [] if faces.ids is None else [f"#{faces.ids[row]}"]
        if boxes:
            corners = box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)
            paint_polylines(canvas, corners, [(0, 1, 2, 3, 0)], color, _get_line_thickness(side))
            labels.append(f"{faces.scores[row]:.2f}")
        height = max(9.0, side / 12)
        paint_text(canvas, " ".join(labels), (box[0], max(height, box[1] - height / 2)), height)
    return canvas


def draw_pose(image: ImageLike, faces: Faces) -> np.ndarray:
    """Draw each head's axes from its nose tip: red to the subject's left, green up and blue forward.

    Args:
        image: The image to draw on.
        faces: The prediction.

    Returns:
        A new RGB array.
    """
    canvas = read_image(image).copy()
    rotations, noses = faces.rotations, locate_named_points(faces.points, faces.scheme, ["nose_tip"])[:, 0]
    for rotation, nose, side in zip(rotations, noses, _compute_face_sides(faces.points), strict=True):
        for axis, color in _POSE_AXES:
            ends = np.array([nose, nose + side / 2 * rotation[:2] @ axis])
            paint_polylines(canvas, ends, [(0, 1)], color, 1 + _get_line_thickness(3 * side))
    return canvas


def draw_gaze(image: ImageLike, faces: Faces) -> np.ndarray:
    """Draw a line from each eye in the direction of `faces.gaze`.

    Args:
        image: The image to draw on.
        faces: A prediction with pupils or irises.

    Returns:
        A new RGB array.
    """
    canvas = read_image(image).copy()
    yaw, pitch = np.radians(faces.gaze).T
    directions = np.array([np.sin(yaw) * np.cos(pitch), -np.sin(pitch)]).T
    centers = locate_named_points(faces.points, faces.scheme, ["right_eye", "left_eye"])
    for eyes, direction, side in zip(centers, directions, _compute_face_sides(faces.points), strict=True):
        ends, thickness = eyes + side / 2 * direction, _get_line_thickness(2 * side)
        paint_polylines(canvas, np.concatenate([eyes, ends]), [(0, 2), (1, 3)], GAZE, thickness)
        paint_dots(canvas, ends, 1.5 * thickness, [GAZE, GAZE])
    return canvas


def draw_comparison(
    image: ImageLike, predicted: np.ndarray, labels: np.ndarray, scheme: Scheme
) -> np.ndarray:
    """Draw labels in orange and predictions in blue, with a white line between each pair.

    Args:
        image: The image to draw on.
        predicted: (N, K, 2) or (K, 2) points.
        labels: Points of the same shape.
        scheme: The scheme of both.

    Returns:
        A new RGB array.
    """
    canvas = read_image(image).copy()
    _paint_faces(canvas, labels, scheme, LABELLED)
    point_count = len(scheme)
    pairs = np.concatenate([labels, predicted], axis=-2).reshape(-1, 2 * point_count, 2)
    segments = [(index, index + point_count) for index in range(point_count)]
    for face, side in zip(pairs, _compute_face_sides(pairs[:, :point_count]), strict=True):
        paint_polylines(canvas, face, segments, WHITE, _get_line_thickness(side))
    _paint_faces(canvas, predicted, scheme, PREDICTED)
    return canvas


def grid(
    images: Sequence[ImageLike], columns: int | None = None, captions: Sequence[str] | None = None
) -> np.ndarray:
    """Tile images without scaling them, each centred in a cell as large as the largest.

    Args:
        images: The images, in reading order.
        columns: The number of columns; by default the grid is about square.
        captions: ASCII text under each image.

    Returns:
        A new RGB array.
    """
    if not len(images):
        raise FacekpError("images is empty: a grid needs at least one image")
    tiles = [read_image(image) for image in images]
    columns = min(columns or math.ceil(math.sqrt(len(tiles))), len(tiles))
    height, width = (max(tile.shape[axis] for tile in tiles) for axis in (0, 1))
    gap, text_height = max(2, width // 64), max(9, width // 24)
    step_x, step_y = width + gap, height + gap + (2 * text_height if captions else 0)
    canvas = np.full(
        (math.ceil(len(tiles) / columns) * step_y + gap, columns * step_x + gap, 3), DARK, np.uint8
    )
    for index, tile in enumerate(tiles):
        left, top = gap + index % columns * step_x, gap + index // columns * step_y
        x, y = left + (width - tile.shape[1]) // 2, top + (height - tile.shape[0]) // 2
        canvas[y : y + tile.shape[0], x : x + tile.shape[1]] = tile
        if captions:
            # Painting on this slice clips a long caption at the next cell.
            strip = canvas[top + height : top + step_y, left : left + width]
            paint_text(strip, captions[index], (2, 1.5 * text_height), text_height)
    return canvas


def write_gif(path: StrPath, frames: Iterable[ImageLike], fps: float = 10) -> None:
    """Write a looping GIF.

    Args:
        path: The output file, ending in .gif.
        frames: The frames. Those of another size than the first are letterboxed.
        fps: Frames per second.
    """
    from ..video_writer import write_animation

    frames = iter(frames)
    first_frame = next(frames, None)
    if first_frame is None or Path(path).suffix.lower() != ".gif":
        raise FacekpError(f"{path}: a GIF needs at least one frame, and a name that ends in .gif")
    with write_animation(path, fps) as writer:
        for frame in chain([first_frame], frames):
            writer.add(frame)


def _paint_faces(
    canvas: np.ndarray, points: np.ndarray, scheme: Scheme, color: Color, confidence: np.ndarray | None = None
) -> None:
    points = np.asarray(points, dtype=float)
    if points.ndim == 2:
        points = points[None]
    if points.shape[1:] != (len(scheme), 2):
        raise FacekpError(
            f"scheme '{scheme.name}' needs points of shape (N, {len(scheme)}, 2), got {points.shape}"
        )
    weights = np.ones(points.shape[:2])
    if confidence is not None:
        weights = np.fmin(np.interp(confidence, _CONFIDENCE_RAMP, (0, 1)), 1).reshape(weights.shape)
    colors = weights[..., None] * np.subtract(color, LOW_CONFIDENCE) + LOW_CONFIDENCE
    is_mesh = is_mesh_scheme(scheme)
    for row, side in enumerate(_compute_face_sides(points)):
        face, thickness = points[row], _get_line_thickness(side)
        dotted: slice | list[int] = slice(None)
        if is_mesh:
            is_front_facing = find_front_triangles(face)
            if side >= _MIN_WIREFRAME_SIDE:
                paint_wireframe(canvas, face, is_front_facing, color, _get_line_thickness(side / 2))
            face = remove_hidden_outline(face, scheme, is_front_facing)
            is_uncertain = (weights[row] < 0.5).tolist()
            # 478 dots would cover the face: only iris centres and contour points of low confidence get one.
            dotted = [index for index in chain(*scheme.contours) if is_uncertain[index]]
            dotted += [scheme.regions[iris][0] for iris in ("right_iris", "left_iris")]
        if is_mesh or side >= _MIN_CONTOUR_SIDE:
            paint_polylines(canvas, face, scheme.contours, color, thickness)
        radius = max(0.6, side / (200 if is_mesh else 130 if len(face) > 30 else 50))
        paint_dots(canvas, face[dotted], radius, colors[row, dotted].tolist())


def _compute_face_sides(points: np.ndarray) -> list[float]:
    """Return the longer side of each face's tight box, limited to 0 to 10,000 pixels."""
    with np.errstate(invalid="ignore"):
        sides = (np.fmax.reduce(points, axis=1) - np.fmin.reduce(points, axis=1)).max(axis=1)
    return np.fmin(np.fmax(sides, 0), 1e4).tolist()


def _get_line_thickness(face_side: float) -> int:
    return max(1, round(face_side / 300))
