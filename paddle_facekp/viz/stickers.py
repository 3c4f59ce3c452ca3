"""Images that follow a face's position, size and rotation."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..files import StrPath
from ..images import ImageLike, read_image
from ..structures.face_geometry import estimate_face_scales
from ..structures.faces import Faces
from ..structures.named_points import get_named_indices, locate_named_points
from ..structures.schemes import Scheme
from ..structures.shapes import fit_similarity
from ..utils.errors import FacekpError, make_unknown_name_error
from .sprite import Sprite

ARTWORK_DIRECTORY = Path(__file__).parent / "artwork"

Anchors = Mapping[str, Sequence[float]]  # by landmark name, the sticker's pixel that is placed on it

_EYE_DISTANCE_MM = 68.4  # on the mean face


@dataclass(frozen=True, eq=False)
class StickerLayer:
    """One image of a sticker.

    Args:
        sprite: The image.
        anchors: Its pixels that are placed on landmarks.
        eye_distance: In the sprite's pixels. If given, the layer is scaled with the head; otherwise it is
            fitted to two or more anchors.
        depth: The distance in front of the anchors, in eye distances.
        facing: Degrees that the layer's surface is turned towards the image's right.
        fade_cosines: With `facing`, the cosines of the surface's angle to the camera between which the
            layer goes from transparent to opaque.
        flat: False for a round object, such as a hat, which keeps its width as the head turns.
    """

    sprite: Sprite
    anchors: Anchors
    eye_distance: float | None = None
    depth: float = 0.0
    facing: float = 0.0
    fade_cosines: Sequence[float] = (0.4, 0.62)
    flat: bool = True

    def paint(self, canvas: np.ndarray, landmarks: np.ndarray, rotation: np.ndarray, scale: float) -> None:
        """Paint on one face, given its anchors' `landmarks`, its `rotation` and its pixels per millimetre."""
        cos, sin = math.cos(math.radians(self.facing)), math.sin(math.radians(self.facing))
        surface = rotation @ np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
        opacity = float(np.interp(surface[2, 2], self.fade_cosines, (0, 1))) if self.facing else 1.0
        if not opacity:
            return
        pixels = np.array(list(self.anchors.values()), float)
        pivot, position = pixels.mean(axis=0), landmarks.mean(axis=0)
        if self.eye_distance is None:
            factor = fit_similarity(pixels @ surface[:2, :2].T, landmarks[None])[0][0]
            axes = np.array([[factor.real, -factor.imag], [factor.imag, factor.real]]) @ surface[:2, :2]
        else:
            center = np.array([self.sprite.width - 1, self.sprite.height - 1]) / 2
            size = scale * _EYE_DISTANCE_MM
            projection = rotation[:2] if self.flat else _get_cylinder_projection(rotation)
            position = position + size * projection @ [*(center - pivot) / self.eye_distance, -self.depth]
            pivot = center
            axes = size / self.eye_distance * (surface if self.flat else projection)[:2, :2]
        self.sprite.paint(canvas, np.column_stack([axes, position - axes @ pivot]), opacity)

    def locate_landmarks(self, faces: Faces) -> np.ndarray:
        """Return the (N, anchor count, 2) positions of the anchors' landmarks."""
        indices, weights = _get_anchor_weights(faces.scheme, tuple(self.anchors))
        return weights @ faces.points[:, indices]


@dataclass(frozen=True, eq=False)
class Sticker:
    """The result of `load_sticker`. Later layers are painted over earlier ones."""

    name: str
    layers: tuple[StickerLayer, ...]

    def check(self, scheme: Scheme) -> None:
        """Raise FacekpError unless `scheme` has the landmarks that the sticker needs."""
        faces = Faces.empty(scheme)
        try:
            for layer in self.layers:
                layer.locate_landmarks(faces)
                if layer.eye_distance is not None:
                    _ = faces.rotations
        except FacekpError as error:
            raise FacekpError(f"sticker {self.name}: {error}") from None


