"""Speed and quality beside the peers, in one run on one core. Needs benchmarks/requirements.txt.

    python benchmarks/speed.py --data DATA [video] [photos] [detection] [jitter] [pan] [slow-detectors]

DATA holds videos/, 300w/, detection/, mediapipe/ and yunet/. Decoding is never timed.
"""

import argparse
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import peers
from common import create_parser, print_table

from paddle_facekp import Predictor
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.inference.topdown import UNVERIFIED_MIN_SCORE
from paddle_facekp.structures.boxes import compute_box_iou, match_boxes
from paddle_facekp.training.evaluation.scores import compute_point_errors
from paddle_facekp.video import read_frames

USABLE_ERROR = 0.1
MIN_OVERLAP, MIN_HEIGHT = 0.3, 40
WARM_UP_FRAMES = 10

Rows = Iterator[Sequence[object]]  # a header, then the rows


def measure_video(predictor: Predictor, options: argparse.Namespace) -> Rows:
    """Tracked 640x480 video, the search for faces included. Each clip starts with no known face."""
    clips = [list(read_frames(path)) for path in list_clips(options)]
    trackers = {
        "facekp": peers.create_facekp_tracker(predictor),
        "MediaPipe": peers.create_mediapipe_tracker(),
    }
    if predictor.card.scheme.name == "478":
        trackers["MediaPipe"] = peers.create_landmarker_tracker(
            options.data / "mediapipe/face_landmarker.task"
        )
    seconds, found = dict.fromkeys(trackers, 0.0), dict.fromkeys(trackers, 0)
    for clip in clips:
        runs = {name: partial(track, clip) for name, track in trackers.items()}
        for name, (duration, outputs) in time_runs(runs, options.rounds).items():
            seconds[name] += duration
            found[name] += sum(len(corners) > 0 for corners in outputs)
    count = sum(map(len, clips))
    yield "tool", "ms a frame", "frames a second", "x MediaPipe", f"with a face, of {count}"
    for name, duration in seconds.items():
        yield (
            name,
            f"{1000 * duration / count:.2f}",
            f"{count / duration:.0f}",
            f"{seconds['MediaPipe'] / duration:.2f}",
            found[name],
        )


def measure_photos(predictor: Predictor, options: argparse.Namespace) -> Rows:
    """300-W Indoor from the whole photo. Usable: the six eye and mouth corners within 10% NME."""
    images, labels = read_labelled_images(options.data / "300w" / "01_Indoor", options.limit)
    finders = {
        "facekp": peers.create_facekp_finder(predictor),
        "MediaPipe": peers.create_mediapipe_finder(),
        "dlib": peers.create_dlib_finder(),
    }
    results = time_runs({name: partial(map, find, images) for name, find in finders.items()}, options.rounds)
    yield "tool", "ms a photo", "x facekp's time", f"usable, of {len(images)}"
    for name, (duration, outputs) in results.items():
        errors = [
            compute_min_nme(found, face[peers.CORNERS]) for found, face in zip(outputs, labels, strict=True)
        ]
        usable = np.mean(np.array(errors) <= USABLE_ERROR)
        yield (
            name,
            f"{1000 * duration / len(images):.2f}",
            f"{duration / results['facekp'][0]:.2f}",
            f"{usable:.1%}",
        )


def measure_detection(predictor: Predictor, options: argparse.Namespace) -> Rows:
    """fddb_test. Recall is of faces 40 px or taller, at IoU 0.3."""
    yunet = options.data / "yunet" / "face_detection_yunet_2023mar.onnx"
    finders = {
        "facekp, detector alone": partial(detect_boxes, predictor),
        "facekp, with keypoints": lambda rgb: predictor(rgb).boxes,
        "YuNet": peers.create_yunet_detector(yunet),
    }
    return compare_detectors(finders, options, options.rounds)


def detect_boxes(predictor: Predictor, rgb: np.ndarray) -> np.ndarray:
    boxes, scores, _ = predictor.detector.detect(rgb)
    return boxes[scores >= UNVERIFIED_MIN_SCORE]


def measure_slow_detectors(_: Predictor, options: argparse.Namespace) -> Rows:
    """fddb_test, as in `measure_detection`, in one round."""
    return compare_detectors(
        {"Haar": peers.create_haar_detector(), "dlib HOG": peers.create_dlib_detector()}, options, rounds=1
    )


def measure_jitter(predictor: Predictor, options: argparse.Namespace) -> Rows:
    """Mean motion of the six corners in percent of eye distance, on a still frame under noise of sigma 4."""
    trackers = {
        "facekp": peers.create_facekp_tracker(predictor),
        "facekp, smooth=False": peers.create_facekp_tracker(predictor, smooth=False),
        "MediaPipe": peers.create_mediapipe_tracker(),
    }
    motions: dict[str, list[float]] = {name: [] for name in trackers}
    lost = dict.fromkeys(trackers, 0)
    cv2.setRNGSeed(0)
    for path in list_clips(options):
        still = next(read_frames(path))
        noises = (cv2.randn(np.empty(still.shape, np.float32), (0, 0, 0), (4, 4, 4)) for _ in range(70))
        frames = [cv2.add(still, noise, dtype=cv2.CV_8U) for noise in noises]
        for name, track in trackers.items():
            for before, after in itertools.pairwise(list(track(frames))[WARM_UP_FRAMES:]):
                if len(before) and len(after):
                    motions[name].append(compute_min_nme(after, before[0]))
                else:
                    lost[name] += 1
    yield "tool", "jitter", "steps without a face"
    for name, steps in motions.items():
        yield name, f"{100 * np.mean(steps):.2f}", lost[name]


