"""Image decoding. Pillow parses every header; JPEG pixels come from libjpeg-turbo in strict mode."""

import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import IO, Any, NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from ..files import StrPath
from ..utils.errors import FacekpError
from .pixels import apply_orientation, convert_to_rgb

MAX_PIXELS = 120_000_000

EncodedImage = StrPath | bytes | bytearray | memoryview | IO[bytes]
ImageLike = EncodedImage | np.ndarray | Image.Image

# Pillow has more formats, but passes some (EPS) to external programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", *(["AVIF"] * bool(find_spec("PIL._avif"))))
_HEIF_SIGNATURE = re.compile(rb"....ftyp(he[iv][cxms]|mif1|msf1)", re.DOTALL)
# What Pillow's plugins raise on malformed data.
_DECODER_ERRORS = (
    OSError, SyntaxError, ValueError, EOFError, RuntimeError, IndexError, KeyError, TypeError, struct.error,
)  # fmt: skip
_JPEG_END_MARKER = b"\xff\xd9"
_JPEG_DATA_LOSS = re.compile("premature end of data|bad Huffman|bad arithmetic|instead of RST")
_JPEG_SURPLUS = re.compile(r"(\d+) extraneous bytes before marker 0x(d[0-79])")
_MAX_JPEG_SURPLUS = 32  # bytes; some cameras write a few after intact data


class ImageHeader(NamedTuple):
    """The properties of an image file that are known without decoding it."""

    size: tuple[int, int]  # width and height as displayed
    stored_size: tuple[int, int]  # before `orientation` is applied
    orientation: int  # 1 to 8, from EXIF or else XMP; 1 for TIFF and HEIF, whose decoders apply it
    format: str  # Pillow's name, such as "JPEG"
    is_multi_frame: bool  # an animation or several pages
    color_profile: bytes | None  # ICC; None unless it describes RGB


def read_image(source: ImageLike) -> np.ndarray:
    """Decode or convert an image. Of a multi-frame file, this is the first frame.

    Args:
        source: a path, encoded bytes, a binary file object, a PIL image or an array. Float arrays range
            from 0 to 1 or from 0 to 255.

    Returns:
        Contiguous RGB uint8 of shape (H, W, 3) in display orientation. Transparent areas are white.
    """
    if isinstance(source, np.ndarray):
        return convert_to_rgb(source)
    if not isinstance(source, Image.Image):
        return read_image_with_header(source)[0]
    name = getattr(source, "filename", None) or "PIL image"
    with translate_errors(name):
        try:
            return decode_frame(source, name)
        except (AssertionError, AttributeError):  # Pillow's result when the file is closed
            raise FacekpError(f"{name}: the PIL image is closed; pass it while its file is open") from None


def read_image_with_header(source: EncodedImage) -> tuple[np.ndarray, ImageHeader]:
    """Return the results of `read_image` and `read_image_header`, opening `source` once."""
    name = _get_source_name(source)
    with open_image(source) as image, translate_errors(name):
        header = parse_header(image)
        pixels = None
        if image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L"):
            pixels = _decode_jpeg(_read_contents(image))
        elif image.format in ("PNG", "TIFF") and image.mode == "RGB" and ";16" in str(image.tile):
            pixels = _decode_16_bit_color(_read_contents(image))
        if pixels is None:
            return decode_frame(image, name), header
        return apply_orientation(pixels, header.orientation), header


def read_image_header(source: EncodedImage) -> ImageHeader:
    """Parse the header of a path, encoded bytes or a binary file object without decoding pixels."""
    with open_image(source) as image, translate_errors(_get_source_name(source)):
        return parse_header(image)


def read_image_size(source: EncodedImage) -> tuple[int, int]:
    """Return the width and height as displayed, from the header."""
    return read_image_header(source).size


@contextmanager
def open_image(source: EncodedImage) -> Iterator[Any]:
    """Yield `source` as an undecoded PIL image. A file object is read from its start and left open."""
    name = _get_source_name(source)
    with translate_errors(name):
        context = _open_binary_file(source)
    with context as file:
        with translate_errors(name):
            image = _identify_image(file)
        _check_pixel_count(image, name)
        yield image


