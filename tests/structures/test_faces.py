import io
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from paddle_facekp import FacekpError, Faces
from paddle_facekp.structures.blendshapes import BLENDSHAPE_MIRROR, BLENDSHAPE_NAMES
from paddle_facekp.structures.schemes import get_scheme, make_numbered_scheme


def make_random_faces(scheme, count=3):
    random, size = np.random.default_rng(0), len(scheme)
    arrays = [random.random(shape) for shape in ((count, size, 2), (count, size), (count, 4), count)]
    return Faces(
        100 * arrays[0], *arrays[1:], scheme, np.arange(count) + 5, np.zeros((100, 100, 3), np.uint8)
    )


def test_indexing_selects_faces():
    faces = make_random_faces(get_scheme(68))
    assert faces[-1].ids.tolist() == [7]
    assert faces[faces.ids != 6].points.tolist() == faces.points[[0, 2]].tolist()
    assert [len(face) for face in faces] == [1, 1, 1]


def test_wrong_shapes_are_refused():
    with pytest.raises(FacekpError, match=r"Faces.scores must have shape \(3,\)"):
        replace(make_random_faces(get_scheme(5)), scores=np.ones(2))


def test_regions_by_name():
    faces = make_random_faces(get_scheme(68))
    assert faces.region("left_eye").tolist() == faces.points[:, 42:48].tolist()
    with pytest.raises(FacekpError, match="did you mean 'mouth'"):
        faces.region("muoth")


def test_no_face_gives_empty_arrays(portrait):
    faces = Faces.empty(get_scheme(68), portrait)
    arrays = faces.region("jaw"), faces.pose, faces.eye_openness, faces.mouth_openness, faces.aligned(32)
    assert [array.shape for array in arrays] == [(0, 17, 2), (0, 3), (0, 2), (0,), (0, 32, 32, 3)]
    assert faces.to_json() == "[]"
    assert ["id", *faces.to_dataframe()] == list(make_random_faces(faces.scheme).to_dataframe())


@pytest.mark.parametrize(
    ("scheme", "pose", "openness"),
    [(get_scheme(98), True, True), (get_scheme(15), True, False), (make_numbered_scheme(4), False, False)],
)
def test_json_and_table_hold_what_the_scheme_allows(scheme, pose, openness):
    faces = make_random_faces(scheme)
    face, row = json.loads(faces.to_json())[1], faces.to_dataframe().iloc[1]
    assert np.array(face["points"]) == pytest.approx(faces.points[1], abs=0.0051)
    assert (
        ("yaw" in face, "mouth_openness" in face)
        == ("yaw" in row, "mouth_openness" in row)
        == (pose, openness)
    )
    assert (row["id"], row["score"], row["x2"]) == (6, face["score"], face["box"][2])
    assert row[f"{scheme.names[3]}_y"] == face["points"][3][1]
    assert row[f"{scheme.names[3]}_confidence"] == face["confidence"][3]


def test_json_stays_valid_with_nan_points():
    faces = make_random_faces(get_scheme(68), 1)
    faces.points[:] = np.nan
    face = json.loads(faces.to_json())[0]
    assert (face["points"][0], face["yaw"], face["mouth_openness"]) == ([None, None], None, None)
    assert not faces.aligned().any()


def test_a_face_rolled_by_90_degrees_is_cropped_upright(project_head):
    faces, image = project_head(5, roll=90), np.zeros((300, 400, 3), np.uint8)
    for channel, (x, y) in enumerate(faces.points[0, :2].round().astype(int)):
        image[y - 3 : y + 4, x - 3 : x + 4, channel] = 255
    crop = replace(faces, image=image).aligned(100)[0]
    right_eye, left_eye = (np.argwhere(crop[..., channel] > 128).mean(axis=0) for channel in (0, 1))
    assert right_eye == pytest.approx((26, 33), abs=1) and left_eye == pytest.approx((26, 66), abs=1)


def test_the_notebook_preview_is_downscaled_and_shows_the_points():
    faces = make_random_faces(get_scheme(5), 1)
    faces = replace(faces, points=faces.points + 1000, image=np.zeros((1200, 1600, 3), np.uint8), ids=None)
    png, jpeg = (Image.open(io.BytesIO(data)) for data in (faces._repr_png_(), faces._repr_jpeg_()))
    assert (png.format, jpeg.format, png.size) == ("PNG", "JPEG", (800, 600))
    assert 495 < png.getbbox()[0] < png.getbbox()[2] < 555
    assert replace(faces, image=None)._repr_png_() is None