def measure_pan(predictor: Predictor, options: argparse.Namespace) -> Rows:
    """NME of all points on AFW photos panned at 5 px a frame.

    These are training photos, where the low error to begin with hides the least of any lag.
    """
    images, labels = read_labelled_images(options.data / "300w" / "afw", options.limit or 20)
    errors: dict[bool, list[float]] = {False: [], True: []}
    for image, face in zip(images, labels, strict=True):
        start = np.round((200, 240) - face.mean(axis=0))
        shifts = [start + np.array([5 * step, 0]) for step in range(40)]
        frames = [cv2.warpAffine(image, np.c_[np.eye(2), shift], (640, 480)) for shift in shifts]
        for smooth, tracked in errors.items():
            for faces, shift in zip(predictor.track(frames, smooth=smooth), shifts, strict=True):
                tracked.append(compute_min_nme(faces.points, face + shift, (36, 45)))
    raw, smoothed = np.array(errors[False]), np.array(errors[True])
    followed = raw <= USABLE_ERROR
    raw, smoothed = 100 * raw[followed].mean(), 100 * smoothed[followed].mean()
    yield "NME, smooth=False", "NME, smoothed", "added", f"frames followed, of {len(followed)}"
    yield f"{raw:.2f}", f"{smoothed:.2f}", f"{smoothed - raw:.2f}", followed.sum()


def compare_detectors(finders: dict[str, peers.Finder], options: argparse.Namespace, rounds: int) -> Rows:
    labels = read_annotations(options.data / "detection" / "fddb_test.json")
    image_rows = labels.group_rows_by_image()[: options.limit]
    images = [labels.load_image(rows[0]) for rows in image_rows]
    is_required = ~labels.ignored & (labels.boxes[:, 3] - labels.boxes[:, 1] >= MIN_HEIGHT)
    total = sum(is_required[rows].sum() for rows in image_rows)
    results = time_runs({name: partial(map, find, images) for name, find in finders.items()}, rounds)
    yield "tool", f"recall, of {total}", "unmatched boxes", "ms a photo"
    for name, (duration, outputs) in results.items():
        recalled = unmatched = 0
        for boxes, rows in zip(outputs, image_rows, strict=True):
            pairs = match_boxes(boxes, labels.boxes[rows][is_required[rows]], MIN_OVERLAP)
            extra_boxes = np.delete(boxes, [row for row, _ in pairs], axis=0)
            # A box on a small or ignored face counts neither way.
            is_ignored = (
                compute_box_iou(extra_boxes, labels.boxes[rows][~is_required[rows]]) >= MIN_OVERLAP
            ).any(axis=1)
            recalled, unmatched = recalled + len(pairs), unmatched + (~is_ignored).sum()
        yield name, f"{recalled / total:.1%}", unmatched, f"{1000 * duration / len(images):.2f}"


def time_runs(
    runs: dict[str, Callable[[], Iterable[np.ndarray]]], rounds: int
) -> dict[str, tuple[float, list[np.ndarray]]]:
    """Return each run's best time and its results. Runs are interleaved, so load affects all equally."""
    best: dict[str, tuple[float, list[np.ndarray]]] = {}
    for _, (name, start_run) in itertools.product(range(rounds), runs.items()):
        pending = start_run()
        start = time.perf_counter()
        outputs = list(pending)
        duration = time.perf_counter() - start
        if name not in best or duration < best[name][0]:
            best[name] = duration, outputs
    return best


def compute_min_nme(
    found: np.ndarray, face: np.ndarray, eyes: tuple[int, int] = peers.OUTER_EYE_CORNERS
) -> float:
    """The NME of the found face that is nearest to `face`; 1 if none is found."""
    return compute_point_errors(found, np.broadcast_to(face, found.shape), eyes).mean(axis=1).min(initial=1)


def read_labelled_images(directory: Path, limit: int | None) -> tuple[list[np.ndarray], np.ndarray]:
    labels = read_annotations(directory)
    return [labels.load_image(row) for row in range(len(labels))[:limit]], labels.points[:limit]


def list_clips(options: argparse.Namespace) -> list[Path]:
    return sorted((options.data / "videos").glob("*.mkv"))[: 1 if options.limit else None]


def pin_to_one_core() -> None:
    core = {max(os.sched_getaffinity(0))}
    for thread in os.listdir("/proc/self/task"):  # NumPy has already started some
        os.sched_setaffinity(int(thread), core)
    cv2.setNumThreads(1)


def main() -> None:
    defaults = {
        "video": measure_video,
        "photos": measure_photos,
        "detection": measure_detection,
        "jitter": measure_jitter,
        "pan": measure_pan,
    }
    known = defaults | {"slow-detectors": measure_slow_detectors}
    parser = create_parser(__doc__)
    parser.add_argument("names", nargs="*", help="by default all but slow-detectors")
    parser.add_argument("--model", default="fast")
    parser.add_argument("--detector", default="bundled")
    parser.add_argument("--rounds", type=int, default=3, help="the best one counts")
    parser.add_argument("--limit", type=int, help="a trial: only this many photos, and one clip")
    options = parser.parse_args()
    if not set(options.names) <= set(known):
        parser.error(f"choose from {', '.join(known)}")
    pin_to_one_core()
    predictor = Predictor(options.model, detector=options.detector, scheme=68)
    for name in options.names or defaults:
        print(f"\n{name}: {known[name].__doc__.splitlines()[0]}\n")
        print_table(known[name](predictor, options))


if __name__ == "__main__":
    main()
