import cv2
import numpy as np
import pytest
from PIL import Image

from paddle_facekp import FacekpError, Faces, Scheme
from paddle_facekp.structures.boxes import compute_tight_boxes
from paddle_facekp.structures.head_pose import get_regressor_scheme, load_regressor
from paddle_facekp.structures.schemes import make_numbered_scheme
from paddle_facekp.viz import add_stickers, load_sticker
from paddle_facekp.viz.stickers import list_sticker_names

EYES = {"right_eye_center": (50, 50), "left_eye_center": (150, 50)}
MEAN_FACE = dict(zip(get_regressor_scheme().names, load_regressor()["mean_shape"], strict=True))
HEAD = Scheme("head", tuple(name for name in MEAN_FACE if not name[-1].isdigit() and "eye_outer" not in name))
VERTICES = 0.9 * (np.array([MEAN_FACE[name] for name in HEAD.names]) - MEAN_FACE["nose_top"] * (0, 1, 0.6))


def project_head(yaw=0.0, roll=0.0, size=1.0, centre=(160, 190)):
    def rotate(axis, degrees):
        return cv2.Rodrigues(np.radians(degrees) * np.array(axis, float))[0]

    rotation = rotate((0, 0, 1), roll) @ rotate((0, -1, 0), yaw)
    points = (size * VERTICES @ rotation[:2].T + centre)[None]
    return Faces(points, np.ones(points.shape[:2]), compute_tight_boxes(points), np.ones(1), HEAD)


def compute_centroid(weights):
    moments = cv2.moments(weights.astype(np.float32))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


def find_changed_pixels(before, after):
    return cv2.absdiff(before, after).max(axis=2) > 12


@pytest.fixture
def save_sticker(tmp_path):
    def save(pixels):
        Image.fromarray(pixels).save(tmp_path / "贴纸.png")
        return tmp_path / "贴纸.png"

    return save


@pytest.fixture
def dots(save_sticker):
    """A red dot on the right eye's anchor and a green one on the left's, on a transparent background."""
    pixels = np.zeros((100, 200, 4), np.uint8)
    cv2.circle(pixels, EYES["right_eye_center"], 15, (255, 0, 0, 255), cv2.FILLED)
    cv2.circle(pixels, EYES["left_eye_center"], 15, (0, 255, 0, 255), cv2.FILLED)
    return load_sticker(save_sticker(pixels), EYES)


@pytest.mark.parametrize("seed", range(8))
def test_anchors_land_on_their_landmarks_to_a_fraction_of_a_pixel(dots, seed):
    generator = np.random.default_rng(seed)
    faces = project_head(*generator.uniform((-40, -180, 0.3), (40, 180, 2.5)), generator.uniform(150, 170, 2))
    image = add_stickers(np.zeros((320, 320, 3), np.uint8), faces, dots)
    for channel, name in enumerate(EYES):
        assert compute_centroid(image[..., channel]) == pytest.approx(
            faces.points[0, HEAD.names.index(name)], abs=0.2
        )


def test_transparent_pixels_leave_no_dark_fringe(save_sticker):
    pixels = np.zeros((100, 200, 4), np.uint8)
    cv2.circle(pixels, (100, 50), 40, (255, 255, 255, 255), cv2.FILLED)
    white = np.full((320, 320, 3), 255, np.uint8)
    assert (
        add_stickers(white, project_head(roll=20, size=0.4), load_sticker(save_sticker(pixels), EYES)).min()
        >= 254
    )


def test_translucent_colour_is_blended_by_alpha(save_sticker, grey):
    sticker = load_sticker(save_sticker(np.full((100, 200, 4), (200, 0, 100, 128), np.uint8)))
    assert add_stickers(grey, project_head(), sticker)[190, 160] == pytest.approx((164, 64, 114), abs=1)


def test_fine_detail_does_not_alias_on_a_small_face(save_sticker, grey):
    checkerboard = (np.indices((400, 800)).sum(axis=0) % 2 * 255).astype(np.uint8)
    assert add_stickers(grey, project_head(roll=10, size=0.5), save_sticker(checkerboard)) == pytest.approx(
        grey, abs=6
    )


@pytest.mark.parametrize("scheme", [5, 15, 68, 98, 478])
@pytest.mark.parametrize(
    ("name", "height"), [("hat", -70), ("sunglasses", 5), ("spring_festival", 30), ("moustache", 44)]
)
def test_built_in_stickers_are_positioned_in_every_scheme(make_faces, grey, name, height, scheme):
    image = add_stickers(grey, make_faces((160, 190), scheme=scheme), name)
    assert compute_centroid(find_changed_pixels(grey, image)) == pytest.approx((160, 190 + height), abs=9)
    assert (grey == 128).all()


