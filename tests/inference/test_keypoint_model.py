import shutil
from dataclasses import replace

import numpy as np
import pytest

from paddle_facekp import Predictor
from paddle_facekp.inference.keypoint_model import KeypointModel
from paddle_facekp.models.card import find_model, read_card, write_card
from paddle_facekp.structures.blendshapes import BLENDSHAPE_MIRROR

ROIS = [(263.0, 235.0, 140.0, 0.0), (255.0, 228.0, 150.0, 0.2), (275.0, 240.0, 135.0, -0.3)]


def open_model(name, canonical_flip):
    card = read_card(directory := find_model(name))
    preprocessing = replace(card.preprocessing, flip_test=True, canonical_flip=canonical_flip)
    return KeypointModel(directory, replace(card, preprocessing=preprocessing), "cpu", 1)


def record_inputs(model):
    runtime, inputs = model._runtime, []
    model._runtime = lambda images: inputs.extend(images) or runtime(images)
    return inputs


@pytest.mark.parametrize("name", ["fast", "mesh"])
@pytest.mark.parametrize(("canonical_flip", "run_count"), [(False, 2), (True, 1)])
def test_a_mirrored_image_gives_mirrored_outputs(portrait, name, canonical_flip, run_count):
    model, last_column = open_model(name, canonical_flip), portrait.shape[1] - 1
    inputs = record_inputs(model)
    expected = model.predict_rois(portrait, ROIS, model.photo_orientation)
    assert len(inputs) == run_count * len(ROIS)
    rois = [(last_column - x, y, side, -roll) for x, y, side, roll in ROIS]
    actual = model.predict_rois(portrait[:, ::-1].copy(), rois, model.photo_orientation)
    actual["points"] = actual["points"] * (-1, 1) + (last_column, 0)
    mirror = list(model.card.scheme.mirror)
    indices = {"scores": ..., "blendshapes": np.s_[:, list(BLENDSHAPE_MIRROR)]}
    for key, values in actual.items():
        tolerance = 0.1 if key in ("points", "depth") else 0.02
        np.testing.assert_allclose(values[indices.get(key, np.s_[:, mirror])], expected[key], atol=tolerance)


def test_each_crop_of_a_batch_has_its_own_canonical_orientation(portrait):
    model, image = open_model("fast", True), np.hstack([portrait, portrait[:, ::-1]])
    last_column = image.shape[1] - 1
    rois = [ROIS[0], (last_column - ROIS[0][0], *ROIS[0][1:])]
    left, right = model.predict_rois(image, rois, model.photo_orientation)["points"]
    np.testing.assert_allclose(
        right[list(model.card.scheme.mirror)] * (-1, 1) + (last_column, 0), left, atol=0.1
    )


def test_canonical_flip_changes_photos_but_not_tracking(portrait, tmp_path):
    directory, results = shutil.copytree(find_model("fast"), tmp_path / "model"), []
    for canonical_flip in False, True:
        write_card(directory, open_model("fast", canonical_flip).card)
        predictor = Predictor(directory)
        tracked = [
            faces.points[0]
            for image in (portrait, portrait[:, ::-1])
            for faces in predictor.track([image] * 3)
        ]
        results.append((predictor(portrait).points, tracked))
    (photo, tracked), (canonical_photo, canonical_tracked) = results
    np.testing.assert_array_equal(canonical_tracked, tracked)
    assert 0 < np.abs(canonical_photo - photo).mean() < 5
