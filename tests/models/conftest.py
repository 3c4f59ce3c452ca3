import numpy as np
import pytest

from paddle_facekp.backend import paddle
from paddle_facekp.models.card import Card, HeadCard
from paddle_facekp.models.factory import build_network, set_weights, weights_of
from paddle_facekp.structures.preprocessing import Preprocessing
from paddle_facekp.structures.schemes import get_scheme

SMALL_COMPACT = {
    "name": "compact",
    "depth": [0, 0, 0, 0],
    "widths": [8] * 4,
    "neck_width": 8,
    "hidden_size": 16,
}


@pytest.fixture(scope="session")
def create_card():
    """Returns a function that describes a small model with one head per scheme."""

    def create(schemes=(5,), architecture=None, size=32, mirrored=False, **arguments):
        random = np.random.default_rng(0)
        heads = [
            HeadCard(scheme, random.uniform(-0.5, 0.5, (len(scheme), 2)).tolist())
            for scheme in map(get_scheme, schemes)
        ]
        architecture = {**(architecture or SMALL_COMPACT), **arguments}
        task = "detector" if architecture["name"] == "detector" else "landmarks"
        preprocessing = Preprocessing(size, label_mean=(size - 1) / 2, label_std=size / 2, mirrored=mirrored)
        return Card(
            task, architecture, heads[0].scheme, preprocessing, heads[0].mean_shape, other_heads=heads[1:]
        )

    return create


@pytest.fixture(scope="session")
def create_network():
    """Returns a function that builds a card's network with noise added, since some layers start at zero."""

    def create(card, seed=0):
        paddle.seed(seed)
        network, random = build_network(card), np.random.default_rng(seed)
        weights = weights_of(network)
        set_weights(
            network, {key: values + random.normal(0, 0.1, values.shape) for key, values in weights.items()}
        )
        return network

    return create
