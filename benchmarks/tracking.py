"""Identity and memory of the tracker.

    python benchmarks/tracking.py --data DATA [--subset testset] [--count 60] [identity] [clips] [memory]

Composites show elliptical cut-outs of LFPW faces on a plain or a photographic background, under sensor
noise and JPEG compression. Thresholds were chosen on --subset trainset. Jitter and lag are in speed.py.
"""

import argparse
import itertools
import math
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from common import create_parser, print_table

from paddle_facekp import Predictor
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.images import find_images, read_image
from paddle_facekp.structures.affine import get_affine_matrix, warp_image
from paddle_facekp.video import read_frames

WIDTH, HEIGHT, SPRITE_SIZE, SPRITE_MARGIN = 480, 200, 160, 1.7
Rows = Iterator[tuple[object, ...]]


class Placement(NamedTuple):
    person: int  # 0 or 1
    x: float
    y: float
    side: float


class Scene(NamedTuple):
    placements: list[Placement]  # back to front
    occluder: tuple[float, float, float, float] | None = None  # a box
    gain: float = 1.0
    background: int = 0


def generate_crossing(generator: np.random.Generator) -> Iterator[Scene]:
    """Two faces pass each other. In one case of four they meet and turn back; in one, a face stands still."""
    sides, speeds = generator.uniform(55, 85, 2), generator.uniform(2.5, 7, 2) * (1, -1)
    ys, variant = 100 + generator.uniform(-12, 12, 2), generator.integers(4)
    if variant == 0:
        speeds[generator.integers(2)] = 0
    half_length = min(math.ceil(170 / (speeds[0] - speeds[1])), math.floor(185 / abs(speeds).max()))
    for step in range(-half_length, half_length + 1):
        offsets = speeds * (2 - math.hypot(step, 2) if variant == 1 else step)
        yield Scene(
            [Placement(person, 240 + offsets[person], ys[person], sides[person]) for person in (0, 1)]
        )


def generate_occlusion(generator: np.random.Generator) -> Iterator[Scene]:
    """An object hides all or half of a moving face for 3 to 22 frames, or sweeps across it."""
    side, speed, length = generator.uniform(55, 85), generator.uniform(-3, 3), generator.integers(3, 23)
    variant = generator.integers(3)
    for step in range(-8, length + 14):
        x = 240 + speed * step
        centre = x + 2.8 * side * (step / length - 0.5) * (variant == 0)
        box = centre - 0.7 * side, 100 - side * (variant != 1), centre + 0.7 * side, 100 + side
        yield Scene([Placement(0, x, 100, side)], box if 0 <= step < length else None)


def generate_darkness(generator: np.random.Generator) -> Iterator[Scene]:
    """Every second frame, or a run of up to 15, has 0 to 25% of the brightness."""
    side, speed, gain = generator.uniform(55, 85), generator.uniform(-3, 3), generator.uniform(0, 0.25)
    dark_steps = range(5, 20, 2) if generator.integers(2) else range(5, generator.integers(6, 21))
    for step in range(28):
        yield Scene([Placement(0, 240 + speed * step, 100, side)], gain=gain if step in dark_steps else 1)


def generate_cut(generator: np.random.Generator) -> Iterator[Scene]:
    """Another person replaces the first in about the same position, mostly on the same background."""
    side, shift, background = (
        generator.uniform(55, 85),
        generator.choice([0, 0, 10, 30]),
        generator.random() < 0.3,
    )
    for step in range(16):
        person = int(step >= 8)
        yield Scene(
            [Placement(person, 240 + step + shift * person, 100, side)], background=person * background
        )


def render_scenes(
    scenes: list[Scene],
    sprites: list[np.ndarray],
    backgrounds: list[np.ndarray],
    generator: np.random.Generator,
) -> Iterator[np.ndarray]:
    mask = cv2.ellipse(np.zeros((SPRITE_SIZE,) * 2, np.float32), (80, 72), (54, 70), 0, 0, 360, 1, -1)
    noise = generator.normal(0, 2, (2 * HEIGHT, WIDTH, 3)).astype(np.float32)
    phases, occluder_color = generator.uniform(0, math.tau, 2), generator.uniform(30, 220, 3).tolist()
    for step, scene in enumerate(scenes):
        frame = backgrounds[scene.background].copy()
        for person, x, y, side in scene.placements:
            roll = 0.15 * math.sin(step / 8 + phases[person])
            matrix = get_affine_matrix(x, y, side * SPRITE_MARGIN, SPRITE_SIZE, roll)
            sprite, alpha = (
                cv2.warpAffine(layer, matrix, (WIDTH, HEIGHT), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
                for layer in (sprites[person], mask)
            )
            frame = cv2.blendLinear(sprite, frame, alpha, 1 - alpha)
        if scene.occluder:
            corners = np.reshape(scene.occluder, (2, 2)).astype(int).tolist()
            cv2.rectangle(frame, *corners, occluder_color, -1)
        top = generator.integers(HEIGHT)
        frame = cv2.addWeighted(frame, scene.gain, noise[top : top + HEIGHT], 1, 0, dtype=cv2.CV_8U)
        yield cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 80])[1], cv2.IMREAD_COLOR)


