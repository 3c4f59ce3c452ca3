import json

import numpy as np
import pytest

from paddle_facekp import FacekpError, Scheme
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.structures.schemes import BUILTIN_SCHEMES, get_scheme


@pytest.mark.parametrize("name", BUILTIN_SCHEMES)
def test_builtin_mirrors_swap_left_and_right(name):
    scheme = get_scheme(name)
    assert len(scheme) == int(name)
    for point, twin in zip(scheme.names, scheme.mirror, strict=True):
        assert ("left" in point) == ("right" in scheme.names[twin])
    assert {scheme.mirror[point] for point in scheme.regions["left_eye"]} == set(scheme.regions["right_eye"])
    assert scheme.mirror[scheme.normalizer[0]] == scheme.normalizer[1]
    assert Scheme.from_dict(json.loads(json.dumps(scheme.to_dict()))) == scheme


@pytest.mark.parametrize("path", ["300w/afw", "drivface", "formats/coco_wflw"])
def test_mirror_pairs_fit_real_faces(real_data, path):
    faces = read_annotations(real_data / path)
    points = faces.points @ np.array([1, 1j])
    first, second = (points[:, [eye]] for eye in faces.scheme.normalizer)
    mean = ((points - (first + second) / 2) / (second - first)).mean(axis=0)
    # The jaw of a few turned heads does not average out.
    inner = np.setdiff1d(range(len(mean)), faces.scheme.regions.get("jaw", ()))
    assert np.abs(mean.imag - mean.imag[list(faces.scheme.mirror)])[inner].max() < 0.05


def test_a_short_yaml(tmp_path):
    (tmp_path / "mine.yaml").write_text("names: [r, l, nose]\nmirror: [[r, l]]\nnormalizer: [0, l]")
    assert get_scheme(tmp_path / "mine.yaml") == Scheme("mine", ("r", "l", "nose"), (1, 0, 2), (0, 1))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs 'names'"),
        ("names: [a, b", "mine.yaml"),
        ("names: [a, a]", "two points are named 'a'"),
        ("names: [a, b]\nmiror: []", "did you mean 'mirror'"),
        ("names: [eye, nose]\nmirror: [[eye, nos]]", "did you mean 'nose'"),
        ("count: 3\nmirror: [[0, 1], [1, 2]]", "no other pair"),
        ("count: 3\nmirror: [0, 1]", "list in"),
        ("count: 3\nnormalizer: [1, 1]", "two different points"),
        ("count: 3\nnames: [a]", "'count' is 3"),
        ("count: 1000000000000", "1 to 10,000"),
    ],
)
def test_a_bad_yaml_is_one_line_with_its_cause(tmp_path, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(FacekpError, match=cause) as error:
        get_scheme(tmp_path / "mine.yaml")
    assert "\n" not in str(error.value)