@pytest.mark.parametrize("name", list_sticker_names())
@pytest.mark.parametrize("scheme", [68, 478])
def test_an_upside_down_face_gets_an_upside_down_sticker(make_faces, grey, name, scheme):
    faces = make_faces((160, 190), scheme=scheme)
    expected = add_stickers(grey, faces, name)[::-1, ::-1]
    faces.points[:] = 319 - faces.points
    assert cv2.absdiff(add_stickers(grey, faces, name), expected).max() <= 8


def test_glasses_do_not_follow_the_pupils(make_faces, grey):
    faces = make_faces((160, 190), scheme=98)
    expected = add_stickers(grey, faces, "sunglasses")
    faces.points[0, 96:] += 5
    assert (add_stickers(grey, faces, "sunglasses") == expected).all()


def test_a_moustache_narrows_and_a_hat_does_not_as_the_head_turns(grey):
    def measure_width(name, yaw):
        return (
            find_changed_pixels(grey, add_stickers(grey, project_head(yaw, size=0.8), name)).any(axis=0).sum()
        )

    assert measure_width("moustache", 45) / measure_width("moustache", 0) == pytest.approx(0.71, abs=0.04)
    assert measure_width("hat", 45) / measure_width("hat", 0) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("yaw", [-80, 80])
def test_glasses_in_profile_have_an_arm_that_runs_to_the_ear(grey, yaw):
    mask = find_changed_pixels(grey, add_stickers(grey, project_head(yaw), "sunglasses"))
    offsets = (np.flatnonzero(mask.any(axis=0)) - 160) * np.sign(yaw)
    assert offsets.min() < -65 and offsets.max() < 35 and (abs(np.diff(offsets)) == 1).all()


def test_the_far_cheek_fades_out(grey):
    def count_layers(yaw):
        columns = find_changed_pixels(grey, add_stickers(grey, project_head(yaw), "spring_festival")).any(
            axis=0
        )
        return (np.diff(columns.astype(int)) == 1).sum()

    assert [count_layers(yaw) for yaw in (-50, 0, 50)] == [1, 2, 1]


@pytest.mark.parametrize("centre", [(0, 0), (319, 160), (160, 380), (-250, -250)])
def test_a_sticker_at_the_border_is_the_whole_one_cut_off(grey, centre):
    large = np.full((1120, 1120, 3), 128, np.uint8)
    whole = add_stickers(large, project_head(roll=30, centre=np.add(centre, 400)), *list_sticker_names())
    cut = add_stickers(grey, project_head(roll=30, centre=centre), *list_sticker_names())
    assert cv2.absdiff(cut, whole[400:720, 400:720]).max() <= 8


def test_every_face_gets_one_and_unusable_points_get_none(make_faces, grey):
    faces = make_faces((70, 60), (250, 60), (160, 200), (160, 200))
    faces.points[2], faces.points[3] = np.nan, 200
    mask = find_changed_pixels(grey, add_stickers(grey, faces, "sunglasses"))
    assert mask[60, 45] and mask[60, 275] and not mask[120:].any()
    assert (add_stickers(grey, faces[:0], "hat") == grey).all()


def test_in_place_paints_the_array_given(grey):
    assert (
        np.shares_memory(add_stickers(grey, project_head(), "hat", in_place=True), grey)
        and (grey != 128).any()
    )


def test_unnamed_points_take_numbered_anchors_but_no_built_in_sticker(save_sticker, grey):
    points = np.array([[[100.0, 100], [200, 100]]])
    faces = Faces(points, np.ones((1, 2)), compute_tight_boxes(points), np.ones(1), make_numbered_scheme(2))
    bar = load_sticker(save_sticker(np.zeros((11, 101), np.uint8)), {0: (0, 5), 1: (100, 5)})
    assert find_changed_pixels(grey, add_stickers(grey, faces, bar)).sum() == 11 * 101
    with pytest.raises(FacekpError, match="sticker hat: unknown landmark"):
        add_stickers(grey, faces, "hat")


@pytest.mark.parametrize(
    ("anchors", "message"),
    [
        ({"nose_tip": (5, 5)}, "at least two"),
        ({"nose_tip": (5, 5), "chin": (5, np.nan)}, "at least two"),
        ({"left_eye": (1, 5), "right_eye": (9, 5)}, "subject's own"),
    ],
)
def test_unusable_anchors_are_refused(save_sticker, anchors, message):
    with pytest.raises(FacekpError, match=message):
        load_sticker(save_sticker(np.zeros((10, 10, 4), np.uint8)), anchors)


def test_wrong_names_and_files_are_explained(save_sticker):
    cut = save_sticker(np.random.default_rng(0).integers(256, size=(64, 64, 4), dtype=np.uint8))
    cut.write_bytes(cut.read_bytes()[:2000])
    for name, message in [
        ("mustache", "did you mean 'moustache'"),
        ("no.png", "no such file"),
        (cut, "damaged"),
    ]:
        with pytest.raises(FacekpError, match=message):
            load_sticker(name)
