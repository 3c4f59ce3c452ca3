import numpy as np
import pytest

pytest.importorskip("paddle")

from paddle_facekp import FacekpError
from paddle_facekp.backend import paddle
from paddle_facekp.models.inspection import count_weights, feature_maps, filters, summarize_layers

nn = paddle.nn


@pytest.fixture
def network():
    stem = nn.Sequential(nn.Conv2D(3, 4, 3, 2, 1), nn.BatchNorm2D(4), nn.ReLU())
    depthwise = nn.Conv2D(4, 4, 3, groups=4, bias_attr=False)
    return nn.Sequential(
        ("stem", stem), ("deep", depthwise), ("flat", nn.Flatten()), ("out", nn.Linear(16, 10))
    )


def test_sizes_weights_and_flops_match_a_manual_count(network):
    assert summarize_layers(network, (3, 8, 8)) == [
        ("stem.0", "Conv2D", (4, 4, 4), 112, 2 * 16 * 4 * 27),
        ("stem.1", "BatchNorm2D", (4, 4, 4), 8, 0),
        ("stem.2", "ReLU", (4, 4, 4), 0, 0),
        ("deep", "Conv2D", (4, 2, 2), 36, 2 * 4 * 4 * 9),
        ("flat", "Flatten", (16,), 0, 0),
        ("out", "Linear", (10,), 170, 320),
    ]
    assert count_weights(network) == 326


def test_feature_maps_are_the_blocks_output_and_leave_the_network_unchanged(network):
    image = np.random.default_rng(0).random((3, 8, 8), np.float32)
    maps = feature_maps(network, "stem", image)
    assert network.training and not network.stem[1]._mean.numpy().any()
    network.eval()
    assert maps == pytest.approx(network.stem(paddle.to_tensor(image[None])).numpy()[0])


def test_a_blocks_filters_are_those_of_its_first_convolution(network):
    assert (filters(network, "stem") == network.stem[0].weight.numpy()).all()


def test_layer_name_may_omit_its_first_part_and_a_neck_gives_its_map(create_card, create_network):
    network, image = create_network(create_card()), np.zeros((3, 32, 32), np.float32)
    np.testing.assert_array_equal(filters(network, "stages.0"), filters(network, "backbone.stages.0.0.0"))
    assert feature_maps(network, "neck", image).shape == (8, 4, 4)


def test_unsuitable_layers_are_refused(network):
    with pytest.raises(FacekpError, match="did you mean 'deep'"):
        filters(network, "depe")
    with pytest.raises(FacekpError, match="no filters"):
        filters(network, "out")
    with pytest.raises(FacekpError, match="no feature maps"):
        feature_maps(network, "out", np.zeros((3, 8, 8), np.float32))
