import io
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps

from paddle_facekp import FacekpError
from paddle_facekp.images import (
    decoding,
    find_images,
    read_image,
    read_image_header,
    read_image_size,
    write_image,
)

COLOR_IMAGE = np.zeros((32, 48, 3), np.uint8)
COLOR_IMAGE[:16, :16], COLOR_IMAGE[16:, 32:] = (204, 51, 0), (0, 102, 255)
GREY_IMAGE = np.array(Image.fromarray(COLOR_IMAGE).convert("L"))
HEIC_PATH = Path(__file__).with_name("color_image.heic")  # COLOR_IMAGE, encoded by libheif


def compute_mean_error(first, second):
    assert first.dtype == np.uint8 and first.flags.c_contiguous and first.shape[:2] == second.shape[:2]
    return np.abs(first - np.atleast_3d(second).astype(int)).mean()


@pytest.mark.parametrize(
    ("name", "mode", "file_format"),
    [
        ("a.JPG", "RGB", "JPEG"),
        ("照片.jpg", "CMYK", "JPEG"),
        ("really-png.jpg", "RGBA", "PNG"),
        ("a.png", "P", "PNG"),
        ("a.png", "L", "PNG"),
        ("a.png", "LA", "PNG"),
        ("a.webp", "RGB", "WEBP"),
        ("a.bmp", "RGB", "BMP"),
        ("a.tif", "CMYK", "TIFF"),
        ("a.gif", "P", "GIF"),
        ("a.jpg", "L", "JPEG"),
    ],
)
def test_formats_and_modes_are_converted_to_rgb(tmp_path, name, mode, file_format):
    Image.fromarray(COLOR_IMAGE).convert(mode).save(tmp_path / name, file_format)
    assert compute_mean_error(read_image(tmp_path / name), GREY_IMAGE if mode[0] == "L" else COLOR_IMAGE) < 4


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("pixels", [COLOR_IMAGE, GREY_IMAGE], ids=["colour", "grey"])
def test_16_bits_are_scaled(tmp_path, name, pixels):
    cv2.imwrite(str(tmp_path / name), np.atleast_3d(pixels)[..., ::-1].astype(np.uint16) * 257)
    assert compute_mean_error(read_image(tmp_path / name), pixels) == 0


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, name, orientation):
    image = Image.fromarray(COLOR_IMAGE)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    expected = ImageOps.exif_transpose(image)
    image.save(tmp_path / name, exif=image.getexif())
    assert compute_mean_error(read_image(tmp_path / name), np.array(expected)) < 4
    assert read_image_size(tmp_path / name) == expected.size
    with Image.open(tmp_path / name) as opened:
        assert compute_mean_error(read_image(opened), np.array(expected)) < 4


@pytest.mark.parametrize(
    "pixels",
    [
        COLOR_IMAGE / 255,
        COLOR_IMAGE.astype(np.float32),
        COLOR_IMAGE.astype(int),
        COLOR_IMAGE.astype(np.uint16) * 257,
        np.asfortranarray(COLOR_IMAGE),
    ],
)
def test_arrays_of_any_numeric_dtype(pixels):
    assert compute_mean_error(read_image(pixels), COLOR_IMAGE) == 0


def test_transparent_areas_become_white():
    assert read_image(np.array([[[9, 9, 9, 0], [9, 9, 9, 255]]], np.uint8)).tolist() == [[[255] * 3, [9] * 3]]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (COLOR_IMAGE.transpose(2, 0, 1), "shape"),
        (np.zeros((0, 5, 3)), "shape"),
        (COLOR_IMAGE / 127.5 - 1, "scale them"),
        (np.full((4, 4), np.nan), "scale them"),
        (None, "got NoneType"),
        ("missing.jpg", r"missing\.jpg: no such file"),
    ],
)
def test_invalid_sources_are_refused(source, cause):
    with pytest.raises(FacekpError, match=cause):
        read_image(source)


def encode_with_pillow(file_format, pixels=COLOR_IMAGE):
    contents = io.BytesIO()
    Image.fromarray(pixels).save(contents, file_format)
    return contents.getvalue()


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "BMP"])
def test_a_truncated_file_raises_without_stderr_output(tmp_path, portrait, capfd, file_format):
    contents = encode_with_pillow(file_format, portrait[:128, :128])
    (tmp_path / "a.jpg").write_bytes(contents[: len(contents) // 2])
    with pytest.raises(FacekpError, match=r"a\.jpg"):
        read_image(tmp_path / "a.jpg")
    assert capfd.readouterr().err == ""


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "BMP"]), st.floats(0, 0.999), st.integers(0, 255))
def test_a_changed_byte_gives_an_image_or_a_named_error(tmp_path_factory, file_format, position, value):
    path, contents = (
        tmp_path_factory.getbasetemp() / "changed.jpg",
        bytearray(encode_with_pillow(file_format)),
    )
    contents[int(position * len(contents))] = value
    path.write_bytes(contents)
    try:
        assert read_image(path).shape[2] == 3
    except FacekpError as error:
        assert "changed.jpg" in str(error)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_an_oversized_image_is_refused_from_its_header(tmp_path, side):
    contents = bytearray(encode_with_pillow("PNG"))
    contents[16:24] = struct.pack(">II", side, side)
    contents[29:33] = struct.pack(">I", zlib.crc32(contents[12:29]))
    (tmp_path / "a.png").write_bytes(contents)
    with pytest.raises(FacekpError, match="limit of 120 megapixels"):
        read_image(tmp_path / "a.png")


