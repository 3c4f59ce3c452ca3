"""Image encoding. The ICC colour profile is the only metadata that is written."""

import io
import struct
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from ..files import StrPath, atomic_path
from ..utils.errors import FacekpError
from .decoding import ImageLike, read_image

_QUALITY = 95
PILLOW_OPTIONS: dict[str, dict[str, Any]] = {
    ".png": {"format": "PNG", "compress_level": 1},
    ".webp": {"format": "WEBP", "quality": _QUALITY, "method": 2},
    ".gif": {"format": "GIF"},
    ".bmp": {"format": "BMP"},
    ".tif": {"format": "TIFF", "compression": "tiff_lzw"},
    ".tiff": {"format": "TIFF", "compression": "tiff_lzw"},
}
_JPEG_SUFFIXES = (".jpg", ".jpeg")
WRITABLE_SUFFIXES = frozenset({*_JPEG_SUFFIXES, *PILLOW_OPTIONS})
_MAX_SIDES = {".jpg": 65500, ".jpeg": 65500, ".webp": 16383, ".gif": 65535}
_ICC_SEGMENT_SIZE = 65519  # the payload of one JPEG APP2 segment (ICC.1, annex B.4)


def write_image(path: StrPath, rgb: ImageLike, color_profile: bytes | None = None) -> None:
    """Write an image atomically.

    Args:
        path: the output file; its suffix selects the format.
        rgb: the image.
        color_profile: an ICC profile to embed, such as `read_image_header(source).color_profile`.
            BMP and GIF cannot hold one.
    """
    try:
        contents = encode_image(rgb, Path(path).suffix, color_profile)
    except FacekpError as error:
        raise FacekpError(f"{path}: {error}") from None
    with atomic_path(path) as temporary_path:
        temporary_path.write_bytes(contents)


def encode_image(rgb: ImageLike, suffix: str, color_profile: bytes | None = None) -> bytes:
    """Return the contents that `write_image` writes to a file with this `suffix`, such as ".jpg"."""
    suffix, pixels = suffix.lower(), read_image(rgb)
    if suffix not in WRITABLE_SUFFIXES:
        raise FacekpError(f"unsupported image suffix '{suffix}'; use .jpg, .png or .webp")
    if max(pixels.shape) > _MAX_SIDES.get(suffix, np.inf):
        raise FacekpError(f"{suffix} holds at most {_MAX_SIDES[suffix]} pixels per side; use .png")
    if suffix in _JPEG_SUFFIXES:
        contents = simplejpeg.encode_jpeg(pixels, _QUALITY, colorsubsampling="420", fastdct=False)
        return _insert_jpeg_profile(contents, color_profile) if color_profile else contents
    if suffix == ".png" and not color_profile:  # twice as fast as Pillow
        return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, icc_profile=color_profile, **PILLOW_OPTIONS[suffix])
    return buffer.getvalue()


def _insert_jpeg_profile(contents: bytes, profile: bytes) -> bytes:
    chunks = [
        profile[start : start + _ICC_SEGMENT_SIZE] for start in range(0, len(profile), _ICC_SEGMENT_SIZE)
    ]
    segments = [
        struct.pack(">HH12sBB", 0xFFE2, len(chunk) + 16, b"ICC_PROFILE", number, len(chunks)) + chunk
        for number, chunk in enumerate(chunks, 1)
    ]
    offset = 4 + int.from_bytes(contents[4:6], "big")  # the JFIF segment must remain the first
    return b"".join([contents[:offset], *segments, contents[offset:]])
