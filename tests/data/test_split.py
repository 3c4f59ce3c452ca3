from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from paddle_facekp import FacekpError
from paddle_facekp.data.readers.assemble import assemble_annotations
from paddle_facekp.data.split import split_by_group


def make_faces(images, groups=None):
    """Each face's one point holds its row index."""
    points = np.arange(len(images), dtype=float).repeat(2).reshape(-1, 1, 2)
    return assemble_annotations(
        Path(), [Path(f"/frame_{image:04}.jpg") for image in images], points, None, groups=groups
    )


def get_rows(part):
    return part.points[:, 0, 0].astype(int).tolist()


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from("abcdef")), max_size=20), st.floats(0.01, 0.99))
def test_no_face_is_lost_and_no_group_or_image_is_on_both_sides(pairs, fraction):
    pairs = [*pairs, (99, "apart")]
    assume(len(pairs) > 1)
    train, validation = split_by_group(make_faces(*zip(*pairs, strict=True)), fraction)
    assert len(train) and len(validation)
    assert sorted(get_rows(train) + get_rows(validation)) == list(range(len(pairs)))
    assert set(train.groups).isdisjoint(validation.groups) and set(train.images).isdisjoint(validation.images)


def test_the_seed_decides_and_the_fraction_holds():
    people = make_faces(range(200), [str(row // 4) for row in range(200)])
    first, again, other = (get_rows(split_by_group(people, 0.2, seed)[1]) for seed in (0, 0, 1))
    assert first == again != other and len(first) == 40


@pytest.mark.parametrize("groups", [None, ["clip"] * 400])
def test_frames_of_one_video_are_held_out_in_runs(groups):
    held_out = get_rows(split_by_group(make_faces(range(400), groups), 0.1)[1])
    assert len(held_out) == 40 and (np.diff(held_out) > 1).sum() <= 3


def test_background_images_go_to_training():
    train, validation = split_by_group(replace(make_faces(range(4)), background_images=[Path("a.jpg")]), 0.5)
    assert (train.background_images, validation.background_images) == ([Path("a.jpg")], [])


@pytest.mark.parametrize(
    ("images", "fraction", "cause"), [([0, 0], 0.5, "two images"), ([0, 1], 1, "below 1")]
)
def test_impossible_splits(images, fraction, cause):
    with pytest.raises(FacekpError, match=cause):
        split_by_group(make_faces(images), fraction)
