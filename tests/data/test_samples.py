"""The trainer's pipeline, from annotations to batches."""

import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from paddle_facekp import CenterCrop, FacialKeypointsDataset, GrayNormalize, Resize, ToCHW
from paddle_facekp.backend import paddle
from paddle_facekp.data.cache import PatchCache
from paddle_facekp.data.dataset import KeypointTargetDataset
from paddle_facekp.data.detection_dataset import DetectionDataset
from paddle_facekp.data.readers.assemble import assemble_annotations
from paddle_facekp.data.sampler import BatchLoader, EpochDataset, collate_samples
from paddle_facekp.data.samples import FaceLoader, NegativeLoader, compute_label_rois
from paddle_facekp.data.transforms.pipeline import FRAMINGS, Augmentation, Framing
from paddle_facekp.structures.preprocessing import Preprocessing
from paddle_facekp.structures.schemes import Scheme
from paddle_facekp.structures.shapes import compute_mean_shape
from paddle_facekp.training.dataset_splits import convert_to_boxes

SCHEME = Scheme("dots", ("right", "left", "chin"), mirror=(1, 0, 2))
POINTS = np.array([[120.0, 130], [180, 130], [150, 180]])
GEOMETRY_ONLY = Augmentation(color=0, degrade=0, cover=0, faceless=0)


def make_dot_faces(scheme=SCHEME, scale=1, count=1):
    """Faces whose points are a red, a green and a blue dot."""
    image = np.zeros((300 * scale, 320 * scale, 3), np.uint8)
    for point, color in zip(POINTS * scale, np.eye(3) * 255, strict=True):
        cv2.circle(image, point.astype(int).tolist(), 5 * scale, color.tolist(), -1)
    boxes = [np.array([110, 110, 190, 190]) * scale] * count
    return assemble_annotations(
        Path(), [image] * count, np.tile(POINTS * scale, (count, 1, 1)), scheme, boxes=boxes
    )


def make_loader(faces=None, kind="face", margin=2.6, **options):
    shape = compute_mean_shape(POINTS[None])
    return FaceLoader(
        faces or make_dot_faces(), Preprocessing(96, margin), shape, Framing(kind, 110), **options
    )


def draw_samples(loader, augmentation=GEOMETRY_ONLY, count=20, negatives=None):
    dataset = KeypointTargetDataset(loader, augmentation, negatives)
    return [dataset[0] for _ in range(count)]


def locate_dots(planes):
    return np.array([(dot["m10"] / dot["m00"], dot["m01"] / dot["m00"]) for dot in map(cv2.moments, planes)])


def is_flipped(sample):
    return bool(np.linalg.det(sample["matrix"][:, :2]) < 0)


@pytest.mark.parametrize(("kind", "scale"), [*((kind, 1) for kind in FRAMINGS), ("face", 8)])
def test_points_follow_the_pixels_and_flips_swap_sides(kind, scale):
    samples = draw_samples(make_loader(make_dot_faces(scale=scale), kind))
    for sample in samples:
        dots = locate_dots(sample["image"])[[1, 0, 2] if is_flipped(sample) else ...]
        np.testing.assert_allclose(dots, sample["points"], atol=0.3)
    assert set(map(is_flipped, samples)) == {False, True}


@pytest.mark.parametrize("kind", FRAMINGS)
def test_every_framing_rolls_and_zooms(kind):
    samples = draw_samples(make_loader(kind=kind), replace(GEOMETRY_ONLY, flip=False, stretch=0))
    eyes = np.array([complex(*(sample["points"][1] - sample["points"][0])) for sample in samples])
    assert np.ptp(np.angle(eyes)) > 0.3
    assert abs(eyes).max() > 1.15 * abs(eyes).min()


def test_the_trainer_input_equals_that_of_the_public_transforms():
    faces, steps = make_dot_faces(), [Resize(110), CenterCrop(96), GrayNormalize(40, 20), ToCHW()]
    image, points = FacialKeypointsDataset(faces, transform=paddle.vision.transforms.Compose(steps))[0]
    preprocessing = Preprocessing(96, grey=True, label_mean=40, label_std=20)
    (sample,) = draw_samples(replace(make_loader(faces, "photo"), preprocessing=preprocessing), None, 1)
    np.testing.assert_array_equal(sample["image"], image)
    np.testing.assert_allclose(sample["points"].ravel(), points, rtol=1e-5)


