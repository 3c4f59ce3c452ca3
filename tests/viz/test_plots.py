import numpy as np
import pytest

from paddle_facekp import FacekpError
from paddle_facekp.images import read_image, read_image_size
from paddle_facekp.structures.schemes import get_scheme, make_numbered_scheme
from paddle_facekp.viz.features import draw_feature_maps, draw_filters
from paddle_facekp.viz.plots import plot_error_curves, plot_history
from paddle_facekp.viz.scheme_map import get_schematic_points, plot_scheme


@pytest.mark.parametrize(("extra", "panels"), [({}, 1), ({"val_loss": np.nan, "val_nme": 0.05}, 2)])
def test_history_has_a_panel_for_each_metric(tmp_path, extra, panels):
    plot_history([{"epoch": epoch, "loss": 10.0**-epoch, **extra} for epoch in (1, 2, 3)], tmp_path / "c.png")
    assert read_image_size(tmp_path / "c.png") == (480 * panels, 360)


def test_the_error_curve_counts_misses_and_keeps_names_as_text():
    axes = plot_error_curves([("_a$x^$", np.array([0.02, 0.05, 1, 1, np.nan]))]).axes[0]
    assert np.interp([1, 3, 10], *axes.lines[0].get_data()).tolist() == [0, 25, 50]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["_a$x^$"]


@pytest.mark.parametrize("name", [5, 15, 68, 98])
def test_the_drawn_face_agrees_with_each_schemes_mirror_pairs(name):
    scheme = get_scheme(name)
    points = get_schematic_points(scheme)
    assert points[list(scheme.mirror)] * (-1, 1) == pytest.approx(points)
    assert len(np.unique(points.round(), axis=0)) == len(scheme)


def test_a_scheme_of_ones_own_is_mapped_from_one_face(tmp_path):
    with pytest.raises(FacekpError, match="the points of one face"):
        plot_scheme(make_numbered_scheme(3), tmp_path / "map.png")
    plot_scheme(make_numbered_scheme(3), tmp_path / "map.png", np.array([[0, 0], [9, 0], [4, 7]]))
    assert (read_image(tmp_path / "map.png") == (0x12, 0x68, 0xB3)).all(axis=2).any()


def test_filters_that_see_colour_are_shown_in_colour():
    kernels = np.zeros((2, 3, 3, 3), np.float32)
    kernels[0, 0] = 0.01
    assert (draw_filters(kernels) == (255, 128, 128)).all(axis=2).sum() == 72 * 72
    assert draw_filters(np.ones((8, 16, 1, 1))).shape == (256, 512)


def test_each_feature_map_has_its_own_contrast():
    maps = np.zeros((2, 4, 4), np.float32)
    maps[:, 0, 0] = 1e-3, 1e3
    picture = draw_feature_maps(maps, np.zeros((32, 32, 3), np.uint8))
    assert (picture == (253, 231, 37)).all(axis=2).sum() == 2 * 28 * 28
