import pickle

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

from paddle_facekp import FacekpError, blur_faces
from paddle_facekp.images import read_image, read_image_header
from paddle_facekp.inference.anonymization import Anonymizer, OperatingPoint
from paddle_facekp.structures.blur_regions import extend_regions
from paddle_facekp.structures.detection_codec import Detections
from paddle_facekp.video import open_frames, read_frames

FACE = np.s_[80:140, 105:155]  # eyes, nose and mouth in `image`


@pytest.fixture(scope="module")
def anonymizer():
    return Anonymizer()


@pytest.fixture
def image(portrait):
    return cv2.resize(portrait, (256, 300), interpolation=cv2.INTER_AREA)


def is_blurred(result, original):
    before, after = (
        cv2.Laplacian(cv2.GaussianBlur(x[FACE], (0, 0), 1), cv2.CV_32F) for x in (original, result)
    )
    return after.std() < 0.3 * before.std()


def test_the_face_is_blurred_and_the_input_is_unchanged(anonymizer, image):
    original = image.copy()
    assert is_blurred(anonymizer.blur_image(image), image)
    assert (image == original).all()


def test_a_used_anonymizer_is_picklable(anonymizer, image):
    expected = anonymizer.find_regions(image)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(anonymizer)).find_regions(image), expected)


def test_an_image_file_keeps_its_profile_and_is_never_replaced(anonymizer, image, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(image).save(tmp_path / "a.jpg", icc_profile=profile)
    assert anonymizer.blur_file(tmp_path / "a.jpg", tmp_path / "b.jpg") >= 1
    assert is_blurred(read_image(tmp_path / "b.jpg"), image)
    assert read_image_header(tmp_path / "b.jpg").color_profile == profile
    with pytest.raises(FacekpError, match="already exists"):
        anonymizer.blur_file(tmp_path / "a.jpg", tmp_path / "a.jpg")


@pytest.mark.parametrize("suffix", [".gif", ".tif", ".mp4"])
def test_every_frame_of_a_file_is_blurred(anonymizer, image, make_video, tmp_path, suffix):
    frames, source = [np.roll(image, shift, axis=1) for shift in range(3)], tmp_path / f"a{suffix}"
    if suffix == ".mp4":
        make_video(source, frames)
    else:
        first, *others = map(Image.fromarray, frames)
        first.save(source, save_all=True, append_images=others)
    anonymizer.blur_file(source, tmp_path / f"b{suffix}")
    assert [is_blurred(frame, image) for frame in read_frames(tmp_path / f"b{suffix}")] == [True] * 3


def test_frames_without_a_detection_are_bridged(anonymizer, image, make_video, tmp_path):
    black = np.zeros_like(image)
    with open_frames(make_video(tmp_path / "a.mp4", [black, image, *[black] * 8, image])) as reader:
        assert all(len(regions) for _, regions in anonymizer.track_regions(reader))


def test_a_camera_is_not_delayed(anonymizer, image, make_video, tmp_path, monkeypatch):
    capture = cv2.VideoCapture(str(make_video(tmp_path / "a.mp4", [image] * 5)))
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: capture)
    with open_frames(0) as reader:
        _, regions = next(anonymizer.track_regions(reader))
        assert len(regions) and capture.get(cv2.CAP_PROP_POS_FRAMES) == 1


def test_a_damaged_video_yields_regions_for_its_frames_and_then_raises(
    anonymizer, image, make_video, tmp_path
):
    path = make_video(tmp_path / "a.avi", [image] * 12, codec="ffv1")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    counts = []
    with pytest.raises(FacekpError, match="damaged video"), open_frames(path) as reader:
        counts.extend(len(regions) for _, regions in anonymizer.track_regions(reader))
    assert len(counts) >= 3 and all(counts)


@pytest.mark.parametrize(
    ("scores", "expected_scores"),
    [
        ([0.9, 0.6, 0.3], [0.9, 0.6, 0.3]),
        ([0.9, 0.45, 0.3], [0.9, 0.3]),  # the weak large box exceeds the area budget
        ([0.45, 0.42, 0.1], [0.45]),
        ([0.3, 0.3, 0.3], []),
    ],
)
def test_the_operating_point(scores, expected_scores):
    boxes = np.array([[0.0, 0, 300, 300], [400, 0, 700, 300], [800, 0, 820, 20]])
    point = OperatingPoint(0.5, 0.4, 0.25, 0.005)
    regions, selected_scores = point.select_regions(Detections(boxes, np.array(scores), np.zeros(3)), 10**6)
    assert selected_scores.tolist() == expected_scores and len(regions) == len(expected_scores)


@pytest.mark.parametrize(
    ("roll", "expected_width"), [(0, 80), (np.pi / 2, 100), (-np.pi / 4, 90), (np.pi, 80)]
)
def test_a_region_covers_the_height_of_a_sideways_face(roll, expected_width):
    detections = Detections(np.array([[0.0, 0, 80, 100]]), np.ones(1), np.array([roll]))
    regions, _ = OperatingPoint(scale=1).select_regions(detections, 10**6)
    np.testing.assert_allclose(regions, [[40, 50, expected_width, 100]])


def test_a_blank_or_tiny_image_has_no_regions(anonymizer):
    for size in (1, 1), (240, 320):
        assert anonymizer.find_regions(np.full(size, 128, np.uint8)).shape == (0, 4)


def test_blur_faces_hides_a_face_too_small_for_the_predictor(predictor, image):
    scene = np.full((240, 320, 3), 110, np.uint8)
    scene[100:137, 100:132] = cv2.resize(image, (32, 37), interpolation=cv2.INTER_AREA)
    face = np.s_[110:117, 113:120]
    for faces in predictor(scene), predictor.create_tracker().update(scene):
        assert (
            np.diff(blur_faces(scene, faces)[face].mean(axis=2), 2).std()
            < 0.3 * np.diff(scene[face].mean(axis=2), 2).std()
        )


def test_only_the_region_on_a_face_grows_to_contain_its_points():
    regions = np.array([[50.0, 50, 60, 80], [200, 50, 60, 80]])
    profile, distant = [[60, 25], [90, 75]], [[400, 25], [430, 75]]
    extended = extend_regions(regions, np.array([profile, distant], float))
    np.testing.assert_allclose(extended, [[58, 50, 76, 80], [200, 50, 60, 80]])
    assert extend_regions(regions[:0], np.array([profile], float)).shape == (0, 4)


def test_points_extend_a_box_that_is_too_narrow(image, monkeypatch):
    detections = Detections(np.array([[115.0, 58, 145, 170]]), np.ones(1), np.zeros(1))
    monkeypatch.setattr(Anonymizer, "detect_candidates", lambda *_: detections)
    assert Anonymizer("mesh_detector").find_regions(image)[0, 2] == pytest.approx(33)
    assert Anonymizer().find_regions(image)[0, 2] > 70
