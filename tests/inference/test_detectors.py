import numpy as np
import pytest

from paddle_facekp import FacekpError
from paddle_facekp.inference.detectors import PyramidDetector, open_detector
from paddle_facekp.inference.detectors.base import merge_detections, resize_image, transform_detections
from paddle_facekp.models.card import find_model, read_card
from paddle_facekp.structures.affine import transform_points
from paddle_facekp.structures.detection_codec import Detections


@pytest.mark.parametrize("seed", range(12))
def test_resize_matrix_maps_back_to_the_image(seed):
    rng = np.random.default_rng(seed)
    width, height, scale = *rng.integers(200, 400, 2), rng.uniform(0.1, 1.5)
    coordinates = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    resized, matrix = resize_image(coordinates, scale, flip=bool(seed % 2))
    np.testing.assert_allclose(transform_points(np.array([7, 9]), matrix), resized[9, 7], atol=0.02)


def test_flipping_negates_the_roll_and_keeps_boxes_ordered():
    detections = Detections(np.array([[10.0, 20, 30, 50]]), np.ones(1), np.array([0.4]))
    flipped = transform_detections(detections, np.array([[-1.0, 0, 99], [0, 1, 0]]))
    assert (flipped.boxes.tolist(), flipped.rolls.tolist()) == ([[69, 20, 89, 50]], [-0.4])


def test_merging_averages_rolls_across_180_degrees():
    detections = Detections(np.array([[0.0, 0, 20, 20]] * 2), np.array([0.9, 0.9]), np.array([3.1, -3.1]))
    assert abs(merge_detections(detections, 0.5).rolls) == pytest.approx([np.pi])


@pytest.mark.parametrize(("min_face", "max_megapixels"), [(24, 2.5), (96, 0.15)])
def test_a_large_empty_image_costs_few_network_pixels(min_face, max_megapixels):
    pixel_counts = []

    def run_network(images):
        pixel_counts.append(images[0, 0].size)
        return dict.fromkeys(("fine", "coarse"), np.full((1, 8, 1, 1), -9.0))

    card = read_card(find_model("detector"))
    PyramidDetector(run_network, card, min_face, 0.5).detect(np.zeros((4000, 6000, 3), np.uint8))
    assert sum(pixel_counts) < max_megapixels * 1e6
    assert max(pixel_counts) <= 1024**2


@pytest.mark.parametrize(("logit", "expected_shapes"), [(-2, []), (0, [(80, 80)]), (3, [])])
def test_only_an_uncertain_face_is_searched_again(logit, expected_shapes):
    shapes = []

    def run_network(images):
        shapes.append(images.shape[2:])
        maps = np.full((1, 8, images.shape[2] // 8, images.shape[3] // 8), -9, np.float32)
        fine = maps.copy()
        fine[0, :5, 4, 4] = logit, 0, 0, 0, 0
        return {"fine": fine, "coarse": maps[..., ::2, ::2]}

    card = read_card(find_model("detector"))
    PyramidDetector(run_network, card, 24, 0.4).detect(np.zeros((320, 512, 3), np.uint8))
    assert shapes == [(80, 128), *expected_shapes]


def test_a_yunet_download_with_another_digest_is_refused(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: __file__)
    with pytest.raises(FacekpError, match="SHA-256"):
        open_detector("yunet")