@contextmanager
def translate_errors(name: str) -> Iterator[None]:
    """Convert file and decoder exceptions to a FacekpError that starts with `name`."""
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise make_pixel_limit_error(name) from None
    except FileNotFoundError:
        raise FacekpError(f"{name}: no such file; check the path") from None
    except UnidentifiedImageError:
        raise FacekpError(f"{name}: not a supported image; save it as JPEG, PNG or WebP") from None
    except _DECODER_ERRORS as error:
        if isinstance(error, OSError) and error.filename:
            raise FacekpError(f"{name}: {error.strerror}; give a readable image file") from None
        cause = " ".join(str(error).split())
        raise FacekpError(f"{name}: damaged image ({cause}); copy or export it again") from None


def make_pixel_limit_error(name: StrPath) -> FacekpError:
    """Return the error for an image or video frame of more than MAX_PIXELS."""
    return FacekpError(f"{name}: larger than the limit of {MAX_PIXELS // 10**6} megapixels; downscale it")


def parse_header(image: Any) -> ImageHeader:
    """Return the header of a PIL image from `open_image`."""
    orientation = _get_orientation(image)
    profile = image.info.get("icc_profile")
    return ImageHeader(
        size=image.size[::-1] if orientation > 4 else image.size,
        stored_size=image.size,
        orientation=orientation,
        format=image.format,
        # The further images of an MPO file are previews, depth maps and gain maps.
        is_multi_frame=image.format != "MPO" and getattr(image, "is_animated", False),
        color_profile=profile if isinstance(profile, bytes) and profile[16:20] == b"RGB " else None,
    )


def decode_frame(image: Image.Image, name: str) -> np.ndarray:
    """Decode the current frame of a PIL image to RGB uint8 in display orientation."""
    _check_pixel_count(image, name)
    orientation = _get_orientation(image)
    if not image.mode.startswith(("I", "F")):  # convert() would clip these modes instead of scaling them
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
        image = image if image.mode == mode else image.convert(mode)
    try:
        return apply_orientation(convert_to_rgb(np.array(image)), orientation)
    except FacekpError as error:
        raise FacekpError(f"{name}: {error}") from None


def _get_source_name(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "image data"


def _open_binary_file(source: Any) -> Any:
    if isinstance(source, str | os.PathLike):
        return open(source, "rb")
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, io.TextIOBase):
        raise FacekpError(f"{_get_source_name(source)}: the file is in text mode; open it with mode 'rb'")
    if not hasattr(source, "read"):
        raise FacekpError(
            "an image must be a path, bytes, a binary file, a NumPy array or a PIL image, "
            f"got {type(source).__name__}"
        )
    is_seekable = not hasattr(source, "seekable") or source.seekable()
    return nullcontext(source) if is_seekable and hasattr(source, "seek") else io.BytesIO(source.read())


def _identify_image(file: IO[bytes]) -> Image.Image:
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        file.seek(0)
        if not _HEIF_SIGNATURE.match(file.read(12)):
            raise
    from pi_heif import HeifImageFile

    file.seek(0)
    return HeifImageFile(file)


def _check_pixel_count(image: Image.Image, name: str) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise make_pixel_limit_error(name)


def _get_orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow's TIFF decoder applies it
        return 1
    try:
        # The PNG plugin's override of getexif decodes the whole image.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # viewers ignore malformed EXIF too
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


def _read_contents(image: Any) -> bytes:
    image.fp.seek(0)
    return image.fp.read()


def _decode_jpeg(contents: bytes) -> np.ndarray | None:
    """Raise ValueError if pixel data is lost; return None for other irregularities, left to Pillow."""
    try:
        return simplejpeg.decode_jpeg(contents)
    except ValueError as error:
        message = str(error)
        if "Premature end of JPEG file" in message and not contents.endswith(_JPEG_END_MARKER):
            return _decode_jpeg(contents + _JPEG_END_MARKER)  # succeeds if only the marker is missing
        # Corrupt entropy-coded data ends either early or late. Zero padding is not corruption.
        surplus = _JPEG_SURPLUS.search(message)
        if _JPEG_DATA_LOSS.search(message) or (
            surplus
            and int(surplus[1]) > _MAX_JPEG_SURPLUS
            and bytes(int(surplus[1])) + bytes.fromhex(f"ff{surplus[2]}") not in contents
        ):
            raise
        return None


def _decode_16_bit_color(contents: bytes) -> np.ndarray | None:
    """Pillow keeps only the high byte, which is nearly 0 for 10- and 12-bit data."""
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    bgr = cv2.imdecode(np.frombuffer(contents, np.uint8), flags)
    return None if bgr is None else convert_to_rgb(bgr[..., ::-1])
