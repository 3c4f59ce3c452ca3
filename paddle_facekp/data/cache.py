"""A size-limited cache of decoded pixels."""

from collections.abc import Callable, Hashable

import numpy as np

from ..structures.affine import get_resize_matrix, halve_image

Patch = tuple[np.ndarray, np.ndarray]  # pixels, and the matrix from the source image to them


class PatchCache:
    """Never evicts: every epoch reads every entry once, so eviction would not raise the hit rate."""

    def __init__(self, megabytes: float) -> None:
        self._free_bytes = megabytes * 2**20
        self._patches: dict[Hashable, Patch] = {}
        self.is_full = False

    def get(self, key: Hashable, load: Callable[[], Patch]) -> Patch:
        """Return the patch for `key`, calling `load` on a miss."""
        if key in self._patches:
            return self._patches[key]
        patch = load()
        if patch[0].nbytes <= self._free_bytes:
            self._free_bytes -= patch[0].nbytes
            self._patches[key] = patch
        else:
            self.is_full = True
        return patch


def crop_patch(image: np.ndarray, x: float, y: float, side: float, min_size: float) -> Patch:
    """Crop a square at (`x`, `y`), clipped to the image and halved while `side` keeps `min_size` pixels."""
    height, width = image.shape[:2]
    left, top = int(np.clip(x - side / 2, 0, width - 1)), int(np.clip(y - side / 2, 0, height - 1))
    region, scale = image[top : max(top, int(y + side / 2)) + 1, left : max(left, int(x + side / 2)) + 1], 1.0
    while side * scale >= 2 * min_size and min(region.shape[:2]) > 1:
        region, scale = halve_image(region), scale / 2
    return region.copy(), get_resize_matrix(scale, scale, left, top)
