import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from paddle_facekp import FacekpError, Faces
from paddle_facekp.data.readers.assemble import assemble_annotations
from paddle_facekp.data.repairs import apply_repair
from paddle_facekp.structures.boxes import compute_tight_boxes
from paddle_facekp.structures.canonical_face import load_canonical_face
from paddle_facekp.structures.named_points import convert_points
from paddle_facekp.structures.schemes import get_scheme, make_numbered_scheme
from paddle_facekp.training.evaluation.label_check import find_label_mismatch, require_matching_labels

COUNT = 12
SIZES = np.array([(240 + 10 * index, 330 - 12 * index) for index in range(COUNT)])[:, None]
SHAPE = convert_points(load_canonical_face().vertices[None, :, :2], get_scheme(478), get_scheme(68))[0]
SHAPE = SHAPE * (1, np.sign(SHAPE[8, 1] - SHAPE[27, 1])) / np.ptp(SHAPE[:, 0])
GENERATOR = np.random.default_rng(0)
POINTS = SHAPE * GENERATOR.uniform(70, 100, (COUNT, 1, 1)) + SIZES * GENERATOR.uniform(
    0.25, 0.75, (COUNT, 1, 2)
)


def predict(image):
    """Every pixel of an image is its index; larger values stand for an image without a face."""
    points = POINTS[image[0, 0, 0] :][:1]
    return Faces(
        points, points[..., 0] * 0 + 1, compute_tight_boxes(points), np.ones(len(points)), get_scheme(68)
    )


@pytest.fixture(params=["68", "5", "custom"])
def labels(request):
    images = [np.full((height, width, 3), index, np.uint8) for index, ((width, height),) in enumerate(SIZES)]
    labels = assemble_annotations("labels.csv", images, POINTS.copy(), get_scheme(68), groups=["a"] * COUNT)
    if request.param == "custom":
        return replace(labels.convert_scheme(get_scheme(15)), scheme=make_numbered_scheme(15))
    return labels.convert_scheme(get_scheme(request.param))


FAULTS = {
    "percent": lambda points: points / SIZES * 100,
    "scale=0.5": lambda points: points * 2,
    "size=224,224": lambda points: points / SIZES * 224,
    "swap-xy": lambda points: points[..., ::-1],
    "xxyy": lambda points: points.transpose(0, 2, 1).reshape(points.shape),
    "shift-rows=1": lambda points: np.roll(points, 1, axis=0),
    "shift-rows=-1": lambda points: np.roll(points, -1, axis=0),
    "flip-y": lambda points: points * (1, -1) + (SIZES - 1) * (0, 1),
    "rotate-90": lambda points: (points * (-1, 1) + (SIZES - 1) * (1, 0))[..., ::-1],
    "center-origin": lambda points: (points - SIZES / 2) * (1, -1),
    "offset=-30,20": lambda points: points + (30, -20),
}


@pytest.mark.parametrize("repair", FAULTS)
def test_a_fault_is_named_with_the_repair_that_undoes_it(labels, repair):
    faulty = replace(labels, points=FAULTS[repair](labels.points).copy())
    suggestion = re.search("--repair (.*)`", find_label_mismatch(faulty, "labels.csv", predict).summary)[1]
    assert suggestion.partition("=")[0] == repair.partition("=")[0]
    repaired = apply_repair(faulty, suggestion)
    assert repaired.points == pytest.approx(
        labels.points[[image[0, 0, 0] for image in repaired.images]], abs=2
    )


def test_noisy_and_incomplete_labels_pass(labels):
    points = labels.points + np.random.default_rng(0).normal(0, 2, labels.points.shape)
    points[::2, 1] = points[3] = np.nan
    assert find_label_mismatch(replace(labels, points=points), "labels.csv", predict) is None


def test_a_fault_in_a_part_of_the_file_gets_no_repair_command(labels):
    labels.points[6:] = labels.points[5:-1].copy()
    finding = find_label_mismatch(labels, "labels.csv", predict)
    assert "in a part of the file" in finding.summary and finding.cases[0] == "face 7"


@pytest.mark.parametrize("labels", ["68"], indirect=True)
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda points: points[:, list(get_scheme(68).mirror)], "--repair swap-sides"),
        (lambda points: np.roll(points, 17, axis=1), "in another order"),
        (lambda points: np.roll(points, 5, axis=0), "belong to other images"),
    ],
)
def test_faults_that_need_a_known_scheme(labels, fault, cause):
    assert cause in find_label_mismatch(replace(labels, points=fault(labels.points)), "a", predict).summary


@pytest.mark.parametrize("labels", ["68"], indirect=True)
def test_custom_points_beside_the_face_pass(labels):
    ear = POINTS[:, :3] - (25, 0)
    labels = replace(labels, scheme=make_numbered_scheme(3), points=ear, covered=labels.covered[:, :3])
    assert find_label_mismatch(labels, "labels.csv", predict) is None


def test_without_detected_faces_only_points_outside_the_image_are_a_fault(labels):
    labels = replace(labels, images=[image + COUNT for image in labels.images])
    assert (
        find_label_mismatch(replace(labels, points=np.roll(labels.points, 1, axis=0)), "a", predict) is None
    )
    assert (
        "far outside" in find_label_mismatch(replace(labels, points=labels.points * 9), "a", predict).summary
    )


def test_a_few_exif_rotated_images_among_many_are_found(labels, tmp_path):
    labels = labels.select(np.arange(120) % COUNT)
    for row in (1, 2, 5, 6):
        exif = Image.Exif()
        exif[274] = 6
        Image.fromarray(np.rot90(labels.images[row])).save(tmp_path / f"{row}.png", exif=exif)
        labels.images[row], labels.points[row] = (
            tmp_path / f"{row}.png",
            FAULTS["rotate-90"](labels.points[:COUNT])[row],
        )
    assert "--repair stored-pixels" in find_label_mismatch(labels, "labels.csv", predict).summary


def test_training_is_stopped_by_the_bundled_model(portrait, predictor):
    points = predictor(portrait).points.astype(float)
    labels = assemble_annotations("a.csv", [portrait], points, get_scheme(68), groups=["a"])
    require_matching_labels(labels, "a.csv")
    with pytest.raises(FacekpError, match=r"a\.csv.*x and y are swapped.*data\.check_labels=false"):
        require_matching_labels(replace(labels, points=points[..., ::-1]), "a.csv")
