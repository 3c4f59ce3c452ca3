import pytest

from paddle_facekp import FacekpError
from paddle_facekp.training.config import load_config, serialize_config
from paddle_facekp.training.config_parsing import RECIPE_DIRECTORY


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.yaml")))
def test_a_recipe_loads_by_name_and_from_its_resolved_copy(name, tmp_path):
    config = load_config(name, ["data.root=sets"])
    (tmp_path / "config.yaml").write_text(serialize_config(config))
    assert load_config(tmp_path / "config.yaml") == config
    assert "sets/" in str(config.data.train or config.data.unlabelled)


def test_resnet50_has_the_tutorial_settings():
    config = load_config("configs/resnet50.yaml")
    train = config.train
    assert (train.epochs, train.batch_size, train.learning_rate, train.weight_decay) == (50, 64, 1e-3, 5e-4)
    assert (train.optimizer, train.loss, config.pretrained) == ("adam", "smooth_l1", True)
    assert (config.framing.photo_side, config.input.size, config.input.grey) == (256, 224, True)


def test_without_a_network_the_bundled_one_is_fine_tuned():
    assert load_config().init == "fast"
    assert load_config("compact").init is None


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "did you mean 'train.epochs'"),
        ("epochs=3", "did you mean 'train.epochs'"),
        ("train.epochs=many", "train.epochs"),
        ("train.epochs=0", "above 0"),
        ("data.val_fraction=1", "below 1"),
        ("augment.cover=30", "from 0 to 1"),
        ("train.optimizer=adan", "adam"),
        ("input.channels=1", "input.grey"),
        ("format_version=99", "upgrade"),
    ],
)
def test_an_invalid_setting_is_reported(override, message):
    with pytest.raises(FacekpError, match=message):
        load_config("compact", [override])


@pytest.mark.parametrize("contents", [b"a: [", b"- 1\n- 2\n", b"\xff\xfe\x00", b"train: 3", b"7", b""])
def test_an_invalid_file_is_reported(contents, tmp_path):
    (tmp_path / "mine.yaml").write_bytes(contents)
    with pytest.raises(FacekpError, match=r"mine\.yaml"):
        load_config(tmp_path / "mine.yaml")


def test_a_file_saved_on_windows(tmp_path):
    (tmp_path / "mine.yaml").write_bytes("\ufeffdata:\r\n  train: 人脸.csv\r\n\r\n".encode())
    assert load_config(tmp_path / "mine.yaml").data.train == "人脸.csv"


def test_a_config_inherits_from_recipes_and_from_files_beside_it(tmp_path):
    (tmp_path / "base.yaml").write_text("_base_: conv4\ntrain: {epochs: 3, batch_size: 5}")
    (tmp_path / "child.yaml").write_text("_base_: [base.yaml]\ntrain: {epochs: 4}\nmodel: {name: compact}")
    config = load_config(tmp_path / "child.yaml")
    assert (config.train.epochs, config.train.batch_size, config.framing.kind) == (4, 5, "stretch")
    assert config.model == {"name": "compact"}
    (tmp_path / "base.yaml").write_text("_base_: child.yaml")
    with pytest.raises(FacekpError, match="cycle"):
        load_config(tmp_path / "child.yaml")


@pytest.mark.parametrize("text", ["0106", "1e3", "no", "1_000", "12:30", "2024-01-06", "1.10"])
def test_text_settings_are_not_parsed_as_numbers(text, tmp_path):
    (tmp_path / "mine.yaml").write_text(f"out: {text}\ndata:\n  train: {text}\n  test_groups:\n  - {text}")
    overrides = [f"out={text}", f"data.train={text}", f"data.test_groups=[{text}]"]
    (tmp_path / "stored.yaml").write_text(serialize_config(load_config(overrides=overrides)))
    for config in load_config(tmp_path / "mine.yaml"), load_config(tmp_path / "stored.yaml"):
        assert (config.out, config.data.train, config.data.test_groups) == (text, text, [text])


def test_numbers_are_decimal_and_override_text_is_literal():
    config = load_config(
        overrides=["seed=010", "data.terms=Mine: see #3", "model.rate=1e-3", "pretrained=false"]
    )
    assert (config.seed, config.data.terms) == (10, "Mine: see #3")
    assert (config.model, config.pretrained) == ({"rate": 0.001}, False)


@pytest.mark.parametrize("value", ["${oc.env:HOME}", "a ${ oc.env:HOME }", "${${data.root}:HOME}"])
def test_only_config_keys_interpolate(value, tmp_path):
    (tmp_path / "shared.yaml").write_text(f"model: {{name: ['{value}']}}")
    for arguments in (tmp_path / "shared.yaml", []), (None, [f"data.terms={value}"]):
        with pytest.raises(FacekpError, match="only config keys interpolate"):
            load_config(*arguments)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{path: a, label_ofset: [1, 0]}", "did you mean 'label_offset'"),
        ("{path: a, label_offset: [1]}", r"\[x, y\]"),
        ("{path: a, label_offset: 1}", "data.train"),
        ("{path: a, missing: turned}", "turned_away"),
        ("{scheme: 68}", "path"),
    ],
)
def test_an_invalid_option_of_a_set_is_reported(entry, message):
    with pytest.raises(FacekpError, match=message):
        load_config(overrides=[f"data.train=[{entry}]"])


def test_format_1_keeps_ignoring_geometric_augmentation_of_whole_images(tmp_path):
    (tmp_path / "old.yaml").write_text(
        "format_version: 1\nframing: {kind: photo}\naugment: {roll: 50, zoom: 0.3}"
    )
    augment = load_config(tmp_path / "old.yaml").augment
    assert (augment.roll, augment.zoom, augment.flip) == (0, 0, True)
    assert load_config(tmp_path / "old.yaml", ["augment.roll=5"]).augment.roll == 5
