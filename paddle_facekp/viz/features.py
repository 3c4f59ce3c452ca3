"""Images of a network's filters and feature maps."""

import cv2
import numpy as np

from .draw import grid

MAX_TILES = 256


def draw_filters(kernels: np.ndarray) -> np.ndarray:
    """Draw a convolution's kernels, each at its own contrast with zero as middle grey.

    Args:
        kernels: (output channels, input channels, H, W) weights.

    Returns:
        An RGB grid. Kernels with three inputs are in colour; of others, the input channel with the largest
        norm is drawn. 1x1 kernels form one grey matrix of outputs by inputs.
    """
    if kernels.shape[2:] == (1, 1):
        return _upscale_image(_quantize_weights(kernels[:, :, 0, 0]), 512)
    kernels = kernels[:MAX_TILES]
    if kernels.shape[1] == 3:
        tiles = kernels.transpose(0, 2, 3, 1)
    else:
        tiles = kernels[np.arange(len(kernels)), np.square(kernels).sum(axis=(2, 3)).argmax(axis=1)]
    return _draw_numbered_grid([_upscale_image(_quantize_weights(tile), 72) for tile in tiles])


def draw_feature_maps(maps: np.ndarray, crop: np.ndarray) -> np.ndarray:
    """Draw feature maps, each scaled from its minimum to its maximum.

    Args:
        maps: (channels, H, W) values.
        crop: the network's RGB input, drawn first.

    Returns:
        An RGB grid.
    """
    tiles = []
    for plane in np.nan_to_num(maps[:MAX_TILES]):
        levels = cv2.normalize(plane, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        tiles.append(_upscale_image(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1], 112))
    crop = cv2.resize(crop, tiles[0].shape[1::-1], interpolation=cv2.INTER_AREA)
    return grid([crop, *tiles], captions=["input", *map(str, range(len(tiles)))])


def _draw_numbered_grid(tiles: list[np.ndarray]) -> np.ndarray:
    return grid(tiles, captions=[str(index) for index in range(len(tiles))])


def _quantize_weights(weights: np.ndarray) -> np.ndarray:
    return np.rint(127.5 + 127.5 * np.nan_to_num(weights / max(abs(weights).max(), 1e-12))).astype(np.uint8)


def _upscale_image(image: np.ndarray, side: int) -> np.ndarray:
    """Nearest-neighbour upscaling by an integer factor, to about `side`."""
    factor = max(1, round(side / max(image.shape[:2])))
    return image.repeat(factor, axis=0).repeat(factor, axis=1)
