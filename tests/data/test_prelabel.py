from pathlib import Path

import numpy as np
import pytest

from paddle_facekp import FacekpError, Faces
from paddle_facekp.data.prelabel import prelabel_images
from paddle_facekp.structures.schemes import get_scheme


def predict(image):
    """An image's name is its number of faces."""
    if not image.stem.isdecimal():
        raise FacekpError(f"{image}: damaged")
    count = int(image.stem)
    points = np.full((count, 5, 2), count + 0.123)
    return Faces(points, np.ones((count, 5)), np.zeros((count, 4)), np.ones(count), get_scheme(5))


def test_each_face_stays_with_its_image():
    labels, errors = prelabel_images([Path(f"{stem}.jpg") for stem in (2, "bad", 0, 1)], predict)
    assert [image.name for image in labels.images] == ["2.jpg", "2.jpg", "1.jpg"]
    assert labels.points[:, 0, 0].tolist() == [2.12, 2.12, 1.12] and labels.scheme == get_scheme(5)
    assert [image.name for image in labels.background_images] == ["0.jpg"] and errors == ["bad.jpg: damaged"]


def test_no_readable_image_is_an_error():
    with pytest.raises(FacekpError, match="damaged"):
        prelabel_images([Path("bad.jpg")], predict)
