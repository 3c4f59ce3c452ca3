import numpy as np
import pytest

from paddle_facekp.backend import paddle
from paddle_facekp.models.factory import build_network
from paddle_facekp.models.losses import EstimatorLoss, LossOptions
from paddle_facekp.structures import detection_codec
from paddle_facekp.structures.schemes import Scheme

LINE = Scheme("line", ("a", "b", "c"), contours=((0, 1, 2),))
LINE_POINTS = np.array([[[-0.5, 0], [0, 0], [0.5, 0]]], np.float32)
IMAGES = np.random.default_rng(0).random((4, 3, 32, 32), np.float32)


@pytest.fixture
def compute_point_loss(create_card):
    """Returns a function that gives a spatial head's loss and its gradient at the predicted points."""

    def compute(points, targets, scheme=LINE, **options):
        (head,) = build_network(create_card([scheme])).heads.values()
        points = paddle.to_tensor(points, "float32", stop_gradient=False)
        count = points.shape[1]
        outputs = {
            "points": points,
            "moments": paddle.zeros([1, count, 3]),
            "confidence": paddle.zeros([1, count]),
            "scores": paddle.zeros([1]),
        }
        loss = head.compute_loss(outputs, {"points": paddle.to_tensor(targets)}, LossOptions(**options))
        loss.backward()
        return float(loss), points.grad.numpy()

    return compute


def fit_batch(network, targets, step_count, learning_rate=0.01):
    """Train through paddle.Model, and return the loss of each step."""
    model = paddle.Model(network)
    model.prepare(
        paddle.optimizer.Adam(learning_rate, parameters=network.parameters()),
        EstimatorLoss(network, list(targets)),
    )
    labels = [np.asarray(target, np.float32) for target in targets.values()]
    return [float(model.train_batch([IMAGES], labels)[0]) for _ in range(step_count)]


@pytest.mark.parametrize(
    ("options", "expected"), [({"regression": "mse"}, 4), ({}, 1.5), ({"smooth_l1_delta": 0.5}, 0.875)]
)
def test_regression_ignores_unknown_points(create_card, options, expected):
    network = build_network(create_card([LINE], {"name": "plain", "convs": [], "dense": []}))
    targets = paddle.to_tensor([[[2.0, 2.0], [np.nan, np.nan], [np.nan, 1.0]]])
    loss = EstimatorLoss(network, ["points"], LossOptions(**options))
    assert float(loss(paddle.to_tensor([[0.0, 0.0, 50.0, 50.0, 9.0, 9.0]]), targets)) == expected


def test_unknown_point_gets_no_gradient(compute_point_loss):
    targets = LINE_POINTS.copy()
    targets[0, 2] = np.nan
    loss, gradient = compute_point_loss(LINE_POINTS + 0.1, targets, slide=0.5)
    assert np.isfinite(loss)
    assert (gradient[0, :2] > 0).all()
    assert (gradient[0, 2] == 0).all()


@pytest.mark.parametrize("targets", [LINE_POINTS, LINE_POINTS * np.nan])
def test_exact_or_all_unknown_points_give_a_zero_gradient(compute_point_loss, targets):
    loss, gradient = compute_point_loss(LINE_POINTS, targets, slide=0.5, eyelid_weight=1)
    assert np.isfinite(loss)
    assert (gradient == 0).all()


def test_slide_discounts_error_along_a_contour(compute_point_loss):
    along, across = LINE_POINTS.copy(), LINE_POINTS.copy()
    along[0, 1, 0] = across[0, 1, 1] = 0.1
    losses = [
        compute_point_loss(points, LINE_POINTS, slide=slide)[0]
        for slide in (0, 0.5)
        for points in (along, across)
    ]
    assert losses[0] == pytest.approx(losses[1])
    assert losses[2] < losses[3] - 0.005


def test_eyelid_term_measures_the_gap_and_not_a_shift(compute_point_loss):
    targets = np.zeros((1, 68, 2), np.float32)
    shifted, opened = targets.copy(), targets.copy()
    shifted[0, 36:42, 1], opened[0, [37, 38], 1] = 0.1, -0.1
    for points, expected in ((shifted, 0), (opened, 0.05)):
        without, with_term = (
            compute_point_loss(points, targets, 68, eyelid_weight=weight)[0] for weight in (0, 1)
        )
        assert with_term - without == pytest.approx(expected, abs=2e-3)


def test_head_gets_no_gradient_from_samples_of_another_scheme(create_card, create_network):
    network = create_network(create_card([5, 68]))
    shapes = {"points": (2,), "point_weights": (), "visibility": ()}
    targets = {f"5/{name}": paddle.full([4, 5, *shape], 0.5) for name, shape in shapes.items()}
    targets |= {f"68/{name}": paddle.full([4, 68, *shape], np.nan) for name, shape in shapes.items()}
    targets |= {"5/is_face": paddle.ones([4]), "68/is_face": paddle.full([4], np.nan)}
    EstimatorLoss(network, list(targets))(network(paddle.to_tensor(IMAGES)), *targets.values()).backward()
    assert all(np.abs(parameter.grad.numpy()).max() > 0 for parameter in network.heads["5"].parameters())
    assert not any(parameter.grad.numpy().any() for parameter in network.heads["68"].parameters())


def test_mesh_head_fits_all_its_targets(create_card):
    paddle.seed(0)
    card = create_card([68], head="mesh", anchor_indices=list(range(0, 68, 8)))
    network, random = build_network(card), np.random.default_rng(0)
    targets = {
        "points": np.tile(card.mean_shape, (4, 1, 1)),
        "depth": np.tile(random.uniform(-0.3, 0.3, 68), (4, 1)),
        "visibility": np.tile(np.arange(68) % 2, (4, 1)),
        "blendshapes": np.tile(np.arange(52) % 2, (4, 1)),
    }
    masked = {
        name: np.where(np.indices(target.shape)[0] == 3, np.nan, target) for name, target in targets.items()
    }
    fit_batch(network, masked, 60)
    outputs = network(paddle.to_tensor(IMAGES))["68"]
    for name in ("points", "depth"):
        assert np.abs(outputs[name].numpy() - targets[name])[:3].mean() < 0.07
    for name in ("visibility", "blendshapes"):
        assert ((outputs[name].numpy() > 0) == targets[name])[:3].mean() > 0.95


@pytest.mark.parametrize("output_channels", [5, 8])
def test_detector_fits_box_and_roll(create_card, output_channels):
    paddle.seed(0)
    architecture = {
        "name": "detector",
        "widths": [16] * 4,
        "depth": [0, 0],
        "output_channels": output_channels,
    }
    network, box = build_network(create_card(architecture=architecture)), np.array([[8.0, 6, 24, 26]])
    levels = [
        detection_codec.encode(box, np.array([False]), level, 32, np.array([1.0]))
        for level in detection_codec.LEVELS
    ]
    fit_batch(network, {"maps": [np.hstack(levels)] * 4}, 60, 0.03)
    fit_batch(network, {"maps": [np.hstack(levels)] * 4}, 20, 0.001)  # L1 oscillates at a constant rate
    maps = network(paddle.to_tensor(IMAGES))["detection"]["fine"].numpy()[0]
    candidates = np.array(detection_codec.decode(maps, detection_codec.LEVELS[0], 0.5))
    np.testing.assert_allclose(candidates[:, 1:5].mean(axis=0), box[0], atol=2)
    assert candidates[:, 5].mean() == pytest.approx(1.0 if output_channels == 8 else 0, abs=0.2)
