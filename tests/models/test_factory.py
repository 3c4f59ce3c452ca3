import numpy as np
import pytest

from paddle_facekp import FacekpError
from paddle_facekp.backend import paddle
from paddle_facekp.models.card import WEIGHTS_FILE, write_card
from paddle_facekp.models.factory import build_network, load_network, make_deployable, save_model, weights_of
from paddle_facekp.structures.blendshapes import BLENDSHAPE_MIRROR

PLAIN = {"name": "plain", "convs": [[4, 3]], "dense": [4]}
KEYPOINT_SHAPES = {"points": (2, 5, 2), "confidence": (2, 5), "scores": (2,)}
SPATIAL_SHAPES = {**KEYPOINT_SHAPES, "visibility": (2, 5)}
IMAGES = np.random.default_rng(0).random((2, 3, 32, 32), np.float32)


def predict(network, card, images=IMAGES):
    outputs = make_deployable(network, card)(paddle.to_tensor(images.copy()))
    return {name: output.numpy() for name, output in outputs.items()}


@pytest.mark.parametrize(
    ("arguments", "expected_shapes"),
    [
        ({}, SPATIAL_SHAPES),
        ({"visibility": False}, KEYPOINT_SHAPES),
        ({"head": "mesh"}, {**SPATIAL_SHAPES, "depth": (2, 5), "blendshapes": (2, 52)}),
        ({"architecture": PLAIN}, KEYPOINT_SHAPES),
        (
            {"architecture": {"name": "detector", "depth": [0, 1]}},
            {"fine": (2, 8, 4, 4), "coarse": (2, 8, 2, 2)},
        ),
    ],
)
def test_saved_model_gives_the_same_named_outputs(
    create_card, create_network, tmp_path, arguments, expected_shapes
):
    card = create_card(**arguments)
    network = create_network(card)
    save_model(tmp_path, weights_of(network), card)
    outputs = predict(load_network(tmp_path), card)
    assert [(name, output.shape) for name, output in outputs.items()] == list(expected_shapes.items())
    np.testing.assert_equal(outputs, predict(network, card))


def test_heads_share_the_backbone(create_card, create_network):
    card = create_card([68, 98])
    network = create_network(card)
    network.eval()
    outputs = network(paddle.to_tensor(IMAGES))
    assert list(outputs) == ["68", "98"]
    for name, head_outputs in outputs.items():
        expected = head_outputs["points"].numpy() * 16 + 15.5
        np.testing.assert_allclose(predict(network, card.select_head(name))["points"], expected, atol=1e-4)


@pytest.mark.parametrize("arguments", [{}, {"head": "mesh"}, {"architecture": PLAIN}])
def test_flip_test_is_mirror_equivariant(create_card, create_network, arguments):
    card = create_card(mirrored=True, **arguments)
    network = create_network(card)
    outputs, flipped = predict(network, card), predict(network, card, IMAGES[..., ::-1])
    flipped["points"] = flipped["points"] * (-1, 1) + (31, 0)
    for name, output in outputs.items():
        indices = {"scores": slice(None), "blendshapes": BLENDSHAPE_MIRROR}.get(name, card.scheme.mirror)
        np.testing.assert_allclose(
            flipped[name].reshape(2, -1, *output.shape[2:])[:, indices].reshape(output.shape),
            output,
            atol=1e-3,
        )


def test_new_mesh_head_maps_moved_anchors_to_the_moved_mean_shape(create_card):
    card = create_card([68], head="mesh", anchor_indices=list(range(0, 68, 4)), code_size=4)
    expected = np.array(card.mean_shape) @ [[1.2, 0.3], [-0.2, 0.9]] + (0.1, -0.2)
    inputs = paddle.to_tensor(np.r_[expected[::4].ravel(), np.ones(4)], "float32")
    mesh = build_network(card).heads["68"].mesh(inputs).numpy().reshape(68, 3)
    np.testing.assert_allclose(mesh, np.c_[expected, np.zeros(68)], atol=1e-3)


def test_imagenet_layers_have_timm_keys_and_share_the_weights(create_card):
    network = build_network(create_card(architecture={"name": "mobile_pyramid"}))
    name, layers = network.get_imagenet_layers()
    state = layers.state_dict()
    assert (name, list(state["blocks.3.1.conv_dw.weight"].shape)) == ("mobilenetv2", [384, 1, 3, 3])
    assert state["conv_stem.weight"] is network.backbone.stages[0][0][0].weight


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "compcat"}, "did you mean 'compact'"),
        ({"head": "mseh"}, "did you mean 'mesh'"),
        ({"head": "detection"}, "does not fit the network"),
        ({"wdiths": 1}, "wdiths"),
        ({"depth": [1, 1, 1]}, "list of 4 integers"),
        ({"depth": [1, 1, 1, 10**9]}, "depth must be an integer from 0 to 16"),
        ({"widths": [8, 8, 8, 10**6]}, "widths must be an integer from 1 to 512"),
        ({"hidden_size": 1.5}, "hidden_size must be an integer"),
        ({"size": 40}, "a size that 16 divides"),
        ({"size": 528}, "size must be an integer from 16 to 512"),
        ({"head": "mesh", "anchor_indices": [0, 1, 5]}, "from 0 to 4"),
        ({"head": "mesh", "code_size": 10**9}, "code_size"),
        ({"architecture": {"name": "detector"}, "output_channels": 6}, "5 or 8"),
        ({"architecture": PLAIN, "repeat": 10**9}, "repeat"),
        ({"architecture": PLAIN, "convs": [[4096, 1]], "dense": [16384]}, "weight count"),
        ({"architecture": PLAIN, "schemes": [5, 68]}, "has one head"),
    ],
)
def test_invalid_architecture_is_refused(create_card, arguments, message):
    with pytest.raises(FacekpError, match=message):
        build_network(create_card(**arguments))


def test_weights_that_are_truncated_or_of_another_network_are_refused(create_card, tmp_path):
    save_model(tmp_path, weights_of(build_network(create_card())), create_card())
    write_card(tmp_path, create_card(neck_width=16))
    with pytest.raises(FacekpError, match="do not fit"):
        load_network(tmp_path)
    (tmp_path / WEIGHTS_FILE).write_bytes((tmp_path / WEIGHTS_FILE).read_bytes()[:1000])
    with pytest.raises(FacekpError, match="damaged weights"):
        load_network(tmp_path)
