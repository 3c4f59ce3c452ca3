import cv2
import numpy as np
import pytest
from PIL import Image

from paddle_facekp import FacekpError
from paddle_facekp.structures.schemes import make_numbered_scheme
from paddle_facekp.viz import draw_comparison, draw_faces, draw_gaze, draw_points, draw_pose, grid, write_gif
from paddle_facekp.viz.draw import LABELLED, LOW_CONFIDENCE, PREDICTED


def get_color(image, point):
    return tuple(image[round(point[1]), round(point[0])].tolist())


def test_points_are_anti_aliased_and_placed_between_pixels():
    points = np.array([[50.3, 40.7], [250, 250]])
    image = draw_points(np.zeros((300, 300), np.uint8), points, make_numbered_scheme(2))[:100, :100, 2]
    moments = cv2.moments(image)
    assert np.array([moments["m10"], moments["m01"]]) / moments["m00"] == pytest.approx(points[0], abs=0.35)
    assert len(np.unique(image)) > 10


def test_dots_grow_with_the_face(make_faces):
    def count_pixels(size):
        faces = make_faces((600, 300), size=size, scheme=5)
        return (draw_faces(np.zeros((1200, 1200), np.uint8), faces)[:400, :, 2] > 128).sum()

    assert count_pixels(4) > 8 * count_pixels(1)


def test_low_confidence_points_are_red_and_the_input_is_unchanged(make_faces, grey):
    faces = make_faces((160, 80), size=1.5, scheme=5)
    faces.confidence[0, 0] = 0.1
    image = draw_faces(grey, faces)
    assert [get_color(image, point) for point in faces.points[0, :2]] == [LOW_CONFIDENCE, PREDICTED]
    assert (grey == 128).all()


def test_boxes_and_ids_are_drawn_only_when_there_are_any(make_faces, grey):
    faces = make_faces((160, 120))
    left, top, _, bottom = faces.boxes[0].round().astype(int)
    assert (draw_faces(grey, faces)[bottom, left] == 128).all()
    assert (draw_faces(grey, faces, boxes=True)[bottom, left + 5] != 128).any()
    assert (draw_faces(grey, faces)[: top - 4] == 128).all()
    faces.ids = np.array([7])
    assert (draw_faces(grey, faces)[: top - 4] != 128).any()


def test_labels_and_predictions_have_their_own_colours(make_faces, grey):
    faces = make_faces((150, 80), size=1.5, scheme=5)
    image = draw_comparison(grey, faces.points + 20, faces.points, faces.scheme)
    assert get_color(image, faces.points[0, 2] - 1.5) == LABELLED
    assert get_color(image, faces.points[0, 2] + 20) == PREDICTED


def test_missing_and_huge_coordinates_do_not_affect_other_points(make_faces, grey):
    faces = make_faces((160, 120))
    faces.points[0, :3] = [[np.nan] * 2, [1e30, -1e30], [np.inf, 0]]
    assert get_color(draw_faces(grey, faces), faces.points[0, 30]) == PREDICTED


def test_points_of_another_scheme_are_refused(grey):
    with pytest.raises(FacekpError, match=r"\(N, 3, 2\)"):
        draw_points(grey, np.zeros((1, 5, 2)), make_numbered_scheme(3))


def test_a_frontal_head_has_its_red_axis_to_the_right_and_green_up(make_faces, grey):
    faces = make_faces((160, 120), size=1)
    image, nose = draw_pose(grey, faces), faces.points[0, 30]
    assert np.argmax(get_color(image, np.add(nose, (60, 0)))) == 0 and image[round(nose[1]), 220, 0] > 200
    assert np.argmax(get_color(image, np.add(nose, (0, -60)))) == 1


def test_the_mesh_is_a_translucent_wireframe_with_solid_contours(make_faces):
    faces = make_faces((300, 220), size=2, scheme=478)
    image = draw_faces(np.zeros((600, 600, 3), np.uint8), faces)[..., 2]
    cheek, lip = (faces.points[0, index].round().astype(int) for index in (50, 0))
    assert 50 < image[cheek[1] - 1 : cheek[1] + 2, cheek[0] - 1 : cheek[0] + 2].max() < 110
    assert image[lip[1] - 1 : lip[1] + 2, lip[0] - 1 : lip[0] + 2].max() > 200
    assert (image > 0).mean() < 0.25


def test_triangles_that_face_away_are_not_drawn(make_faces, grey):
    faces = make_faces((160, 120), size=1, scheme=478)
    faces.points[..., 0] = 320 - faces.points[..., 0]
    assert (draw_faces(grey, faces)[145:160, 70:120] == 128).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, -5000])
def test_a_mesh_outside_the_image_draws_nothing(make_faces, grey, value):
    faces = make_faces((160, 120), size=1, scheme=478)
    faces.points[:] += value
    assert (draw_faces(grey, faces) == grey).all()


def test_gaze_lines_point_where_the_irises_moved(make_faces, grey):
    faces = make_faces((160, 120), size=1, scheme=478)
    faces.points[0, 468:] += (8, 0)
    columns = np.flatnonzero((draw_gaze(grey, faces) != grey).any(axis=(0, 2)))
    assert columns.min() > 100 and columns.max() > 240


def test_a_grid_holds_every_image_whole_in_reading_order():
    tiled = grid([np.full((20, 10 + number), 100 + number, np.uint8) for number in range(3)], columns=2)
    positions = [np.argwhere(tiled[..., 0] == 100 + number) for number in range(3)]
    assert [len(position) for position in positions] == [200, 220, 240]
    assert (
        positions[1][:, 1].min() > positions[0][:, 1].max()
        and positions[2][:, 0].min() > positions[0][:, 0].max()
    )


def test_a_gif_keeps_its_frames_and_speed(tmp_path):
    write_gif(tmp_path / "a.gif", (np.full((8, 8), level, np.uint8) for level in (0, 100, 200)), fps=5)
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.info["duration"], gif.info["loop"]) == (3, 200, 0)
    with pytest.raises(FacekpError, match="at least one frame"):
        write_gif(tmp_path / "b.gif", [])