def test_visibility_defaults_to_confidence_and_is_zero_outside_the_image():
    points = np.array([[[5, 5], [-1, 5], [5, 10], [19.4, 9.4], [np.nan, 5]]])
    arguments = points, np.full((1, 5), 0.5), np.zeros((1, 4)), np.ones(1), get_scheme(5)
    image = np.zeros((10, 20, 3), np.uint8)
    assert Faces(*arguments).visibility.tolist() == [[0.5] * 5]
    assert Faces(*arguments, image=image).visibility.tolist() == [[0.5, 0, 0, 0.5, 0]]
    faces = Faces(*arguments, image=image, visibility=np.ones((1, 5)))
    assert replace(faces, image=None)[0].visibility.tolist() == [[1, 0, 0, 1, 0]]


@pytest.fixture
def mesh_faces():
    random = np.random.default_rng(1)
    faces = make_random_faces(get_scheme(478))
    outputs = {"visibility": (3, 478), "depth": (3, 478), "blendshape_scores": (3, 52)}
    return replace(faces, **{name: random.random(shape) for name, shape in outputs.items()})


def test_mesh_outputs_survive_indexing_and_pickling(mesh_faces):
    face = pickle.loads(pickle.dumps(mesh_faces))[2]
    assert face.points_3d[0].tolist() == np.c_[mesh_faces.points[2], mesh_faces.depth[2]].tolist()
    assert face.blendshapes["jawOpen"].tolist() == [mesh_faces.blendshape_scores[2, 25]]
    assert face.visibility.tolist() == mesh_faces.visibility[2:].tolist()
    assert mesh_faces[:0].points_3d.shape == Faces.empty(face.scheme).points_3d.shape == (0, 478, 3)
    assert mesh_faces[:0].gaze.shape == (0, 2)


@pytest.mark.parametrize("name", ["points_3d", "blendshapes"])
def test_mesh_outputs_of_another_model_name_the_mesh(name):
    with pytest.raises(FacekpError, match='Predictor\\("mesh"\\)'):
        getattr(make_random_faces(get_scheme(68)), name)


def test_a_selection_drops_the_region_finder():
    assert replace(make_random_faces(get_scheme(5)), region_finder=np.copy)[0].region_finder is None


def test_the_blendshape_mirror_swaps_sides():
    mirrored = {
        name: BLENDSHAPE_NAMES[index] for name, index in zip(BLENDSHAPE_NAMES, BLENDSHAPE_MIRROR, strict=True)
    }
    assert sorted(BLENDSHAPE_MIRROR) == list(range(52))
    assert [mirrored[name] for name in ("eyeLookInLeft", "jawRight", "jawOpen")] == [
        "eyeLookInRight",
        "jawLeft",
        "jawOpen",
    ]


def test_released_columns_and_keys_keep_their_positions():
    faces = make_random_faces(get_scheme(68))
    measurements = ["yaw", "pitch", "roll", "right_eye_openness", "left_eye_openness", "mouth_openness"]
    expected = ["score", "x1", "y1", "x2", "y2", *measurements]
    expected += [f"{name}_{axis}" for name in faces.scheme.names for axis in "xy"]
    expected += [f"{name}_{suffix}" for suffix in ("confidence", "visibility") for name in faces.scheme.names]
    assert faces.to_table()[0] == expected
    assert list(faces.to_dicts()[0]) == [
        "id",
        "box",
        "score",
        *measurements,
        "points",
        "confidence",
        "visibility",
    ]


def test_json_and_table_hold_the_mesh_outputs(mesh_faces):
    face, row = json.loads(mesh_faces.to_json())[1], mesh_faces.to_dataframe().iloc[1]
    assert face["depth"][4] == row["nose_tip_depth"] == pytest.approx(mesh_faces.depth[1, 4], abs=0.005)
    assert face["visibility"][4] == row["nose_tip_visibility"] == round(float(mesh_faces.visibility[1, 4]), 3)
    assert (
        face["blendshapes"]["jawOpen"]
        == row["jawOpen"]
        == round(float(mesh_faces.blendshapes["jawOpen"][1]), 3)
    )
    assert face["gaze_pitch"] == row["gaze_pitch"] == pytest.approx(mesh_faces.gaze[1, 1], abs=0.051)
    assert face["left_eye_openness"] == pytest.approx(mesh_faces.eye_openness[1, 1], abs=0.001)
    assert mesh_faces[:0].to_table()[0] == mesh_faces.to_table()[0]
