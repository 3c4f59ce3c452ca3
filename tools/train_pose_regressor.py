"""Train structures/templates/pose_regressor.npz on synthetic projections of the ICT-FaceKit head model.

python tools/train_pose_regressor.py ICT-FaceKit/FaceXModel

It uses no photo and no label. It takes about three minutes on one core.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import paddle

from paddle_facekp.structures.canonical_face import TEMPLATE_DIRECTORY, load_canonical_face
from paddle_facekp.structures.head_pose import (
    MAX_SWING,
    compose_rotation,
    compute_regressor_features,
    get_regressor_scheme,
)
from paddle_facekp.structures.schemes import get_scheme

# fmt: off
# ICT-FaceKit's README: the vertices of the 68 points, and of the jaw bone for points 0 to 7 and 9 to 16.
LANDMARK_VERTICES = [
    1225, 1888, 1052, 367, 1719, 1722, 2199, 1447, 966, 3661, 4390, 3927, 3924, 2608, 3272, 4088, 3443, 268,
    493, 1914, 2044, 1401, 3615, 4240, 4114, 2734, 2509, 978, 4527, 4942, 4857, 1140, 2075, 1147, 4269, 3360,
    1507, 1542, 1537, 1528, 1518, 1511, 3742, 3751, 3756, 3721, 3725, 3732, 5708, 5695, 2081, 0, 4275, 6200,
    6213, 6346, 6461, 5518, 5957, 5841, 5702, 5711, 5533, 6216, 6207, 6470, 5517, 5966,
]
JAW_BONE_VERTICES = [
    1278, 1272, 12, 1834, 243, 781, 2199, 1447, 966, 3661, 4390, 3022, 2484, 4036, 2253, 3490, 3496,
]
# fmt: on
FACE_VERTEX_COUNT = 9409
OUTLINE_CANDIDATE_COUNT = 8
BATCH_SIZE = 512
MIRROR = list(get_regressor_scheme().mirror or ())


@dataclass
class HeadModel:
    """The vertices in use, in canonical axes and millimetres: 68 points, jaw bone, outline candidates."""

    neutral: np.ndarray  # (V, 3)
    identities: np.ndarray  # (100, V, 3) standard deviations
    expressions: dict[str, np.ndarray]  # (V, 3) offsets


def read_meshes(directory: Path) -> dict[str, np.ndarray]:
    """Read the face vertices of every OBJ file, by file stem."""
    meshes = {}
    for path in sorted(directory.glob("*.obj")):
        lines = [line[2:] for line in path.read_text().splitlines() if line.startswith("v ")]
        meshes[path.stem] = np.loadtxt(lines[:FACE_VERTEX_COUNT])
    return meshes


def align_to_canonical(mesh: np.ndarray, indices: np.ndarray, vertex_indices: np.ndarray) -> np.ndarray:
    """Move `mesh` by the similarity that fits its `indices` to the canonical face's `vertex_indices`."""
    canonical = load_canonical_face()
    weights = canonical.weights[vertex_indices]
    weights = weights if weights.all() else np.ones(len(indices))
    source, target = mesh[indices], canonical.vertices[vertex_indices]
    source_mean, target_mean = (np.average(part, axis=0, weights=weights) for part in (source, target))
    left, values, right = np.linalg.svd(((target - target_mean).T * weights) @ (source - source_mean))
    scale = values.sum() / (weights @ np.square(source - source_mean).sum(axis=1))
    return scale * (mesh - source_mean) @ (left @ right).T + target_mean


