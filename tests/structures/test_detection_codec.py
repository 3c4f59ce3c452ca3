import numpy as np
import pytest

from paddle_facekp.structures import detection_codec as codec


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("level", codec.LEVELS)
def test_decode_inverts_encode(level, seed):
    rng = np.random.default_rng(seed)
    centre, side, roll = (
        rng.uniform(20, 108, 2),
        rng.uniform(level.min_size, level.max_size),
        rng.uniform(-3, 3),
    )
    box = np.r_[centre - (0.4 * side, side / 2), centre + (0.4 * side, side / 2)]
    maps = codec.encode(box[None], np.array([False]), level, 128, np.array([roll]))[: codec.CHANNELS]
    maps[0] = np.where(maps[0] > 0.9, 5, -5)
    maps = maps.reshape(codec.CHANNELS, -1, 128 // level.stride)
    candidates = np.array(codec.decode(maps, level, 0.5))
    assert len(candidates)
    np.testing.assert_allclose(candidates[:, 1:5], [box] * len(candidates), atol=1e-3)
    np.testing.assert_allclose(candidates[:, 5], roll, atol=1e-5)
    in_image = (box + (32, 16, 32, 16) + 0.5) * 4 - 0.5
    np.testing.assert_allclose(codec.decode(maps, level, 0.5, 4, 32, 16)[0][1:5], in_image, atol=1e-2)


def test_a_face_below_the_level_sets_only_the_small_face_target():
    targets = codec.encode(np.array([[40.0, 40, 47, 47]]), np.array([False]), codec.LEVELS[0], 128)
    assert targets[codec.SMALL_FACE_CHANNEL].max() == 1
    assert (targets[0] * targets[codec.SCORE_WEIGHT]).max() == 0
    assert targets[codec.ROLL_WEIGHT].max() == 0
