"""Faces, the one result type."""

import io
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..utils.errors import FacekpError, make_unknown_name_error
from .affine import get_resize_matrix, transform_boxes, transform_points, warp_image
from .blendshapes import BLENDSHAPE_NAMES
from .face_geometry import DEFAULT_MARGIN, compute_alignment_matrices, compute_openness, estimate_gaze
from .head_pose import convert_rotations_to_angles, estimate_head_rotations
from .schemes import Scheme
from .table_layout import TableLayout, get_table_layout

if TYPE_CHECKING:
    import pandas as pd

_MAX_PREVIEW_SIDE = 800
_PER_FACE_FIELDS = (
    "points",
    "confidence",
    "boxes",
    "scores",
    "ids",
    "visibility",
    "depth",
    "blendshape_scores",
)


class _VisibilityField:
    """The `visibility` field. It is masked on access, since a Faces is constructed for every video frame."""

    def __set__(self, faces: "Faces", visibility: np.ndarray | None) -> None:
        faces._raw_visibility = visibility

    def __get__(self, faces: "Faces | None", owner: type) -> np.ndarray:
        if faces is None:
            return None  # type: ignore[return-value]  # dataclass reads the field's default from the class
        visibility = faces.confidence if faces._raw_visibility is None else faces._raw_visibility
        if faces._image_shape is None:
            return visibility
        (height, width), x, y = faces._image_shape, faces.points[..., 0], faces.points[..., 1]
        return visibility * ((x >= -0.5) & (x <= width - 0.5) & (y >= -0.5) & (y <= height - 0.5))


