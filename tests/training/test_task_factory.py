"""What a run trains on, and the model that it starts from."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from paddle_facekp import FacekpError, Predictor
from paddle_facekp.cli import facekp
from paddle_facekp.data.practice import make_practice_set
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.images import read_image, sample_photo, write_image
from paddle_facekp.models.card import BUNDLED, read_card, write_card
from paddle_facekp.models.factory import build_network
from paddle_facekp.training.config import load_config
from paddle_facekp.training.dataset_splits import read_splits
from paddle_facekp.training.prediction_cache import PredictionCache
from paddle_facekp.training.task_factory import build_task

from .trainer_helpers import SHORT, TINY, TINY_SPATIAL, run_training, write_table

ONE_STEP = "train.epochs=1", "data.limit=4"


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return make_practice_set(tmp_path_factory.mktemp("practice"), 24)


@pytest.fixture(scope="module")
def three_points(labels):
    faces = read_annotations(labels)
    return write_table(labels.with_name("three.csv"), faces.images, faces.points[:, [36, 45, 30]], "abc")


@pytest.fixture
def unlabelled(tmp_path):
    (tmp_path / "unlabelled").mkdir()
    return Path(shutil.copy(sample_photo(), tmp_path / "unlabelled"))


def create_task(*overrides):
    return build_task(load_config(None, overrides), None, PredictionCache(None))[0]


def test_labels_alone_fine_tune_the_bundled_model_for_other_points(three_points, tmp_path):
    settings = [str(three_points), f"out={tmp_path}", *SHORT, "train.epochs=1", "train.min_steps=30"]
    result = CliRunner().invoke(facekp, ["train", *settings])
    assert result.exit_code == 0, result.output
    card = read_card(tmp_path / "best")
    assert (card.scheme.names, card.training["started_from"]) == (("a", "b", "c"), "the model fast")
    assert "research" in card.terms
    assert card.scores["val_nme"] < 0.2


def test_faces_with_closed_eyes_are_drawn_more_often(labels, tmp_path):
    faces = read_annotations(labels)
    points = np.tile(Predictor()(sample_photo()).points, (3, 1, 1))
    points[1, [37, 38]] = points[1, [41, 40]]
    table = write_table(tmp_path / "blink.csv", faces.images[:3], points, faces.scheme.names)
    settings = f"data.train={table}", "data.val_fraction=0", "data.check_labels=false"
    assert create_task(*settings, "train.expression_repeats=3").indices.tolist() == [0, 1, 1, 1, 2]


def test_init_and_another_network_conflict(labels, tmp_path):
    with pytest.raises(FacekpError, match="set only one"):
        run_training(labels, tmp_path / "run", "init=fast")
    assert not (tmp_path / "run").exists()


def test_a_fine_tuned_model_drops_the_lean(labels, tmp_path):
    initial = run_training(labels, tmp_path / "initial", *ONE_STEP, base=TINY_SPATIAL).folder / "best"
    card = read_card(initial)
    write_card(initial, replace(card, preprocessing=replace(card.preprocessing, lean=[[0.01, 0]] * 68)))
    run_training(labels, tmp_path / "run", *ONE_STEP, f"init={initial}", base=TINY_SPATIAL)
    assert read_card(tmp_path / "run" / "best").preprocessing.lean is None


def test_sets_of_different_schemes_train_one_head_each(labels, three_points, tmp_path):
    sets = f"[{labels}, {three_points}]"
    scores = run_training(sets, tmp_path, "train.epochs=1", base=TINY_SPATIAL).scores
    first, second = read_card(tmp_path / "best").head_names
    assert scores["val_nme"] == pytest.approx((scores[f"val_nme/{first}"] + scores[f"val_nme/{second}"]) / 2)
    for name, count in (first, 68), (second, 3):
        faces = Predictor(tmp_path, scheme=name)(sample_photo(), [[180, 80, 270, 170]])
        assert faces.points.shape == (1, count, 2)
    with pytest.raises(FacekpError, match="has one head"):
        run_training(sets, tmp_path / "regression")


def test_a_sample_has_targets_only_for_its_own_head(labels, three_points):
    task = create_task(f"data.train=[{labels}, {three_points}]", *TINY_SPATIAL, "augment.faceless=0")
    for index, head in zip((0, len(task.dataset) - 1), task.card.head_names, strict=True):
        assert {name.split("/")[0] for name in task.dataset[index]} == {"image", head}


def test_no_head_trains_on_the_validation_images_of_another(labels, three_points):
    config = load_config(None, [f"data.train=[{labels}, {three_points}]", "data.val_fraction=0.2"])
    splits = read_splits(config.data, seed=0)
    train, val = (
        {image for split in splits for image in getattr(split, name).images} for name in ("train", "val")
    )
    assert train
    assert val
    assert not train & val


def test_a_label_offset_is_corrected_before_flipping(labels, tmp_path):
    faces = read_annotations(labels)
    shifted = write_table(tmp_path / "shifted.csv", faces.images, faces.points + (3, -1), faces.scheme.names)
    settings = *TINY_SPATIAL, "data.val_fraction=0", "data.scheme=68", "augment.faceless=0"
    expected = create_task(f"data.train={labels}", *settings).dataset
    corrected = create_task(f"data.train={{path: {shifted}, label_offset: [3, -1]}}", *settings).dataset
    for index in range(8):
        np.testing.assert_allclose(corrected[index]["68/points"], expected[index]["68/points"], atol=1e-4)


@pytest.mark.parametrize(("option", "expected"), [("", np.nan), (", missing: turned_away", 0)])
def test_a_missing_point_is_invisible_only_if_the_config_says_so(option, expected, labels, tmp_path):
    faces = read_annotations(labels)
    points = faces.points[:, [36, 45, 30, 8]]
    points[0, 3] = np.nan
    table = write_table(tmp_path / "gaps.csv", faces.images, points, "abcd")
    task = create_task(
        f"data.train={{path: {table}{option}}}", *TINY_SPATIAL, "data.val_fraction=0", "augment.faceless=0"
    )
    np.testing.assert_equal(task.dataset[0][f"{task.card.scheme.name}/visibility"][3], expected)


def test_excluded_images_are_not_trained_on(labels):
    settings = f"data.train={labels}", *TINY, "data.val_fraction=0"
    assert create_task(*settings, "data.exclude=['practice000_*']").card.training["faces"] == 20
    with pytest.raises(FacekpError, match="no training image matches"):
        create_task(*settings, "data.exclude=[typo.jpg]")


def test_a_teacher_adds_faces_and_its_terms_and_a_resumed_run_keeps_them(labels, unlabelled, tmp_path):
    settings = "teacher=fast", f"data.unlabelled={unlabelled.parent}", f"data.boxed={labels}", "data.limit=4"

    def count_model_labelled_faces(epochs):
        run_training(labels, tmp_path / "run", *settings, f"train.epochs={epochs}", resume=epochs > 1)
        return read_card(tmp_path / "run" / "last").training["model_labelled_faces"]

    assert count_model_labelled_faces(1) == 1
    assert "research" in read_card(tmp_path / "run" / "last").terms
    write_image(unlabelled, np.zeros_like(read_image(unlabelled)))  # a new prediction would find no face
    assert count_model_labelled_faces(2) == 1


def test_a_detector_is_trained_and_used(labels, tmp_path):
    outcome = run_training(labels, tmp_path, "init=detector", "train.epochs=1", base=SHORT)
    assert outcome.scores["val_ap"] > 0.5
    assert len(Predictor(detector=tmp_path)(sample_photo())) == 1


def test_a_detector_trains_on_the_boxes_of_a_teacher(portrait, tmp_path):
    for index in range(4):
        write_image(tmp_path / "images" / f"{index}.png", portrait[8 * index :])
    write_image(tmp_path / "images" / "blank.png", np.zeros((64, 64, 3), np.uint8))
    settings = (
        "model.name=detector",
        "teacher=bundled",
        f"data.unlabelled={tmp_path / 'images'}",
        "data.val_fraction=0",
    )
    task = create_task(*settings)
    assert sorted(task.dataset.count_faces()) == [0, 1, 1, 1, 1]
    assert "research" in task.card.terms


def test_labels_that_do_not_match_their_images_stop_the_run_before_it_writes(labels, tmp_path):
    faces = read_annotations(labels)
    table = write_table(tmp_path / "swapped.csv", faces.images, faces.points[..., ::-1], faces.scheme.names)
    with pytest.raises(FacekpError, match=r"data\.check_labels=false"):
        run_training(table, tmp_path / "run", "data.check_labels=true")
    assert not (tmp_path / "run").exists()
    assert create_task(f"data.train={table}", *TINY).card.training["faces"] > 0


def test_the_same_points_in_another_order_join_the_same_head(labels, three_points, tmp_path):
    faces = read_annotations(three_points)
    reordered = write_table(tmp_path / "reordered.csv", faces.images, faces.points[:, ::-1], "CBA")
    (split,) = read_splits(load_config(None, [f"data.train={three_points}", f"data.val={reordered}"]).data, 0)
    np.testing.assert_array_equal(split.val.points, split.train.points)


def test_a_mesh_teacher_labels_all_targets_and_its_detector_is_inherited(labels, unlabelled, tmp_path):
    settings = (
        "teacher=mesh",
        f"data.unlabelled={unlabelled.parent}",
        "data.val_fraction=0",
        "augment.faceless=0",
    )
    task = create_task(*TINY_SPATIAL, "model.head=mesh", *settings)
    sample = task.dataset[0]
    for name, shape in (
        ("points", (478, 2)),
        ("depth", (478,)),
        ("blendshapes", (52,)),
        ("visibility", (478,)),
    ):
        assert task.shapes[f"478/{name}"] == sample[f"478/{name}"].shape == shape
        assert np.isfinite(sample[f"478/{name}"]).all()
    assert task.card.detector == "mesh_detector"


def test_init_mesh_opens_no_research_only_model(three_points, tmp_path, monkeypatch):
    opened = set()
    read_bytes = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: opened.add(path) or read_bytes(path))
    run_training(three_points, tmp_path, "init=mesh", *ONE_STEP, "data.check_labels=true", base=SHORT)
    assert {path.parent.name for path in opened if path.is_relative_to(BUNDLED)} == {"mesh", "mesh_detector"}
    card = read_card(tmp_path / "best")
    assert card.detector == "mesh_detector"
    assert card.sources == read_card(BUNDLED / "mesh").sources
    assert read_card(BUNDLED / "mesh").terms in card.terms


@pytest.mark.parametrize("name", ["fast", "accurate", "detector", "mesh", "mesh_detector"])
def test_a_config_has_the_architecture_of_its_bundled_model(name):
    card, config = read_card(BUNDLED / name), load_config(name)
    configured = build_network(replace(card, architecture=config.model)).state_dict()
    expected = build_network(card).state_dict()
    for key, tensor in expected.items():
        assert configured[key].shape == tensor.shape
    assert all(".visibility." in key for key in configured.keys() - expected.keys())
    assert config.input.size in (None, card.preprocessing.size)
