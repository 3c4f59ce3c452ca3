"""The project's own detector: one network run over an image pyramid, coarse to fine."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ...models.card import Card
from ...structures import detection_codec as codec
from ...structures.affine import halve_image, is_brighter_on_right
from ...structures.detection_codec import Candidate, Detections
from ..runtimes import Runtime
from .base import Detector, merge_candidates, resize_image, transform_detections

_MIN_INPUT_FACE = 12  # the side that the network needs, in input pixels
_TILE_SIZE, _TILE_OVERLAP = 1024, 128  # tiles bound memory; the overlap exceeds the largest face of a level
_SMALL_FACE_THRESHOLD = 0.2  # the probability from which a cell is searched again at full resolution
# So is a cell whose face score lies between these, unless a neighbour's is higher.
_UNCERTAIN_LOGIT, _CERTAIN_LOGIT = codec.convert_to_logit(0.3), codec.convert_to_logit(0.75)
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_REGION_OVERHEAD = 40**2  # the fixed cost of a network run, in input pixels
_FINE, _COARSE = codec.LEVELS


class _Tile(NamedTuple):
    left: int
    top: int
    maps: tuple[np.ndarray, np.ndarray]  # one for each of codec.LEVELS


class PyramidDetector(Detector):
    """Searches at half of the resolution that `min_face` needs, then in full where a small face may be.

    Args:
        runtime: the detector network.
        card: its model card.
        min_face: the side of the smallest face to find, in pixels.
        min_score: the score threshold.
        exhaustive: search the whole image at full resolution.
    """

    def __init__(
        self,
        runtime: Runtime,
        card: Card,
        min_face: float,
        min_score: float,
        exhaustive: bool = False,
    ) -> None:
        self._runtime, self._preprocessing = runtime, card.preprocessing
        self._scale, self.min_score = _MIN_INPUT_FACE / min_face, min_score
        # Format 1 and 2 detectors have no small-face output to guide the search.
        channel_count = card.architecture.get("output_channels", codec.CHANNELS)
        self._is_guided = not exhaustive and channel_count > codec.SMALL_FACE_CHANNEL

    def detect(self, image: np.ndarray, quick: bool = False) -> Detections:
        # An image and its mirror image are searched in the same orientation, so their boxes agree.
        flip = self._is_guided and is_brighter_on_right(image)
        base, matrix = resize_image(image, self._scale / (1 + quick), flip)
        if self._is_guided and not quick and min(base.shape[:2]) >= 4 * _MIN_INPUT_FACE:
            candidates, tiles = self._search_pyramid(halve_image(base), 2)
            candidates += self._search_regions(base, tiles)
        else:
            candidates, _ = self._search_pyramid(base, 1)
        return transform_detections(merge_candidates(candidates, self.min_score), matrix)

    def _search_pyramid(self, image: np.ndarray, step: int) -> tuple[list[Candidate], list[_Tile]]:
        """Return candidates scaled by `step`, and the tiles of the first pyramid level."""
        tiles = self._run_tiles(image)
        candidates = self._decode_tiles(tiles, step, codec.LEVELS)
        # A face can be somewhat larger than the image's short side.
        while min(image.shape[:2]) * 1.3 > _COARSE.max_size:
            image, step = halve_image(halve_image(image)), step * 4
            candidates += self._decode_tiles(self._run_tiles(image), step, codec.LEVELS)
        return candidates, tiles

    def _search_regions(self, image: np.ndarray, half_size_tiles: list[_Tile]) -> list[Candidate]:
        """Search `image` around the cells that its half-size copy marks as a small or an uncertain face."""
        threshold = codec.convert_to_logit(min(_SMALL_FACE_THRESHOLD, self.min_score))
        mask = np.zeros([(side // 2 + 15) // 16 * 2 for side in image.shape[:2]], np.uint8)
        for left, top, (maps, _) in half_size_tiles:
            is_marked = (maps[codec.SMALL_FACE_CHANNEL] > threshold).view(np.uint8)
            is_uncertain = (maps[0] > _UNCERTAIN_LOGIT) & (cv2.dilate(maps[0], _NEIGHBOURS) < _CERTAIN_LOGIT)
            is_marked |= cv2.dilate(is_uncertain.view(np.uint8), _NEIGHBOURS)  # such a face is larger
            row, column = top // _FINE.stride, left // _FINE.stride
            mask[row : row + len(is_marked), column : column + is_marked.shape[1]] |= is_marked
        if not mask.any():
            return []
        with_context = cv2.dilate(mask, _NEIGHBOURS)
        regions = cv2.connectedComponentsWithStats(with_context)[2][1:, :4] * (2 * _FINE.stride)
        if (regions[:, 2] * regions[:, 3] + _REGION_OVERHEAD).sum() > image.shape[0] * image.shape[1]:
            return self._decode_tiles(self._run_tiles(image), 1, codec.LEVELS)
        tiles = []
        for left, top, width, height in regions.tolist():
            if (region := image[top : top + height, left : left + width]).size:
                tiles += self._run_tiles(region, left, top)
        return self._decode_tiles(tiles, 1, codec.LEVELS)

    def _run_tiles(self, image: np.ndarray, left: int = 0, top: int = 0) -> list[_Tile]:
        """Run the network on `image`, a region that starts at pixel (`left`, `top`) of a pyramid level."""
        return [
            _Tile(left + x, top + y, self._run(image[y : y + _TILE_SIZE, x : x + _TILE_SIZE]))
            for x, y in _iterate_tiles(*image.shape[1::-1])
        ]

    def _decode_tiles(
        self, tiles: list[_Tile], step: int, levels: tuple[codec.Level, ...]
    ) -> list[Candidate]:
        candidates = []
        for left, top, maps in tiles:
            for level_maps, level in zip(maps, levels, strict=False):
                # Cells below min_score start no detection but refine the box of one.
                candidates += codec.decode(level_maps, level, self.min_score / 2, step, left, top)
        return candidates

    def _run(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height, width = image.shape[:2]
        padded = cv2.copyMakeBorder(image, 0, -height % 16, 0, -width % 16, cv2.BORDER_CONSTANT)
        outputs = self._runtime(self._preprocessing.normalize([padded]))
        return outputs["fine"][0], outputs["coarse"][0]


def _iterate_tiles(width: int, height: int) -> Iterator[tuple[int, int]]:
    step = _TILE_SIZE - _TILE_OVERLAP
    for top in range(0, max(1, height - _TILE_OVERLAP), step):
        for left in range(0, max(1, width - _TILE_OVERLAP), step):
            yield left, top
