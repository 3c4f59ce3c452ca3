import json

import pytest

from paddle_facekp import FacekpError
from paddle_facekp.models.card import CARD_FILE, get_onnx_file_name, read_card, write_card
from paddle_facekp.structures.preprocessing import Preprocessing


def test_each_head_keeps_its_scheme_mean_shape_and_preprocessing(create_card, tmp_path):
    card = create_card([68, 5, 98])
    card.other_heads[0].preprocessing = Preprocessing(32, margin=2.5)
    write_card(tmp_path, card)
    assert read_card(tmp_path) == read_card(tmp_path, 68) == card
    selected = read_card(tmp_path, 5)
    assert selected.head_names == ["5", "68", "98"]
    assert (len(selected.scheme), len(selected.mean_shape), selected.preprocessing.margin) == (5, 5, 2.5)
    assert selected.select_head("98").preprocessing == card.preprocessing
    with pytest.raises(FacekpError, match="no scheme '15': choose from 68, 5, 98"):
        read_card(tmp_path, 15)


def test_onnx_file_names_stay_inside_the_directory(create_card):
    names = [get_onnx_file_name(create_card([68, 98]), scheme) for scheme in (None, 68, 98, "../a")]
    assert names == ["model.onnx", "model.onnx", "model-98.onnx", "model-..%2Fa.onnx"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields.update(format_version=99), "upgrade"),
        (lambda fields: fields.update(task="pose"), "task must be"),
        (lambda fields: fields.update(architecture=7), "invalid model card"),
        (lambda fields: fields.update(mean_shape=[[0, 0]]), "mean_shape must hold"),
        (lambda fields: fields.update(terms="x" * 2**23), "limit of 8 MB"),
        (lambda fields: fields.update(other_heads=[{"scheme": fields["scheme"]}]), "must be unique"),
        (lambda fields: fields.update(other_heads=[{"scheme": fields["scheme"]}] * 16), "the limit is 16"),
        (lambda fields: fields["scheme"].update(names=["a"] * 10_001), "the limit is 10,000"),
        (lambda fields: fields["preprocessing"].update(lean=[[0, 0]] * 4), "lean must hold"),
        (lambda fields: fields["preprocessing"].update(lean=[[0, float("nan")]] * 5), "lean must hold"),
        (lambda fields: fields["preprocessing"].update(lean=[[0], [0, 0]]), CARD_FILE),
        (lambda fields: fields["preprocessing"].update(lean="left"), CARD_FILE),
        (lambda fields: fields["preprocessing"].update(shift=float("nan")), "shift"),
    ],
)
def test_invalid_field_is_refused(create_card, tmp_path, change, message):
    write_card(tmp_path, create_card())
    fields = json.loads((tmp_path / CARD_FILE).read_bytes())
    change(fields)
    (tmp_path / CARD_FILE).write_text(json.dumps(fields))
    with pytest.raises(FacekpError, match=message):
        read_card(tmp_path)


@pytest.mark.parametrize("text", ["", '{"format_version": 3, "ta', "[]", "[" * 100_000], ids=len)
def test_invalid_json_is_refused(tmp_path, text):
    (tmp_path / CARD_FILE).write_text(text)
    with pytest.raises(FacekpError, match="invalid model card"):
        read_card(tmp_path)