def test_a_scheme_without_mirror_pairs_is_not_flipped():
    assert not any(map(is_flipped, draw_samples(make_loader(make_dot_faces(replace(SCHEME, mirror=None))))))


@pytest.mark.parametrize("kind", FRAMINGS)
def test_crops_without_augmentation_are_deterministic(kind):
    first, second = draw_samples(make_loader(kind=kind), None, 2)
    np.testing.assert_array_equal(first["image"], second["image"])


def test_augmentation_does_not_write_into_the_cache():
    loader = make_loader(kind="stretch")
    expected = loader.load_crop(0).image.copy()
    draw_samples(loader, Augmentation(cover=1, color=1, degrade=1))
    np.testing.assert_array_equal(loader.load_crop(0).image, expected)


def test_a_missing_point_has_no_targets():
    faces = make_dot_faces()
    faces.points[0, 2] = np.nan
    for sample in draw_samples(make_loader(faces), Augmentation(cover=1)):
        assert np.isnan(sample["points"]).any(axis=1).tolist() == [False, False, True]
        assert np.isnan(sample["visibility"]).tolist() == [False, False, True]


def test_point_targets_follow_flips_and_depth_follows_the_scale():
    faces = make_dot_faces()
    faces.covered[0, 0] = True
    targets = {"confidence": np.array([[0.2, 0.9, 0.8]]), "depth": np.array([[60.0, 0, 0]])}
    for sample in draw_samples(make_loader(faces, targets=targets), replace(GEOMETRY_ONLY, stretch=0)):
        order = [1, 0, 2] if is_flipped(sample) else [0, 1, 2]
        assert sample["point_weights"][order].tolist() == [0.1, 0.9, 0.8]
        assert sample["visibility"][order].tolist() == [0, 1, 1]
        assert sample["depth"][order][0] == pytest.approx(
            np.linalg.norm(sample["points"][0] - sample["points"][1])
        )


def test_points_outside_the_crop_or_under_an_occluder_are_invisible():
    samples = draw_samples(make_loader(margin=1), GEOMETRY_ONLY)
    points, visibility = (np.array([sample[name] for sample in samples]) for name in ("points", "visibility"))
    np.testing.assert_array_equal(visibility, (abs(points - 47.5) <= 48).all(axis=2))
    assert 0 < visibility.mean() < 1
    loader = make_loader()
    loader.load_texture = lambda rng: np.zeros((8, 8, 3), np.uint8)
    samples = draw_samples(loader, replace(GEOMETRY_ONLY, cover=1, flip=False), 60)
    for sample in samples:
        columns, rows = sample["points"].round().astype(int).T
        np.testing.assert_array_equal(sample["visibility"], sample["image"][range(3), rows, columns] > 0.5)
    assert not all(sample["visibility"].all() for sample in samples)


def test_inverted_faces_are_negatives():
    loader = make_loader()
    samples = draw_samples(loader, count=60, negatives=NegativeLoader(loader, 1, includes_inverted=True))
    assert all(not sample["is_face"] and np.isnan(sample["points"]).all() for sample in samples)
    inverted = [locate_dots(sample["image"]) for sample in samples if sample["image"].any(axis=(1, 2)).all()]
    assert len(inverted) > 5
    assert all(dots[2, 1] < dots[:2, 1].mean() for dots in inverted)


def test_the_cache_stops_growing_at_its_limit():
    cache, loads = PatchCache(1), []

    def load_patch():
        loads.append(1)
        return np.zeros(400_000, np.uint8), np.eye(2, 3)

    for key in [*range(5), *range(5)]:
        cache.get(key, load_patch)
    assert (len(loads), cache.is_full) == (5 + 3, True)