def add_stickers(
    image: ImageLike, faces: Faces, *stickers: Sticker | StrPath, in_place: bool = False
) -> np.ndarray:
    """Put each sticker on every face.

    Args:
        image: The image to paint on.
        faces: Its faces.
        stickers: Results of `load_sticker`, built-in names or image paths. Later ones lie on top.
        in_place: Paint on `image` itself, if it is an RGB uint8 array.

    Returns:
        The RGB array.
    """
    loaded = [sticker if isinstance(sticker, Sticker) else load_sticker(sticker) for sticker in stickers]
    canvas = read_image(image) if in_place else read_image(image).copy()
    try:
        rotations = faces.rotations
        scales = estimate_face_scales(faces.points, faces.scheme, rotations)
    except FacekpError:  # a scheme without pose: only the anchors place a sticker
        for sticker in loaded:
            sticker.check(faces.scheme)
        rotations, scales = np.tile(np.eye(3), (len(faces), 1, 1)), np.ones(len(faces))
    layers = [(layer, layer.locate_landmarks(faces)) for sticker in loaded for layer in sticker.layers]
    # Small faces are farther from the camera, so they are painted first.
    for row in np.argsort(faces.boxes[:, 3] - faces.boxes[:, 1]):
        if np.isfinite(rotations[row]).all():
            for layer, landmarks in layers:
                layer.paint(canvas, landmarks[row], rotations[row], scales[row])
    return canvas


def load_sticker(name_or_path: StrPath, anchors: Anchors | None = None) -> Sticker:
    """Load a built-in sticker or an image file.

    Args:
        name_or_path: One of `list_sticker_names()`, or the path of an image.
        anchors: For an image, two or more landmark names, each with the image's (x, y) pixel to place on
            it. By default the image is placed like glasses.

    Returns:
        A sticker for `add_stickers`.
    """
    name, path = str(name_or_path), Path(name_or_path)
    if name in list_sticker_names():
        if anchors:
            raise FacekpError(f"sticker {name} has its own anchors: give anchors only with an image file")
        return _load_builtin_sticker(name)
    if not path.suffix:
        raise make_unknown_name_error("sticker", name, list_sticker_names())
    sprite = Sprite.read(path)
    center_y = (sprite.height - 1) / 2
    anchors = anchors or {
        "right_eye_center": (0.28 * sprite.width - 0.5, center_y),
        "left_eye_center": (0.72 * sprite.width - 0.5, center_y),
    }
    _validate_anchors(path, anchors)
    return Sticker(name, (StickerLayer(sprite, {str(key): pixel for key, pixel in anchors.items()}),))


def list_sticker_names() -> list[str]:
    """Return the names of the built-in stickers."""
    return list(_load_manifest())


@cache
def _load_manifest() -> dict[str, list[dict[str, Any]]]:
    return json.loads((ARTWORK_DIRECTORY / "stickers.json").read_bytes())


@cache
def _load_builtin_sticker(name: str) -> Sticker:
    entries = [dict(entry) for entry in _load_manifest()[name]]
    layers = (StickerLayer(Sprite.read(ARTWORK_DIRECTORY / entry.pop("image")), **entry) for entry in entries)
    return Sticker(name, tuple(layers))


@cache
def _get_anchor_weights(scheme: Scheme, names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the M points that the landmarks average, and (len(names), M) weights."""
    locate_named_points(np.empty((0, len(scheme), 2)), scheme, list(names))  # raises for an unknown name
    named_indices, weights = get_named_indices(scheme), np.zeros((len(names), len(scheme)))
    for row, name in zip(weights, names, strict=True):
        indices = named_indices.get(name) or [int(name)]
        corners = [name.replace("center", f"{side}_corner") for side in ("inner", "outer")]
        # In the 98-point scheme an eye's centre is its pupil, and a sticker must not follow the gaze.
        if name.endswith("_eye_center") and set(corners) <= set(scheme.names):
            indices = [scheme.names.index(corner) for corner in corners]
        row[indices] = 1 / len(indices)
    used_indices = np.flatnonzero(weights.any(axis=0))
    return used_indices, weights[:, used_indices]


def _validate_anchors(path: Path, anchors: Anchors) -> None:
    pixels = {tuple(pixel) for pixel in anchors.values()}
    if len(pixels) < 2 or any(len(pixel) != 2 or not np.isfinite(pixel).all() for pixel in pixels):
        raise FacekpError(f"{path}: give at least two anchors at different x, y pixels, to fix size and roll")
    for name, (x, _) in anchors.items():
        right_name = str(name).replace("left", "right")
        if right_name in anchors and x < anchors[right_name][0]:
            raise FacekpError(
                f"{path}: with {name} left of {right_name} the sticker would be upside down: "
                "left and right are the subject's own, so swap them"
            )


def _get_cylinder_projection(rotation: np.ndarray) -> np.ndarray:
    """Return the 2x3 projection of a round object: rolled, not foreshortened, and shifted sideways by depth.

    Pitch is ignored, since it would move a hat's brim over the eyes.
    """
    sin, cos = rotation[:2, 1] / max(math.hypot(*rotation[:2, 1]), 1e-12)
    horizontal = np.array([cos, -sin])
    return np.column_stack([horizontal, (sin, cos), horizontal * (horizontal @ rotation[:2, 2])])
