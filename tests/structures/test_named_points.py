from dataclasses import replace

import numpy as np
import pytest

from paddle_facekp import FacekpError
from paddle_facekp.structures.named_points import convert_points, locate_named_points, match_points
from paddle_facekp.structures.schemes import Scheme, get_scheme

POINTS = np.arange(68)[:, None] * np.ones(2)


@pytest.mark.parametrize(
    ("name", "expected"), [("chin", 8), ("30", 30), ("right_eye", 38.5), ("right_eye_center", 37.5)]
)
def test_points_numbers_regions_and_midpoints_are_found(name, expected):
    assert locate_named_points(POINTS, get_scheme(68), [name]).tolist() == [[expected, expected]]


def test_a_schemes_own_point_wins_over_the_midpoint():
    assert locate_named_points(POINTS[:15], get_scheme(15), ["right_eye_center"])[0, 0] == 1


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(FacekpError, match="did you mean 'nose_tip'"):
        locate_named_points(POINTS, get_scheme(68), ["nosetip"])


def test_98_converts_to_68_through_its_subset_and_not_by_name():
    stored = replace(get_scheme(98), subsets={})  # as in an older model directory
    indices = convert_points(np.arange(98)[None], stored, get_scheme(68))[0].astype(int)
    assert indices[[1, 8, 21, 22, 30, 36, 38, 45, 48, 67]].tolist() == [2, 16, 37, 42, 54, 60, 63, 72, 76, 95]
    assert [stored.mirror[index] for index in indices] == indices[list(get_scheme(68).mirror)].tolist()


def test_68_provides_its_subset_of_98_and_the_eye_centres():
    matches = match_points(get_scheme(68), get_scheme(98))
    assert (len(matches), matches[2], matches[96], 1 in matches) == (70, [1], [36, 39], False)
    with pytest.raises(FacekpError, match="only 70 of the 98"):
        convert_points(np.zeros((1, 68, 2)), get_scheme(68), get_scheme(98))


def test_numbered_and_region_names_match_only_within_one_vocabulary():
    assert match_points(get_scheme(68), Scheme("own", ("jaw1", "left_eye", "chin", "ear"))) == {2: [8]}
    assert len(match_points(get_scheme(68), Scheme("own", ("jaw1", "left_eye", "chin")))) == 3


def test_custom_schemes_match_by_name_in_any_case_and_never_by_point_count():
    custom = Scheme("68", ("noseTip", *(f"own_{index}" for index in range(67))))
    converted = convert_points(np.arange(68)[None], get_scheme(68), custom, partial=True)[0]
    assert converted[0] == 30 and np.isnan(converted[1:]).all()