def collect_ids(predictor: Predictor, scenes: list[Scene], frames: Iterator[np.ndarray]) -> list[list[int]]:
    """Return each person's ids over the frames in which no other face overlaps theirs."""
    ids: list[list[int]] = [[], []]
    for scene, faces in zip(scenes, predictor.track(frames), strict=True):
        xs = [placement.x for placement in scene.placements]
        for person, x, y, side in scene.placements if len(xs) == 1 or abs(xs[0] - xs[1]) > 90 else []:
            distances = np.linalg.norm(faces.points.mean(axis=1) - (x, y), axis=1)
            ids[person] += faces.ids[distances < 0.4 * side].tolist()
    return ids


def measure_identity(predictor: Predictor, options: argparse.Namespace) -> Rows:
    """A sequence fails if a person has two ids, or if two people share one."""
    annotations = read_annotations(options.data / "300w" / "lfpw" / options.subset)
    background_paths = find_images(options.data / "detection" / "no_faces")

    def load_sprite(index: int) -> np.ndarray:
        points = annotations.points[index]
        x, y = (points.min(axis=0) + points.max(axis=0)) / 2
        matrix = get_affine_matrix(x, y, np.ptp(points, axis=0).max() * SPRITE_MARGIN, SPRITE_SIZE)
        return warp_image(read_image(annotations.images[index]), matrix, SPRITE_SIZE)

    scenarios: dict[str, Callable[[np.random.Generator], Iterator[Scene]]] = {
        "crossing": generate_crossing,
        "occlusion": generate_occlusion,
        "dark frames": generate_darkness,
        "cut": generate_cut,
    }
    first_seed = 1000 if options.subset == "testset" else 0
    yield "scenario", "sequences", "with an id error", "with a person never found", "seeds of errors"
    for name, generate_scenes in scenarios.items():
        failed_seeds, missing_count = [], 0
        for seed in range(first_seed, first_seed + options.count):
            generator = np.random.default_rng(seed)
            sprites = [load_sprite(index) for index in generator.choice(len(annotations), 2, replace=False)]
            backgrounds = [
                cv2.resize(read_image(background_paths[index]), (WIDTH, HEIGHT))
                for index in generator.choice(len(background_paths), 2)
            ]
            if seed % 2:
                backgrounds[0][:] = 118
            scenes = list(generate_scenes(generator))
            frames = render_scenes(scenes, sprites, backgrounds, generator)
            first, second = map(set, collect_ids(predictor, scenes, frames))
            missing_count += not first or (name in ("crossing", "cut") and not second)
            if len(first) > 1 or len(second) > 1 or first & second:
                failed_seeds.append(seed)
        yield name, options.count, len(failed_seeds), missing_count, failed_seeds


def measure_clips(predictor: Predictor, options: argparse.Namespace) -> Rows:
    """Real clips of one person each, whose hands pass the face, also with frames dropped."""
    clips = [list(read_frames(path)) for path in sorted((options.data / "videos").iterdir())]
    yield "frames per second", "ids per clip", "frames with a face", "CPU ms per frame"
    for step in 1, 3, 6:
        start = time.process_time()
        results = [[faces.ids for faces in predictor.track(clip[::step], fps=30 / step)] for clip in clips]
        elapsed, all_ids = time.process_time() - start, list(itertools.chain(*results))
        id_counts = [len(np.unique(np.concatenate(ids))) for ids in results]
        found_count = sum(len(ids) > 0 for ids in all_ids)
        yield (
            30 // step,
            id_counts,
            f"{found_count} of {len(all_ids)}",
            f"{1000 * elapsed / len(all_ids):.2f}",
        )


def measure_memory(predictor: Predictor, options: argparse.Namespace) -> Rows:
    """Python and NumPy allocations over 20,000 frames, with a cut to another clip every 60."""
    clips = [
        list(itertools.islice(read_frames(path), 60)) for path in sorted((options.data / "videos").iterdir())
    ]
    frames = itertools.islice(itertools.cycle(itertools.chain(*clips)), 20_000)
    yield "frames", "allocated kB"
    tracemalloc.start()
    for frame_count, _ in enumerate(predictor.track(frames), 1):
        if frame_count in (1000, 5000, 20_000):
            yield frame_count, tracemalloc.get_traced_memory()[0] // 1000
    tracemalloc.stop()


def main() -> None:
    sections = {"identity": measure_identity, "clips": measure_clips, "memory": measure_memory}
    parser = create_parser(__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections), help=", ".join(sections))
    parser.add_argument("--subset", default="testset", choices=["testset", "trainset"])
    parser.add_argument("--count", type=int, default=60, help="sequences per scenario")
    parser.add_argument("--model", default="fast")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    for name in options.sections:
        print_table(sections[name](Predictor(options.model), options))
        print()


if __name__ == "__main__":
    main()
