import numpy as np
import pytest

from paddle_facekp import FacekpError, SimpleNet
from paddle_facekp.backend import paddle
from paddle_facekp.models.classic import PlainNet
from paddle_facekp.training.config import load_config


def get_recipe_arguments(recipe):
    return {key: value for key, value in load_config(recipe).model.items() if key != "name"}


@pytest.mark.parametrize(
    ("recipe", "key_pts", "size", "channels", "features", "dense"),
    [
        ("naimishnet", 68, 47, 1, "Conv2D ELU MaxPool2D Dropout " * 4, [1024, 1000, 1000]),
        ("conv4", 68, 67, 1, "Conv2D ReLU MaxPool2D " * 4, [1024, 1000, 500]),
        ("drivface", 5, 90, 3, "Conv2D ReLU MaxPool2D " * 3 + "Conv2D ReLU", [64 * 8 * 8, 100]),
        (
            "kaggle",
            15,
            96,
            1,
            "MaxPool2D ".join(["Conv2D LeakyReLU BatchNorm2D " * 2] * 6),
            [512 * 3 * 3, 512],
        ),
    ],
)
def test_one_class_builds_the_plain_recipes(recipe, key_pts, size, channels, features, dense):
    network = PlainNet(key_pts, size, channels, **get_recipe_arguments(recipe))
    assert [type(layer).__name__ for layer in network.features] == features.split()
    assert [layer.weight.shape[0] for layer in network.head if isinstance(layer, paddle.nn.Linear)] == dense
    assert (network.features[0].bias is None) == (recipe == "kaggle")
    assert network(paddle.rand([2, channels, size, size])).shape == [2, 2 * key_pts]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": 20}, "use a larger size"),
        ({"activation": "rely"}, "did you mean 'relu'"),
        ({"dense_dropout": [0.1, 0.1]}, "more dropout rates"),
    ],
)
def test_impossible_plain_net(change, message):
    with pytest.raises(FacekpError, match=message):
        PlainNet(**{"key_pts": 5, "size": 90, "channels": 3, **get_recipe_arguments("drivface"), **change})


def test_simple_net_layers():
    network = SimpleNet(key_pts=5, pretrained=False)
    network.eval()
    assert [name for name, _ in network.named_children()] == ["backbone", "linear1", "act1", "linear2"]
    assert network.linear1.weight.shape == [1000, 512]
    assert network.pretrained_from is None
    assert network(paddle.to_tensor(np.zeros((1, 3, 32, 32), np.float32))).shape == [1, 10]


def test_simple_net_is_pretrained_by_default(monkeypatch):
    monkeypatch.setattr(paddle.vision.models, "resnet50", lambda pretrained: paddle.nn.Identity())
    monkeypatch.setattr(
        "paddle_facekp.models.classic.load_imagenet", lambda _, name, source: f"{name} {source}"
    )
    assert SimpleNet().pretrained_from == "resnet50 True"
