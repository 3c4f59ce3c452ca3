import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from paddle_facekp import NME, CenterCrop, FacialKeypointsDataset, GrayNormalize, RandomCrop, Resize, ToCHW
from paddle_facekp.backend import paddle
from paddle_facekp.models.classic import PlainNet

Compose = paddle.vision.transforms.Compose
POINTS = np.random.default_rng(0).uniform(5, 55, 136).round()


@pytest.fixture
def faces(tmp_path, portrait):
    """Four faces with the same points, in the layout of YouTube Faces."""
    (tmp_path / "images").mkdir()
    modes = {"a.jpg": "RGB", "b.jpg": "L", "c.png": "RGB", "d.png": "RGBA"}
    for name, mode in modes.items():
        Image.fromarray(portrait[::8, ::8]).convert(mode).save(tmp_path / "images" / name)
    pd.DataFrame([POINTS] * len(modes), index=list(modes)).to_csv(tmp_path / "labels.csv")
    return tmp_path / "labels.csv", tmp_path / "images"


def test_every_image_mode_gives_the_same_sample(faces):
    dataset = FacialKeypointsDataset(*faces, Compose([Resize(64), CenterCrop(56), GrayNormalize(), ToCHW()]))
    assert len(dataset) == 4
    for image, points in dataset:
        assert (image.shape, image.dtype, points.shape, points.dtype) == ((3, 56, 56), "f4", (136,), "f4")
        assert np.abs(image - dataset[2][0]).mean() < 0.04


def test_missing_label_is_not_copied_from_the_row_above(faces):
    table = pd.read_csv(faces[0], index_col=0)
    table.iloc[1, :2] = np.nan
    table.to_csv(faces[0])
    _, points = FacialKeypointsDataset(*faces, Compose([Resize(32), GrayNormalize()]))[1]
    assert np.isnan(points).nonzero()[0].tolist() == [0, 1]


def test_transform_cannot_change_the_labels(faces):
    dataset = FacialKeypointsDataset(*faces, lambda sample: (sample[0], np.add(sample[1], 1, out=sample[1])))
    for _ in range(2):
        np.testing.assert_array_equal(dataset[0][1], POINTS + 1)


@pytest.mark.parametrize("workers", [0, 2] if sys.platform == "linux" else [0])
def test_workers_and_epochs_crop_differently_and_a_seed_repeats_them(faces, workers):
    dataset = FacialKeypointsDataset(*faces, RandomCrop(8))

    def collect_crops():
        np.random.seed(1)
        loader = paddle.io.DataLoader(dataset, batch_size=1, num_workers=workers)
        return [tuple(points.numpy()[0, :2]) for _ in range(2) for _, points in loader]

    crops = collect_crops()
    assert len(set(crops)) == 8
    assert collect_crops() == crops


def test_fit_save_and_load(faces, tmp_path):
    dataset = FacialKeypointsDataset(
        *faces, Compose([Resize(16), CenterCrop(16), GrayNormalize(8, 4), ToCHW()])
    )

    def create_model():
        model = paddle.Model(PlainNet(68, 16, 3, [[4, 3]], [16]))
        model.prepare(
            paddle.optimizer.Adam(0.02, parameters=model.parameters()), paddle.nn.SmoothL1Loss(), NME()
        )
        return model

    paddle.seed(0)
    model, fresh = create_model(), create_model()
    before = model.evaluate(dataset, verbose=0)["nme"]
    model.fit(dataset, epochs=15, batch_size=4, verbose=0)
    after = model.evaluate(dataset, verbose=0)["nme"]
    assert after < before / 2
    model.save(str(tmp_path / "checkpoint"))
    fresh.load(str(tmp_path / "checkpoint"), reset_optimizer=True)
    assert fresh.evaluate(dataset, batch_size=3, verbose=0)["nme"] == pytest.approx(after, rel=1e-4)
