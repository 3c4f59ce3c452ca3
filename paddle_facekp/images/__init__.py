"""Image input and output. Pixels are RGB uint8 in display orientation."""

from importlib.util import find_spec
from pathlib import Path

from ..files import StrPath, walk_files
from ..utils.errors import FacekpError
from .decoding import (
    MAX_PIXELS,
    EncodedImage,
    ImageHeader,
    ImageLike,
    read_image,
    read_image_header,
    read_image_size,
    read_image_with_header,
)
from .encoding import WRITABLE_SUFFIXES, encode_image, write_image
from .pixels import apply_orientation

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "WRITABLE_SUFFIXES",
    "EncodedImage",
    "ImageHeader",
    "ImageLike",
    "apply_orientation",
    "encode_image",
    "find_files",
    "find_images",
    "read_image",
    "read_image_header",
    "read_image_size",
    "read_image_with_header",
    "sample_photo",
    "write_image",
]

IMAGE_SUFFIXES = WRITABLE_SUFFIXES | {
    ".jpe", ".jfif", ".mpo", ".apng", ".ppm", ".pgm", ".avif", ".heic", ".heif", ".hif",
}  # fmt: skip


def find_files(directory: StrPath, suffixes: frozenset[str]) -> list[Path]:
    """Return the sorted non-hidden files below `directory` whose lower-case suffix is in `suffixes`."""
    try:
        paths = [Path(entry.path) for entry in walk_files(directory)]
    except OSError as error:
        raise FacekpError(f"{error.filename}: cannot list this directory: {error.strerror}") from None
    return sorted(path for path in paths if path.suffix.lower() in suffixes)


def find_images(directory: StrPath) -> list[Path]:
    """Return the sorted non-hidden image files at any depth below `directory`."""
    return find_files(directory, IMAGE_SUFFIXES)


def sample_photo() -> Path:
    """Return the path of the public-domain portrait of Grace Hopper that matplotlib ships."""
    matplotlib = find_spec("matplotlib")
    if matplotlib is None or matplotlib.origin is None:
        raise FacekpError("the sample image ships with matplotlib: run `pip install matplotlib`")
    return Path(matplotlib.origin).parent / "mpl-data" / "sample_data" / "grace_hopper.jpg"
