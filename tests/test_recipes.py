from dataclasses import astuple

import pytest

from paddle_facekp.training.config import load_config


def test_resnet50_has_the_tutorials_settings():
    config = load_config("resnet50")
    train = config.train
    assert (config.framing.kind, config.framing.photo_side, config.input.size) == ("photo", 256, 224)
    assert (train.optimizer, train.learning_rate, train.weight_decay) == ("adam", 1e-3, 5e-4)
    assert (train.loss, train.smooth_l1_delta, train.schedule) == ("smooth_l1", 1, "constant")
    assert (train.batch_size, train.epochs, train.average, train.mean_shape_init) == (64, 50, 0, False)
    assert not any((config.augment.flip, config.augment.roll, config.augment.zoom, config.augment.color))


@pytest.mark.parametrize("name", ["resnet50", "naimishnet", "conv4", "drivface"])
def test_cpu_variant_has_the_network_and_data_of_its_tutorial(name):
    tutorial, variant = load_config(name), load_config(f"{name}_cpu")
    assert variant.model == tutorial.model and astuple(variant.data) == astuple(tutorial.data)
    assert variant.train.mean_shape_init