def test_writing_and_finding(tmp_path):
    for name in ("人/b.PNG", "a.webp", ".hidden/c.png", "._a.jpg"):
        write_image(tmp_path / name, COLOR_IMAGE)
    assert find_images(tmp_path) == [tmp_path / "a.webp", tmp_path / "人/b.PNG"]
    assert compute_mean_error(read_image(tmp_path / "人/b.PNG"), COLOR_IMAGE) == 0
    with pytest.raises(FacekpError, match="unsupported image suffix"):
        write_image(tmp_path / "a.txt", COLOR_IMAGE)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14])
@pytest.mark.parametrize("pixels", [COLOR_IMAGE, COLOR_IMAGE[..., 2]], ids=["colour", "grey"])
def test_fewer_bits_in_a_16_bit_file_use_the_full_range(tmp_path, name, bit_depth, pixels):
    stored = np.rint(np.atleast_3d(pixels)[..., ::-1] / 255 * (2**bit_depth - 1)).astype(np.uint16)
    cv2.imwrite(str(tmp_path / name), stored)
    assert compute_mean_error(read_image(tmp_path / name), pixels) == 0


@pytest.mark.parametrize("name", ["a.jpg", "a.webp"])
def test_xmp_orientation_is_applied(tmp_path, name):
    Image.fromarray(COLOR_IMAGE).save(tmp_path / name, xmp=b'<rdf:Description tiff:Orientation="6"/>')
    assert compute_mean_error(read_image(tmp_path / name), np.rot90(COLOR_IMAGE, -1)) < 4
    assert read_image_header(tmp_path / name)[:3] == ((32, 48), (48, 32), 6)


class UnseekableStream(io.BytesIO):
    def seekable(self):
        return False

    def seek(self, *_):
        raise io.UnsupportedOperation


@pytest.mark.parametrize("file_format", ["JPEG", "PNG"])
@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO, UnseekableStream])
def test_bytes_and_file_objects(file_format, wrap):
    source = wrap(encode_with_pillow(file_format))
    assert compute_mean_error(read_image(source), COLOR_IMAGE) < 4
    assert not getattr(source, "closed", False)


def test_invalid_file_objects_are_named(tmp_path):
    (tmp_path / "a.jpg").write_text("text")
    for mode, cause in ("r", "text mode"), ("rb", "not a supported image"):
        with open(tmp_path / "a.jpg", mode) as file, pytest.raises(FacekpError, match=rf"a\.jpg: .*{cause}"):
            read_image(file)


def test_pil_images_have_the_limits_and_errors_of_files(portrait, monkeypatch):
    contents = encode_with_pillow("JPEG", portrait)
    with pytest.raises(FacekpError, match="damaged image"):
        read_image(Image.open(io.BytesIO(contents[:5000])))
    monkeypatch.setattr(decoding, "MAX_PIXELS", 1000)
    with pytest.raises(FacekpError, match="larger than the limit"):
        read_image(Image.open(io.BytesIO(contents)))


def test_jpeg_data_loss_is_an_error_but_padding_is_not(portrait, capfd):
    contents = encode_with_pillow("JPEG", portrait)
    for damaged in contents[:9000] + contents[13000:], contents[:13000] + contents[9000:]:
        with pytest.raises(FacekpError, match="damaged image"):
            read_image(damaged)
    for intact in contents[:-2], contents + b"trailer", contents[:-2] + bytes(500) + contents[-2:]:
        assert compute_mean_error(read_image(intact), read_image(contents)) == 0
    assert capfd.readouterr().err == ""


def test_heic():
    assert compute_mean_error(read_image(HEIC_PATH), COLOR_IMAGE) < 6
    assert read_image_size(HEIC_PATH) == (48, 32)
    with pytest.raises(FacekpError, match="image data"):
        read_image(HEIC_PATH.read_bytes()[:-40])


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
@pytest.mark.parametrize("padding_size", [0, 70_000])
def test_the_color_profile_is_the_only_metadata_written(tmp_path, name, padding_size):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes() + bytes(padding_size)
    image = Image.fromarray(COLOR_IMAGE)
    image.getexif()[ExifTags.Base.Artist] = "private"
    source, output = tmp_path / name, tmp_path / "out" / name
    image.save(source, exif=image.getexif(), icc_profile=profile, xmp=b"private", comment="private")
    write_image(output, read_image(source), read_image_header(source).color_profile)
    assert read_image_header(output).color_profile == profile
    assert b"private" in source.read_bytes() and b"private" not in output.read_bytes()
    assert compute_mean_error(read_image(output), COLOR_IMAGE) < 5