def test_ranks_partition_an_epoch_and_every_sample_has_its_own_seed():
    class RecordingDataset(KeypointTargetDataset):
        def __getitem__(self, index):
            return index, self.rng.random()

    dataset = EpochDataset(RecordingDataset(make_loader()), np.arange(24), 4, 1, seed=0, world_size=2)
    draws = set()
    for epoch in range(2):
        dataset.set_epoch(epoch)
        samplers = [paddle.io.DistributedBatchSampler(dataset, 4, 2, rank, shuffle=True) for rank in range(2)]
        samples = [dataset[index] for sampler in samplers for batch in sampler for index in batch]
        assert sorted(index for index, _ in samples) == list(range(24))
        draws.update(draw for _, draw in samples)
    assert len(draws) == 48


def test_collate_masks_the_fields_that_a_sample_lacks():
    first, second = collate_samples({"a": (2,), "b": ()}, [{"a": [1, 2]}, {"b": True, "unused": 3}])
    np.testing.assert_array_equal(first, [[1, 2], [np.nan, np.nan]])
    np.testing.assert_array_equal(second, [np.nan, 1])


def test_detection_boxes_and_rolls_follow_the_face_at_any_roll():
    faces, augmentation = convert_to_boxes(make_dot_faces()), replace(GEOMETRY_ONLY, roll=180, aligned=0)
    dataset, seen_rolls = DetectionDataset(faces, Preprocessing(128), augmentation, PatchCache(10)), []
    for _ in range(100):
        sample, boxes, _, rolls = dataset.sample_crop(0, 128)
        if len(boxes) and boxes.min() > 12 and boxes.max() < 116:
            centre, side = (boxes[0, :2] + boxes[0, 2:]) / 2, boxes[0, 2] - boxes[0, 0]
            dots = locate_dots(cv2.split(sample.image))
            assert np.linalg.norm(dots.mean(axis=0) - centre) < 0.08 * side
            down = complex(*(dots[2] - dots[:2].mean(axis=0)))
            assert abs(np.angle(down / 1j / np.exp(1j * rolls[0]))) < 0.2
            seen_rolls.append(rolls[0])
    assert np.abs(seen_rolls).max() > 2


def test_mosaic_boxes_surround_the_faces_of_their_tiles():
    faces = convert_to_boxes(make_dot_faces())
    dataset = DetectionDataset(faces, Preprocessing(128), GEOMETRY_ONLY, PatchCache(10))
    checked_tiles = set()
    for _ in range(60):
        sample, boxes, ignored, _ = dataset.sample_mosaic(0)
        for box in boxes[~ignored]:
            centre, side = (box[:2] + box[2:]) / 2, box[2] - box[0]
            left, top = origin = (centre // 64).astype(int) * 64
            if side > 16 and (box[:2] - origin).min() > 6 and (box[2:] - origin).max() < 58:
                dots = locate_dots(cv2.split(sample.image[top : top + 64, left : left + 64]))
                assert np.linalg.norm(dots.mean(axis=0) + origin - centre) < 0.1 * side
                checked_tiles.add((left, top))
    assert len(checked_tiles) == 4


@pytest.mark.skipif(sys.platform != "linux", reason="the loader has workers on Linux only")
@pytest.mark.parametrize(("free_megabytes", "expected"), [(1, False), (1024, True)])
def test_workers_use_shared_memory_only_if_it_is_large_enough(free_megabytes, expected, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=free_megabytes * 2**20))
    dataset = EpochDataset(KeypointTargetDataset(make_loader(), Augmentation()), np.arange(1), 4, 4, seed=0)
    loader, reference = (BatchLoader(dataset, {"image": (3, 96, 96)}, count) for count in (3, 0))
    assert loader.uses_shared_memory is expected
    np.testing.assert_array_equal(*([np.array(batch[0]) for batch in one] for one in (loader, reference)))


@pytest.mark.parametrize(
    ("is_turned_away", "expected_roi"), [(False, (150, 155, 60)), (True, (135, 155, 50))]
)
def test_a_missing_point_extends_the_roi_unless_it_is_turned_away(is_turned_away, expected_roi):
    faces = make_dot_faces()
    faces.points[0, 1], faces.covered[0, 1] = np.nan, is_turned_away
    rois, _ = compute_label_rois(faces, "points", compute_mean_shape(POINTS[None]))
    np.testing.assert_allclose(rois[0, :3], expected_roi)
