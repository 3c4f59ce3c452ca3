"""Conversion of pixel arrays to RGB uint8, and EXIF orientations."""

import cv2
import numpy as np

from ..utils.errors import FacekpError

# EXIF orientation: whether to transpose, then the code for cv2.flip.
_ORIENTATION_STEPS = {
    2: (False, 1),
    3: (False, -1),
    4: (False, 0),
    5: (True, None),
    6: (True, 1),
    7: (True, -1),
    8: (True, 0),
}
# Infrared and industrial cameras store 8, 10, 12 or 14 bits in the low bits of 16.
_WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF `orientation` (1 to 8), in place where the shape allows."""
    is_transposed, flip_code = _ORIENTATION_STEPS.get(orientation, (False, None))
    if is_transposed:
        pixels = cv2.transpose(pixels)
    return pixels if flip_code is None else cv2.flip(pixels, flip_code, dst=pixels)


def convert_to_rgb(pixels: np.ndarray, white_level: int | None = None) -> np.ndarray:
    """Convert an (H, W) or (H, W, 1 to 4) array of any numeric type to contiguous RGB uint8.

    Args:
        pixels: grey or RGB values, with optional alpha, which is composited over white.
        white_level: the value that maps to 255; by default inferred from the type and the maximum.

    Returns:
        An (H, W, 3) array; `pixels` itself if it needs no conversion.
    """
    if pixels.ndim not in (2, 3) or pixels.size == 0 or (pixels.ndim == 3 and pixels.shape[2] > 4):
        raise FacekpError(
            f"an image array must have shape (height, width) or (height, width, 1 to 4), got {pixels.shape}"
        )
    if pixels.dtype != np.uint8:
        pixels = _scale_to_uint8(pixels, white_level)
    pixels = np.ascontiguousarray(pixels if pixels.ndim == 3 else pixels[..., None])
    if pixels.shape[2] in (2, 4):
        pixels = _composite_over_white(pixels)
    return pixels if pixels.shape[2] == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def infer_white_level(maximum: float) -> int:
    """Return the largest value of the smallest usual bit depth that holds `maximum`."""
    return next((level for level in _WHITE_LEVELS if maximum <= level), _WHITE_LEVELS[-1])


def _scale_to_uint8(pixels: np.ndarray, white_level: int | None) -> np.ndarray:
    kind = pixels.dtype.kind
    if kind not in "buif":
        raise FacekpError(f"an image array must be numeric, got dtype {pixels.dtype}")
    minimum, maximum = float(pixels.min()), float(pixels.max())
    if white_level is None and kind in "ui":
        white_level = infer_white_level(maximum)
    elif white_level is None:
        white_level = 1 if maximum <= 1.5 else 255
    # Resampling overshoots slightly; a normalised tensor is far outside. NaN fails the comparison too.
    if not (-0.25 * white_level <= minimum and maximum <= 1.5 * white_level):
        raise FacekpError(f"image values range from {minimum:g} to {maximum:g}: scale them to 0-1 or 0-255")
    scaled = np.multiply(pixels, 255 / white_level, dtype=np.float32)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def _composite_over_white(pixels: np.ndarray) -> np.ndarray:
    is_rgba = pixels.shape[2] == 4
    color = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB) if is_rgba else np.ascontiguousarray(pixels[..., :1])
    alpha = np.ascontiguousarray(pixels[..., -1])
    if alpha.min() == 255 or alpha.max() == 0:  # an all-zero channel is padding, as in screenshots
        return color
    inverted = cv2.multiply(~color, cv2.merge([alpha] * color.shape[2]), scale=1 / 255)
    return np.atleast_3d(~inverted)
