import matplotlib.image
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddle_facekp import CenterCrop, FacekpError, GrayNormalize, RandomCrop, Resize, ToCHW
from paddle_facekp.images import write_image

POINTS = np.array([10.0, 20.0, 30.0, 40.0])
sides = st.integers(40, 120)


def make_coordinate_image(height, width):
    """An image whose pixel values are their own x and y."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(sides, sides, st.sampled_from([Resize, CenterCrop, RandomCrop]), sides | st.tuples(sides, sides))
def test_points_follow_the_pixels(height, width, transform, size):
    pixels = make_coordinate_image(height, width)
    image, points = transform(size)((pixels + 1, pixels.reshape(-1, 2)))
    scale = (points[-1] - points[0]) / pixels[-1, -1]
    centre = np.array(image.shape[1::-1]) // 2
    sampled = image[centre[1], centre[0]] - 1
    if sampled.min() >= 0:  # not in the padding
        np.testing.assert_allclose(sampled * scale + points[0], centre, atol=0.15)


@pytest.mark.parametrize(
    ("transform", "shape"),
    [
        (Resize(30), (30, 45)),
        (Resize((30, 20)), (30, 20)),
        (CenterCrop(30), (30, 30)),
        (RandomCrop([9, 7]), (9, 7)),
    ],
)
def test_output_shape(transform, shape):
    image, points = transform((np.zeros((60, 90, 3), np.uint8), POINTS))
    assert image.shape == (*shape, 3)
    assert points.shape == POINTS.shape


def test_crop_as_large_as_the_image(portrait):
    image, points = RandomCrop(portrait.shape[:2])((portrait, POINTS))
    np.testing.assert_array_equal(image, portrait)
    np.testing.assert_array_equal(points, POINTS)


def test_crop_larger_than_the_image_contains_all_of_it():
    for _ in range(10):
        assert RandomCrop(8)((np.ones((5, 6), np.uint8), POINTS))[0].sum() == 30


def test_random_crop_reaches_every_position():
    np.random.seed(0)
    corners = {tuple(RandomCrop(4)((make_coordinate_image(5, 6), POINTS))[0][0, 0]) for _ in range(100)}
    assert corners == {(x, y) for x in range(3) for y in range(2)}


def test_crop_for_testing_is_not_random():
    assert {tuple(CenterCrop(4)((make_coordinate_image(10, 20), POINTS))[0][0, 0]) for _ in range(10)} == {
        (8, 3)
    }


@pytest.mark.parametrize("shape", [(50, 60), (50, 60, 1), (50, 60, 3), (50, 60, 4)])
def test_grey_and_transparent_images(shape):
    sample = np.full(shape, 255, np.uint8), POINTS
    for transform in Resize(40), RandomCrop(32), GrayNormalize(), ToCHW():
        sample = transform(sample)
    np.testing.assert_array_equal(sample[0], np.ones((3, 32, 32), np.float32), strict=True)


def test_png_read_as_floats_is_not_divided_twice(portrait, tmp_path):
    write_image(tmp_path / "photo.png", portrait[:64, :64])
    floats = matplotlib.image.imread(tmp_path / "photo.png")
    np.testing.assert_array_equal(
        GrayNormalize()((floats, POINTS))[0], GrayNormalize()((portrait[:64, :64], POINTS))[0]
    )


def test_each_normaliser_keeps_its_own_mean_and_std(portrait):
    custom, default = GrayNormalize(mean=100, std=50, channels=1), GrayNormalize()
    image, points = custom((portrait, POINTS))
    assert image.shape[2] == 1
    np.testing.assert_allclose(points, [-1.8, -1.6, -1.4, -1.2])
    np.testing.assert_allclose(custom.restore(points), POINTS)
    np.testing.assert_allclose(default((portrait, POINTS))[1], (POINTS - 104.47) / 43.17)


@pytest.mark.parametrize("size", [0, -3, 2.5, (1, 2, 3), "224"])
def test_an_invalid_size_is_refused(size):
    with pytest.raises(FacekpError, match="output_size must"):
        Resize(size)
