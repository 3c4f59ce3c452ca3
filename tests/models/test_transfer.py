import numpy as np
import pytest

from paddle_facekp.backend import paddle
from paddle_facekp.models.factory import build_network, weights_of
from paddle_facekp.models.transfer import derive_architecture, transfer_weights
from paddle_facekp.structures.schemes import Scheme, get_scheme

IMAGES = np.random.default_rng(0).random((4, 3, 32, 32), np.float32)


def predict_points(network, head_name):
    network.eval()
    return network(paddle.to_tensor(IMAGES))[head_name]["points"].numpy()


def test_head_of_the_same_scheme_is_copied_and_gains_visibility(create_card, create_network):
    source_card = create_card([68, 98], visibility=False)
    source = create_network(source_card)
    network = build_network(create_card([98], derive_architecture(source_card, get_scheme(98))))
    transfer_weights(source, network, IMAGES, {})
    np.testing.assert_array_equal(predict_points(network, "98"), predict_points(source, "98"))
    assert "heads.98.visibility.weight" in weights_of(network)


def test_new_points_get_the_attention_of_the_nearest_points_of_the_nearest_head(create_card, create_network):
    source, network = create_network(create_card([68, 98])), build_network(create_card([5]))
    point_indices = [96, 97, 54, 76, 82]
    transfer_weights(source, network, IMAGES, {"5": predict_points(source, "98")[:, point_indices]})
    weights, expected = weights_of(network), weights_of(source)
    for key in ("queries", "readers"):
        np.testing.assert_array_equal(weights[f"heads.5.{key}"], expected[f"heads.98.{key}"][point_indices])


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 2, 1, 0, 3]])
def test_other_names_get_a_whole_head_only_if_the_point_order_is_the_same(create_card, create_network, order):
    source = create_network(create_card([5]))
    network = build_network(create_card([Scheme("5", tuple("abcde"))]))
    transfer_weights(source, network, IMAGES, {"5": predict_points(source, "5")[:, order]})
    weights, expected = weights_of(network), weights_of(source)
    np.testing.assert_array_equal(weights["heads.5.queries"], expected["heads.5.queries"][order])
    assert np.array_equal(weights["heads.5.output.weight"], expected["heads.5.output.weight"]) == (
        order == sorted(order)
    )


def test_mesh_model_initialises_a_spatial_head_at_another_size(create_card, create_network):
    source_card = create_card([68], head="mesh", anchor_indices=[0, 10, 20, 30, 40, 50], code_size=4)
    assert derive_architecture(source_card, get_scheme(68)) == source_card.architecture
    architecture = derive_architecture(source_card, get_scheme(5))
    assert architecture == create_card().architecture
    source, network = create_network(source_card), build_network(create_card([5], architecture, size=64))
    images = IMAGES.repeat(2, axis=2).repeat(2, axis=3)
    transfer_weights(source, network, images, {"5": predict_points(source, "68")[:, [50, 40, 30, 20, 10]]})
    expected = weights_of(source)["heads.68.anchors.queries"][[5, 4, 3, 2, 1]]
    np.testing.assert_array_equal(weights_of(network)["heads.5.queries"], expected)
