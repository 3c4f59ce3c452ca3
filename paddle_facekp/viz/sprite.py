"""An RGBA image with a mipmap, for alpha compositing at any scale and angle."""

import math

import cv2
import numpy as np
from PIL import Image

from ..files import StrPath
from ..images import read_image, read_image_size
from ..structures.affine import compose_affine, get_resize_matrix, invert_affine, transform_points
from ..utils.errors import FacekpError

_TRANSPARENT = (0, 0, 0, 255)
_MIPMAP_STEP = math.sqrt(2)  # at 2, sharpness would change visibly as a face comes closer


class Sprite:
    """An (H, W, 4) uint8 image, prepared for `paint`."""

    def __init__(self, rgba: np.ndarray) -> None:
        self.height, self.width = rgba.shape[:2]
        # Premultiplied alpha keeps the colours of transparent pixels from forming a fringe.
        full = cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA)
        full[..., 3] = ~full[..., 3]  # 1 - alpha, the weight of the background
        self._levels = [full]
        while min(self._levels[-1].shape[:2]) >= 4:
            source = self._levels[-2] if len(self._levels) > 1 else full
            divisor = _MIPMAP_STEP ** len(self._levels)
            size = round(self.width / divisor), round(self.height / divisor)
            self._levels.append(cv2.resize(source, size, interpolation=cv2.INTER_AREA))

    @classmethod
    def read(cls, path: StrPath) -> "Sprite":
        read_image_size(path)  # raises for a missing, oversized or non-image file
        try:
            with Image.open(path) as image:
                if image.has_transparency_data:
                    return cls(np.array(image.convert("RGBA")))
        except (OSError, SyntaxError, ValueError) as error:
            raise FacekpError(f"{path}: damaged image ({error}); copy or export it again") from None
        return cls(cv2.cvtColor(read_image(path), cv2.COLOR_RGB2RGBA))

    def paint(self, canvas: np.ndarray, matrix: np.ndarray, opacity: float = 1.0) -> None:
        """Blend into the covered pixels of `canvas`. `matrix` maps sprite pixels to canvas pixels."""
        (a, b, _), (c, d, _) = matrix.tolist()
        scale = math.sqrt(abs(a * d - b * c))
        if not (np.isfinite(matrix).all() and scale > 1e-6 and opacity > 0):
            return
        level = self._levels[min(max(0, int(math.log(1 / scale, _MIPMAP_STEP))), len(self._levels) - 1)]
        height, width = level.shape[:2]
        matrix = compose_affine(
            invert_affine(get_resize_matrix(width / self.width, height / self.height)), matrix
        )
        corners = transform_points(np.array([[-1, -1], [width, -1], [-1, height], [width, height]]), matrix)
        left, top = corners.min(axis=0).clip(0, canvas.shape[1::-1]).astype(int)
        right, bottom = (corners.max(axis=0) + 1).clip(0, canvas.shape[1::-1]).astype(int)
        if left >= right or top >= bottom:
            return
        matrix[:, 2] -= left, top
        layer = cv2.warpAffine(level, matrix, (right - left, bottom - top), borderValue=_TRANSPARENT)
        region = canvas[top:bottom, left:right]
        background_weight = cv2.cvtColor(cv2.extractChannel(layer, 3), cv2.COLOR_GRAY2RGB)
        blend = cv2.add(
            cv2.multiply(region, background_weight, scale=1 / 255), cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB)
        )
        region[:] = blend if opacity == 1 else cv2.addWeighted(blend, opacity, region, 1 - opacity, 0)
