"""Conversion of HDR frames (ITU-R BT.2100, HLG or PQ) to SDR with BT.709 primaries."""

from functools import cache

import cv2
import numpy as np

PQ, HLG = 16, 18  # transfer characteristics in ITU-T H.273
_REFERENCE_WHITE = 203  # cd/m2 (ITU-R BT.2408)
_KNEE = 0.6  # luminance relative to reference white above which highlights are compressed
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_HLG_GAMMA = 1.2  # of a 1000 cd/m2 display
# HLG's gamma applies to luminance. The lookup table applies it per channel, which raises saturation by it.
_HLG_DESATURATION = (np.eye(3) + (_HLG_GAMMA - 1) * np.array([0.2627, 0.6780, 0.0593])) / _HLG_GAMMA
_MATRICES = {PQ: _BT2020_TO_BT709, HLG: _BT2020_TO_BT709 @ _HLG_DESATURATION}


def apply_tone_mapping(pixels: np.ndarray, transfer: int) -> np.ndarray:
    """Convert RGB uint8 `pixels` with BT.2020 primaries and the `transfer` PQ or HLG to SDR."""
    # The matrix is applied to gamma-encoded values: exact to first order around grey, and 8-bit throughout.
    return cv2.transform(cv2.LUT(pixels, _build_lookup_table(transfer)), _MATRICES[transfer])


@cache
def _build_lookup_table(transfer: int) -> np.ndarray:
    signal = np.linspace(0, 1, 256)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        luminance = 10000 * ratio ** (1 / 0.1593017578125)
    else:
        logarithmic = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        luminance = 1000 * np.where(signal <= 0.5, signal**2 / 3, logarithmic) ** _HLG_GAMMA
    relative = luminance / _REFERENCE_WHITE
    excess = np.maximum(relative - _KNEE, 0) / (1 - _KNEE)
    compressed = np.minimum(relative, _KNEE) + (1 - _KNEE) * excess / (1 + excess)
    return np.rint(255 * compressed ** (1 / 2.4)).astype(np.uint8)