@dataclass(eq=False, repr=False)
class Faces:
    """The N faces of one image or frame, each with the K points of `scheme`, in image pixels.

    Args:
        points: (N, K, 2) x and y.
        confidence: (N, K) from 0 to 1.
        boxes: (N, 4) x1, y1, x2, y2.
        scores: (N,) probability that each is a face.
        scheme: The meaning of the K points.
        ids: (N,) track ids; None unless tracked.
        image: The RGB image.
        visibility: (N, K) from 0 to 1; defaults to `confidence`. Reads as 0 outside `image`.
        depth: (N, K) in pixels, growing away from the camera.
        blendshape_scores: (N, 52) from 0 to 1, in the order of `BLENDSHAPE_NAMES`.
        region_finder: Internal. Finds every region of an image that `blur_faces` must cover. It is set on
            a complete prediction and dropped by indexing, so that a selection blurs only its own faces.
    """

    points: np.ndarray
    confidence: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    scheme: Scheme
    ids: np.ndarray | None = None
    image: np.ndarray | None = None
    _: KW_ONLY
    visibility: _VisibilityField = _VisibilityField()
    depth: np.ndarray | None = None
    blendshape_scores: np.ndarray | None = None
    region_finder: Callable[[np.ndarray], np.ndarray] | None = None

    def __post_init__(self) -> None:
        face_count, point_count = shape = len(self.points), len(self.scheme)
        self.points = _validate_array("points", self.points, (face_count, point_count, 2))
        self.confidence = _validate_array("confidence", self.confidence, shape)
        self.boxes = _validate_array("boxes", self.boxes, (face_count, 4))
        self.scores = _validate_array("scores", self.scores, (face_count,))
        if self.ids is not None:
            self.ids = _validate_array("ids", self.ids, (face_count,), np.int64)
        self._raw_visibility: np.ndarray | None
        if self._raw_visibility is not None:
            self._raw_visibility = _validate_array("visibility", self._raw_visibility, shape)
        if self.depth is not None:
            self.depth = _validate_array("depth", self.depth, shape)
        if self.blendshape_scores is not None:
            shape = face_count, len(BLENDSHAPE_NAMES)
            self.blendshape_scores = _validate_array("blendshape_scores", self.blendshape_scores, shape)
        # Stored, so that `visibility` does not change when a caller releases the image.
        self._image_shape = None if self.image is None else self.image.shape[:2]

    @classmethod
    def empty(cls, scheme: Scheme, image: np.ndarray | None = None) -> "Faces":
        """Return a result with no face."""
        count = len(scheme)
        return cls(
            np.empty((0, count, 2)), np.empty((0, count)), np.empty((0, 4)), np.empty(0), scheme, None, image
        )

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> "Faces":
        """Select faces by integer, slice, list or boolean mask. An integer gives a Faces of length 1."""
        rows = np.atleast_1d(np.arange(len(self))[index])
        arrays = {name: getattr(self, name) for name in _PER_FACE_FIELDS}
        selected = {name: array[rows] for name, array in arrays.items() if array is not None}
        return Faces(scheme=self.scheme, image=self.image, **selected)

    def __iter__(self) -> Iterator["Faces"]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<Faces: {len(self)} with {len(self.scheme)} points each>"

    def region(self, name: str) -> np.ndarray:
        """Return the (N, M, 2) points of one of `scheme.regions`, such as "jaw", "left_eye" or "mouth"."""
        if not self.scheme.regions:
            raise FacekpError(f"scheme '{self.scheme.name}' has no regions: list them in its YAML file")
        if name not in self.scheme.regions:
            raise make_unknown_name_error("region", name, self.scheme.regions)
        return self.points[:, list(self.scheme.regions[name])]

    @property
    def points_3d(self) -> np.ndarray:
        """(N, K, 3) x, y and depth in pixels. Depth grows away from the camera."""
        return np.concatenate([self.points, self._get_mesh_output("depth", len(self.scheme))[..., None]], 2)

    @property
    def blendshapes(self) -> dict[str, np.ndarray]:
        """(N,) scores from 0 to 1 under each of MediaPipe's 52 names, such as "jawOpen"."""
        scores = self._get_mesh_output("blendshape_scores", len(BLENDSHAPE_NAMES))
        return dict(zip(BLENDSHAPE_NAMES, scores.T, strict=True))

    def _get_mesh_output(self, name: str, column_count: int) -> np.ndarray:
        values = getattr(self, name)
        if values is None and len(self):
            raise FacekpError(f'this model predicts no {name.replace("_", " ")}: use Predictor("mesh")')
        return np.empty((0, column_count), np.float32) if values is None else values

    @property
    def rotations(self) -> np.ndarray:
        """(N, 3, 3) from each head's axes to the image's: x to the right, y down, z away from the camera."""
        return self._estimate_rotations(self.visibility)

    def _estimate_rotations(self, visibility: np.ndarray) -> np.ndarray:
        # Where visibility only repeats confidence, a low value means imprecise, and the point still counts.
        weights = np.maximum(visibility, visibility == self.confidence)
        return estimate_head_rotations(self.points, self.scheme, weights, self.depth)

    @property
    def pose(self) -> np.ndarray:
        """(N, 3) degrees of yaw (towards the image's right), pitch (up) and roll (clockwise)."""
        return convert_rotations_to_angles(self.rotations)

    @property
    def gaze(self) -> np.ndarray:
        """(N, 2) degrees of yaw (towards the image's right) and pitch (up); 0 is a look at the camera."""
        return estimate_gaze(self.points, self.scheme, self.rotations, self.visibility)

    @property
    def eye_openness(self) -> np.ndarray:
        """(N, 2) height over width of the subject's right and left eye."""
        return compute_openness(self.points, self.scheme, ("right_eye", "left_eye"))

    @property
    def mouth_openness(self) -> np.ndarray:
        """(N,) height over width of the gap between the lips."""
        return compute_openness(self.points, self.scheme, ("inner_mouth",))[:, 0]

    def get_alignment_matrices(
        self, size: int = 112, margin: float = DEFAULT_MARGIN, template: str | None = None
    ) -> np.ndarray:
        """Return the affine matrices of `aligned`.

        Args:
            size: The crop's side in pixels.
            margin: The fraction of the face's height that the default template adds on each side.
            template: None, or "arcface" for InsightFace's five-point template, scaled by `size` / 112.

        Returns:
            (N, 2, 3) matrices from image pixels to crop pixels; NaN for a face with degenerate points.
        """
        return compute_alignment_matrices(self.points, self.scheme, size, margin, template)

    def aligned(
        self, size: int = 112, margin: float = DEFAULT_MARGIN, template: str | None = None
    ) -> np.ndarray:
        """Return (N, size, size, 3) upright RGB crops; for the arguments see `get_alignment_matrices`."""
        if self.image is None:
            raise FacekpError("faces.image is None: set it to the RGB image to crop")
        matrices = self.get_alignment_matrices(size, margin, template)
        crops = np.zeros((len(self), size, size, 3), np.uint8)
        for crop, matrix in zip(crops, matrices, strict=True):
            if np.isfinite(matrix).all():
                crop[:] = warp_image(self.image, matrix, size)
        return crops

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return one dict of lists and rounded numbers for each face. NaN and infinity become None."""
        if not len(self):
            return []
        layout, table = self._build_table()
        if not math.isfinite(table.sum()):
            table = np.where(np.isfinite(table), table, np.array(None))
        columns = {} if self.ids is None else {"id": self.ids.tolist()}
        for key, index in layout.indices.items():
            values = table[:, index]
            columns[key] = (values.reshape(len(self), -1, 2) if key == "points" else values).tolist()
        if "blendshapes" in columns:
            columns["blendshapes"] = [
                dict(zip(BLENDSHAPE_NAMES, row, strict=True)) for row in columns["blendshapes"]
            ]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_json(self) -> str:
        """Return `to_dicts` as JSON text."""
        return json.dumps(self.to_dicts())

    def to_table(self) -> tuple[list[str], np.ndarray]:
        """Return the column names and an (N, column count) array of rounded numbers, without the ids."""
        layout, table = self._build_table()
        return list(layout.column_names), table

    def to_dataframe(self) -> "pd.DataFrame":
        """Return `to_table` as a pandas DataFrame, with an `id` column for tracked faces."""
        import pandas as pd

        names, values = self.to_table()
        table = pd.DataFrame(values, columns=names).rename_axis("face")
        if self.ids is not None:
            table.insert(0, "id", self.ids)
        return table

    def _build_table(self) -> tuple[TableLayout, np.ndarray]:
        layout = get_table_layout(self.scheme, self.depth is not None, self.blendshape_scores is not None)
        blocks, visibility = [self.scores[:, None], self.boxes], self.visibility
        if "yaw" in layout.indices:
            rotations = self._estimate_rotations(visibility)
            blocks.append(convert_rotations_to_angles(rotations))
        if layout.openness_parts:
            blocks.append(compute_openness(self.points, self.scheme, layout.openness_parts))
        blocks += [self.points.reshape(len(self), 2 * len(self.scheme)), self.confidence, visibility]
        if "gaze_yaw" in layout.indices:
            blocks.append(estimate_gaze(self.points, self.scheme, rotations, visibility))
        blocks += [block for block in (self.depth, self.blendshape_scores) if block is not None]
        # Rounded in float64, since float32 prints as 0.30000001.
        return layout, np.rint(np.concatenate(blocks, axis=1) * layout.scales) / layout.scales

    def _repr_jpeg_(self) -> bytes | None:
        return self._encode_preview("JPEG", quality=90)

    def _repr_png_(self) -> bytes | None:
        return self._encode_preview("PNG")

    def _encode_preview(self, file_format: str, **options: int) -> bytes | None:
        from PIL import Image

        from ..viz.draw import draw_faces

        if self.image is None:
            return None
        # Downscaled before drawing, so that the notebook stays small and the lines sharp.
        height, width = self.image.shape[:2]
        scale = min(1, _MAX_PREVIEW_SIDE / max(height, width))
        matrix = get_resize_matrix(scale, scale)
        image = warp_image(self.image, matrix, (max(1, int(width * scale)), max(1, int(height * scale))))
        boxes = transform_boxes(self.boxes, matrix)
        faces = replace(self, points=transform_points(self.points, matrix), boxes=boxes)
        contents = io.BytesIO()
        Image.fromarray(draw_faces(image, faces)).save(contents, file_format, **options)
        return contents.getvalue()


def _validate_array(
    name: str, values: np.ndarray, shape: tuple[int, ...], dtype: type = np.float32
) -> np.ndarray:
    values = np.asarray(values, dtype)
    if values.shape != shape:
        raise FacekpError(f"Faces.{name} must have shape {shape}, got {values.shape}")
    return values