def build_head_model(meshes: dict[str, np.ndarray]) -> HeadModel:
    """Express ICT-FaceKit in the canonical face's axes, as the rigid fit of a mesh defines them."""
    canonical = load_canonical_face()
    meshes = {name: mesh * (10, -10, -10) for name, mesh in meshes.items()}
    source = meshes.pop("generic_neutral_mesh")
    subset = np.array(get_scheme(478).subsets["68"])
    neutral = align_to_canonical(source, np.array(LANDMARK_VERTICES), subset)
    rigid_indices = np.flatnonzero(canonical.weights)
    for _ in range(3):  # iterative closest point
        nearest = np.linalg.norm(neutral - canonical.vertices[rigid_indices, None], axis=2).argmin(axis=1)
        neutral = align_to_canonical(source, nearest, rigid_indices)

    # Each jaw point's candidates for the outline lie at its height, from the jaw line towards the nose.
    front = np.flatnonzero(neutral[:6706, 2] < neutral[JAW_BONE_VERTICES[0], 2])
    candidates = []
    for index, (x, y, _) in enumerate(neutral[LANDMARK_VERTICES[:17]]):
        inner_x = np.sign(x) * (30, 28, 28, 30, 28, 14, 8, 4, 0)[min(index, 16 - index)]
        for fraction in np.linspace(0, 1, OUTLINE_CANDIDATE_COUNT + 1)[1:] ** 1.5:
            target = x + fraction * (inner_x - x), y - fraction * (6 if 5 < index < 11 else 0)
            nearby = front[np.linalg.norm(neutral[front, :2] - target, axis=1).argsort()[:4]]
            candidates.append(nearby[neutral[nearby, 2].argmin()])
    used = [*LANDMARK_VERTICES, *JAW_BONE_VERTICES, *candidates]

    linear = np.linalg.lstsq(source - source.mean(axis=0), neutral - neutral.mean(axis=0), rcond=None)[0]
    identities = [
        (align_to_canonical(meshes.pop(name), nearest, rigid_indices) - neutral)[used]
        for name in sorted(meshes)
        if name.startswith("identity")
    ]
    expressions = {name: (mesh - source)[used] @ linear for name, mesh in meshes.items()}
    return HeadModel(neutral[used], np.array(identities), expressions)


def sample_shapes(model: HeadModel, count: int, random: np.random.Generator) -> np.ndarray:
    """Return (count, V, 3) faces of random identity and expression."""
    names = list(model.expressions)
    actions = sorted({name.removesuffix("_L").removesuffix("_R") for name in names})
    rates = [{"mouthSmile": 0.5, "jawOpen": 0.3, "mouthUpperUp": 0.25}.get(name, 0.08) for name in actions]
    strengths = (random.random((count, len(actions))) < rates) * random.random((count, len(actions))) ** 1.5
    columns = [actions.index(name.removesuffix("_L").removesuffix("_R")) for name in names]
    expression = strengths[:, columns] * random.uniform(0.7, 1.1, (count, len(names)))
    identity = random.normal(size=(count, len(model.identities))) * random.uniform(0.7, 1.3, (count, 1))
    basis = np.concatenate([model.identities, list(model.expressions.values())])
    offsets = np.hstack([identity, expression]) @ basis.reshape(len(basis), -1)
    return model.neutral + offsets.reshape(count, -1, 3)


def sample_swings(count: int, random: np.random.Generator) -> np.ndarray:
    """Return (count,) swings: half of them near frontal, half uniform in yaw."""
    yaw = np.where(random.random(count) < 0.5, random.normal(0, 25, count), random.uniform(-92, 92, count))
    pitch = random.normal(0, 1, count) * np.where(random.random(count) < 0.7, 14, 28)
    swing = np.radians(yaw) + 1j * np.radians(pitch)
    return swing * np.minimum(1, 1.05 * MAX_SWING / abs(swing))


def sample_label_conventions(neutral: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Return (count, 70, 3) symmetric offsets, since data sets define each point a little differently."""
    offsets = random.normal(0, 1.0, (count, 70, 3))
    deviations = {
        (17, 27): (1.5, 2.5, 2),
        (27, 31): (0, 2, 1.5),
        (31, 36): (1, 1.2, 1.5),
        (48, 68): (0, 1, 1),
    }
    for (start, stop), deviation in deviations.items():
        offsets[:, start:stop] += random.normal(0, deviation, (count, 1, 3))
    is_left = neutral[:, :1] > 0.5
    offsets[:, abs(neutral[:, 0]) <= 0.5, 0] = 0
    return np.where(is_left, offsets[:, MIRROR] * (-1, 1, 1), offsets)


def append_eye_centers(points: np.ndarray) -> np.ndarray:
    centers = [points[..., start : start + 6, :].mean(axis=-2, keepdims=True) for start in (36, 42)]
    return np.concatenate([points[..., :68, :], *centers], axis=-2)


def resample_jaw(jaw: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Slide the (N, 17, 2) jaw points along their line, which does not fix their spacing or their ends."""
    count, steps = len(jaw), np.linspace(-1, 1, 17)
    shifts = random.normal(0, 0.35, (3, count, 1))
    positions = (
        np.arange(17) + shifts[0] * steps * 1.3 + shifts[1] * steps**2 + shifts[2] * (1 - steps**2) * 0.6
    )
    positions += random.normal(0, 0.35, (count, 1)) * np.sin(np.pi * steps)
    starts = positions.astype(int).clip(0, 15)
    first, second = (np.take_along_axis(jaw, (starts + step)[..., None], axis=1) for step in (0, 1))
    return first + (positions - starts)[..., None] * (second - first)


def project_faces(
    model: HeadModel, swing: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 70, 2) labelled points of faces turned by `swing`, and which of them are turned away."""
    count, neutral = len(swing), append_eye_centers(model.neutral)
    shapes = sample_shapes(model, count, random)
    shapes[:, :17] += random.uniform(-0.2, 1.2, (count, 1, 1)) * (shapes[:, 68:85] - shapes[:, :17])
    landmarks = append_eye_centers(shapes) + sample_label_conventions(neutral, count, random)
    rotations = np.reshape([compose_rotation(value, 0) for value in swing.tolist()], (-1, 3, 3))
    rotated = (np.hstack([landmarks, shapes[:, 85:]]) - neutral.mean(axis=0)) @ rotations.transpose(0, 2, 1)
    inverse_distance = random.random((count, 1, 1)) ** 2 / 400
    projected = rotated[..., :2] / (1 + rotated[..., 2:] * inverse_distance)
    points = projected[:, :70]

    # Most data sets put the far jaw on the visible outline; some follow the hidden jaw line.
    candidates = np.concatenate([points[:, :17, None], projected[:, 70:].reshape(count, 17, -1, 2)], axis=2)
    across = np.stack([rotations[:, 1, 1], -rotations[:, 0, 1]], axis=1)
    extents = np.einsum("njcd,nd->njc", candidates, across) * np.sign(np.arange(17) - 8)[:, None]
    outline = np.take_along_axis(candidates, extents.argmax(axis=2)[..., None, None], axis=2)[:, :, 0]
    points[:, :17] = resample_jaw(
        np.where(random.random((count, 1, 1)) < 0.9, outline, points[:, :17]), random
    )

    # A point is turned away beyond a yaw that falls with its distance from the midline.
    yaw = np.degrees(np.arcsin(rotations[:, 2, :1]))
    limits = np.interp(abs(neutral[:, 0]), (0, 5, 18, 45, 60), (180, 80, 62, 58, 52))
    limits[:17] = np.r_[[50] * 7, 65, 180, 65, [50] * 7]
    is_turned_away = yaw * np.sign(neutral[:, 0]) > limits + random.normal(0, 9, (count, 1))
    # Guessed positions of hidden points have a shared error, and each its own.
    guess_errors = random.normal(0, (4, 2.5), (count, 1, 2)) + random.normal(0, 1.5, points.shape)
    guess_errors[:, 17:, 0] += np.sign(yaw) * random.uniform(0, 6, (count, 1))  # labels tend to the outline
    points += is_turned_away[..., None] * guess_errors
    return points, is_turned_away


def sample_examples(
    model: HeadModel, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return (count, 210) features and (count, 3) targets: the swing's two parts and the twist."""
    neutral, swing = append_eye_centers(model.neutral), sample_swings(count, random)
    points, is_turned_away = project_faces(model, swing, random)
    # A network's errors are correlated between neighbouring points.
    kernel = np.exp(-np.square(np.linalg.norm(neutral[:, None] - neutral, axis=2) / 22))
    kernel /= np.linalg.norm(kernel, axis=1, keepdims=True)
    errors = kernel @ random.normal(size=points.shape) + random.normal(0, 0.5, points.shape)
    errors[:, :17] *= 1.8
    points += errors * random.uniform(0.2, 1.6, (count, 1, 1))

    def draw_rows(probability: float) -> np.ndarray:
        return random.random((count, 1)) < probability

    weights = np.ones((count, 70))
    centers = points[np.arange(count), random.integers(0, 68, count)][:, None]
    is_covered = draw_rows(0.3) & (
        np.linalg.norm(points - centers, axis=2) < random.uniform(10, 65, (count, 1))
    )
    points += is_covered[..., None] * errors
    is_hidden = (is_covered | is_turned_away) & draw_rows(0.7)
    weights[is_hidden] = (random.uniform(-1, 0.8, (count, 1)) + random.normal(0, 0.2, weights.shape))[
        is_hidden
    ]

    names = get_regressor_scheme().names
    five, fifteen = (np.isin(names, get_scheme(name).names) for name in (5, 15))
    is_named = np.array([not name[-1].isdigit() for name in names])
    chosen = random.random((count, 70)) < random.random((count, 1))
    custom = is_named & (chosen | chosen[:, MIRROR]) | five & draw_rows(0.7)
    kind = random.random((count, 1))
    is_present = np.select(
        [kind < 0.72, kind < 0.82, kind < 0.88], [np.arange(70) < 68, five, fifteen], custom
    )
    points[~is_present | (is_turned_away & draw_rows(0.12))] = np.nan

    features, roll = compute_regressor_features(points, weights.clip(0, 1), neutral[:, :2])
    targets = np.column_stack([swing.real, swing.imag, -roll]).astype(np.float32)
    return features[np.isfinite(roll)], targets[np.isfinite(roll)]


def train_regressor(model: HeadModel, example_count: int, epoch_count: int) -> dict[str, np.ndarray]:
    """Return the arrays of pose_regressor.npz."""
    random = np.random.default_rng(0)
    paddle.seed(0)
    chunks = [sample_examples(model, 5000, random) for _ in range(example_count // 5000)]
    features, targets = (np.concatenate(part) for part in zip(*chunks, strict=True))
    widths = features.shape[1], 160, 96, 64, 3
    layers = [paddle.nn.Linear(*widths[index : index + 2]) for index in range(4)]
    network = paddle.nn.Sequential(*[part for layer in layers for part in (layer, paddle.nn.ReLU())][:-1])
    batch_count = len(features) // BATCH_SIZE
    schedule = paddle.optimizer.lr.OneCycleLR(3e-3, epoch_count * batch_count, phase_pct=0.05)
    optimizer = paddle.optimizer.AdamW(schedule, parameters=network.parameters(), weight_decay=0.02)
    for epoch in range(epoch_count):
        total_error = 0.0
        for rows in random.permutation(len(features))[: batch_count * BATCH_SIZE].reshape(batch_count, -1):
            loss = (network(paddle.to_tensor(features[rows])) - paddle.to_tensor(targets[rows])).abs().mean()
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()
            total_error += float(loss)
        print(
            f"epoch {epoch + 1}: mean error {np.degrees(total_error / batch_count):.2f} degrees", flush=True
        )
    neutral = append_eye_centers(model.neutral)
    arrays = {"mean_shape": ((neutral + neutral[MIRROR] * (-1, 1, 1)) / 2).astype(np.float32)}
    for index, layer in enumerate(layers):
        arrays[f"weight_{index}"] = layer.weight.numpy().astype(np.float16)
        arrays[f"bias_{index}"] = layer.bias.numpy().astype(np.float16)
    return arrays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model_directory", type=Path)
    parser.add_argument("--example-count", type=int, default=500_000)
    parser.add_argument("--epoch-count", type=int, default=14)
    options = parser.parse_args()
    model = build_head_model(read_meshes(options.model_directory))
    arrays = train_regressor(model, options.example_count, options.epoch_count)
    np.savez_compressed(TEMPLATE_DIRECTORY / "pose_regressor.npz", **arrays)


if __name__ == "__main__":
    main()
