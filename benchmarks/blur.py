"""How many labelled faces the Anonymizer hides, and how much other area it blurs.

    python benchmarks/blur.py --data DATA [--limit N] [--min-score S] [--min-face PX] [images] [pan] [clips]
    python benchmarks/blur.py --data DATA calibrate --validation-lists FILE...

A face is hidden if the blur is opaque over 95% of its core: the convex hull of its brows, eyes, nose and
mouth, or, where only a box is labelled, the ellipse in the middle 60% of that. Non-face area is every
changed pixel outside the labelled boxes, over all pixels outside them. The sets are held out from training.
`calibrate` compares operating points on the training-set images that the lists name, one path per line.
"""

import argparse
import itertools
import json
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from common import create_parser, print_table

from paddle_facekp import Predictor
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.images import read_image
from paddle_facekp.inference.anonymization import Anonymizer, OperatingPoint
from paddle_facekp.structures.affine import transform_points
from paddle_facekp.structures.blur_regions import blur_regions, compute_outlines
from paddle_facekp.video import open_frames
from paddle_facekp.video_writer import write_video

Rows = Iterator[tuple[object, ...]]
PathFilter = Callable[[Path], bool]
CIRCLE = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(16) * np.pi / 8])


class Sample(NamedTuple):
    image: np.ndarray
    cores: list[np.ndarray]  # the points of each face whose convex hull must be hidden
    boxes: np.ndarray | None = None  # of all faces, ignored ones included; None if some are unlabelled


def load_box_samples(path: Path, min_face_count: int = 0, accept: PathFilter = bool) -> Iterator[Sample]:
    dataset, labels = json.loads(path.read_text()), defaultdict(list)
    for label in dataset["annotations"]:
        labels[label["image_id"]].append([*label["bbox"], label["iscrowd"]])
    for entry in dataset["images"]:
        rows = np.reshape(labels[entry["id"]], (-1, 5))
        cores = [row[:2] + row[2:4] * (0.5 + 0.3 * CIRCLE) for row in rows if not row[4]]
        if len(cores) >= min_face_count and accept(path.parent / entry["file_name"]):
            boxes = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])
            yield Sample(read_image(path.parent / entry["file_name"]), cores, boxes)


def load_profile_samples(path: Path, accept: PathFilter = bool) -> Iterator[Sample]:
    dataset = json.loads(path.read_text())
    names = {entry["id"]: entry["file_name"] for entry in dataset["images"]}
    for label in dataset["annotations"]:
        if abs(label["yaw"]) > 60 and accept(path.parent / names[label["image_id"]]):
            points = np.reshape(label["keypoints"], (-1, 3))[17:]
            yield Sample(read_image(path.parent / names[label["image_id"]]), [points[points[:, 2] > 0, :2]])


def load_rotated_samples(directory: Path, angles: list[float], accept: PathFilter = bool) -> Iterator[Sample]:
    annotations = read_annotations(directory)
    for index, (path, points) in enumerate(zip(annotations.images, annotations.points, strict=True)):
        if not accept(Path(path)):
            continue
        image = read_image(path)
        side, centre = max(image.shape), np.array(image.shape[1::-1]) / 2
        matrix = cv2.getRotationMatrix2D(centre, angles[index % len(angles)], 1)
        matrix[:, 2] += side / 2 - centre
        yield Sample(cv2.warpAffine(image, matrix, (side, side)), [transform_points(points[17:], matrix)])


def build_mosaics(samples: Iterable[Sample], scale: float = 0.2) -> Iterator[Sample]:
    """Reduce 25 images at a time and tile them, which gives a crowd of small faces."""
    cell_size, samples = round(450 * scale), iter(samples)
    while group := list(itertools.islice(samples, 25)):
        canvas, cores, boxes = np.full((5 * cell_size, 5 * cell_size, 3), 110, np.uint8), [], []
        for index, sample in enumerate(group):
            x, y = index % 5 * cell_size, index // 5 * cell_size
            tile = cv2.resize(sample.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            tile = tile[:cell_size, :cell_size]
            canvas[y : y + len(tile), x : x + tile.shape[1]] = tile
            # As in WIDER FACE's labels here, faces under 12 px are ignored.
            cores += [
                core * scale + (x, y) for core in sample.cores if np.ptp(core[:, 1]) * scale / 0.6 >= 12
            ]
            boxes.append(sample.boxes * scale + (x, y, x, y))
        yield Sample(canvas, cores, np.vstack(boxes))


def draw_hulls(shape: tuple[int, ...], hulls: Iterable[np.ndarray]) -> np.ndarray:
    mask = np.zeros(shape[:2], np.uint8)
    for points in hulls:
        cv2.fillConvexPoly(mask, cv2.convexHull(np.rint(points * 16).astype(np.int32)), 1, shift=4)
    return mask.view(bool)


def find_hidden_faces(sample: Sample, regions: np.ndarray) -> list[bool]:
    is_opaque = draw_hulls(sample.image.shape, compute_outlines(regions))
    cores = (is_opaque[draw_hulls(is_opaque.shape, [core])] for core in sample.cores)
    return [bool(core.sum() >= 0.95 * core.size) for core in cores]


def count_non_face_pixels(sample: Sample, regions: np.ndarray) -> np.ndarray:
    """Return the changed and the total number of pixels outside the labelled boxes."""
    if sample.boxes is None:
        return np.zeros(2)
    # Any blur changes a checkerboard, unlike the flat areas of a real image.
    pattern = np.zeros_like(sample.image)
    pattern[::2, ::2] = pattern[1::2, 1::2] = 255
    is_changed = cv2.absdiff(blur_regions(pattern, regions), pattern)[..., 0] > 8
    is_outside = ~draw_hulls(pattern.shape, sample.boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2))
    return np.array([np.count_nonzero(is_changed & is_outside), np.count_nonzero(is_outside)])


def compute_scores(results: Iterable[tuple[Sample, np.ndarray]]) -> tuple[str, str]:
    hidden, pixel_counts = [], np.zeros(2)
    for sample, regions in results:
        hidden += find_hidden_faces(sample, regions)
        pixel_counts += count_non_face_pixels(sample, regions)
    area = f"{pixel_counts[0] / pixel_counts[1]:.2%}" if pixel_counts[1] else ""
    return f"{np.mean(hidden):.1%} of {len(hidden)}" if hidden else "", area


def measure_images(anonymizer: Anonymizer, options: argparse.Namespace) -> Rows:
    fddb, indoor = options.data / "detection" / "fddb_test.json", options.data / "300w" / "01_Indoor"
    sets = {
        "FDDB test": load_box_samples(fddb),
        "FDDB test, 4 or more faces": load_box_samples(fddb, 4),
        "FDDB test, mosaics at a fifth of the size": build_mosaics(load_box_samples(fddb)),
        "AFLW test, yaw over 60 degrees": load_profile_samples(options.data / "aflw" / "test.json"),
        "300-W Indoor, rotated by 90 or 270": load_rotated_samples(indoor, [90, 270]),
        "300-W Indoor, rotated by 45, 135 or 180": load_rotated_samples(indoor, [45, 135, 180, -135, -45]),
    }
    yield "set", "faces hidden", "non-face area blurred"
    for name, samples in sets.items():
        limited = itertools.islice(samples, options.limit)
        yield name, *compute_scores((sample, anonymizer.find_regions(sample.image)) for sample in limited)


def generate_pan(sample: Sample) -> Iterator[Sample]:
    """Move a window over `sample` at up to 9 px per frame, with the motion blur of a 180-degree shutter."""
    height, width = sample.image.shape[0], sample.image.shape[1] * 3 // 5
    offsets = (sample.image.shape[1] - width) * (1 - np.cos(np.linspace(0, np.pi, 32))) / 2
    for offset, speed in zip(offsets, np.gradient(offsets), strict=True):
        image = cv2.blur(sample.image, (1 + 2 * round(speed / 4), 1))
        image = cv2.warpAffine(image, np.array([[1, 0, -offset], [0, 1, 0]]), (width, height))
        cores = [core - (offset, 0) for core in sample.cores]
        yield Sample(image, cores, sample.boxes - (offset, 0, offset, 0))


def measure_pan(anonymizer: Anonymizer, options: argparse.Namespace) -> Rows:
    """Pans over the mosaics, through H.264. A gap frame lies between two frames in which a face is hidden."""
    mosaics = build_mosaics(load_box_samples(options.data / "detection" / "fddb_test.json"))
    totals = {"each frame alone": np.zeros(5), "gaps bridged": np.zeros(5)}
    for mosaic in itertools.islice(mosaics, options.limit or 6):
        samples = list(generate_pan(mosaic))
        width = samples[0].image.shape[1]
        is_inside = np.array([[0 < core[:, 0].mean() < width for core in sample.cores] for sample in samples])
        with tempfile.TemporaryDirectory() as directory:
            with write_video(Path(directory, "pan.mp4"), 30) as writer:
                for sample in samples:
                    writer.add(sample.image)
            with open_frames(Path(directory, "pan.mp4")) as reader:
                results = [
                    (anonymizer.find_regions(frame.image), regions)
                    for frame, regions in anonymizer.track_regions(reader)
                ]
        for total, regions in zip(totals.values(), zip(*results, strict=True), strict=True):
            is_hidden = np.array(list(map(find_hidden_faces, samples, regions))) & is_inside
            is_between = (is_hidden.cumsum(axis=0) > 0) & (is_hidden[::-1].cumsum(axis=0)[::-1] > 0)
            total[:3] += is_hidden.sum(), is_inside.sum(), (is_between & ~is_hidden).sum()
            total[3:] += sum(map(count_non_face_pixels, samples, regions))
    yield "method", "face frames hidden", "sharp gap frames", "non-face area blurred"
    for name, (hidden_count, face_count, gap_count, changed_area, area) in totals.items():
        yield (
            name,
            f"{hidden_count / face_count:.1%} of {face_count:.0f}",
            int(gap_count),
            f"{changed_area / area:.2%}",
        )


def measure_clips(anonymizer: Anonymizer, options: argparse.Namespace) -> Rows:
    """Real clips of one person, whose face is taken from the tracker and enlarged to forehead and chin."""
    predictor, results = Predictor(max_faces=1), []
    for path in sorted((options.data / "videos").iterdir())[: options.limit]:
        with open_frames(path) as reader:
            pairs = zip(predictor.track(path), anonymizer.track_regions(reader), strict=True)
            for faces, (frame, regions) in itertools.islice(pairs, 0, None, 3):
                heights = faces.boxes[:, 3:] - faces.boxes[:, 1:2]
                boxes = faces.boxes + heights * (0, -0.4, 0, 0)
                results.append((Sample(frame.image, list(faces.points[:, 17:]), boxes), regions))
    yield "every third frame of the clips", "face frames hidden", "non-face area blurred"
    yield "each frame alone", *compute_scores((x, anonymizer.find_regions(x.image)) for x, _ in results)
    yield "gaps bridged", *compute_scores(results)


def calibrate(anonymizer: Anonymizer, options: argparse.Namespace) -> Rows:
    """Vary one field of the default OperatingPoint at a time, without the extension by points.

    Cells are faces hidden / non-face area.
    """
    names = {
        Path(line).parts[-2:] for path in options.validation_lists for line in path.read_text().splitlines()
    }
    if not names:
        raise SystemExit("calibrate needs --validation-lists")

    def accept(path: Path) -> bool:
        return path.parts[-2:] in names

    sets = {
        name: list(load_box_samples(options.data / "detection" / f"{name}.json", accept=accept))
        for name in ("wider_train", "fddb_train", "no_faces")
    }
    sets["mosaics"] = list(build_mosaics(sets["fddb_train"]))
    sets["profiles"] = list(load_profile_samples(options.data / "aflw" / "train.json", accept))
    sets["rotated"] = [
        sample
        for name in ("afw", "helen/trainset", "lfpw/trainset")
        for sample in load_rotated_samples(options.data / "300w" / name, [90, 270, 45, 180], accept)
    ]
    default = anonymizer.operating_point
    anonymizer.operating_point = default._replace(min_candidate_score=0.15)
    detected = [[(x, anonymizer.detect_candidates(x.image)) for x in samples] for samples in sets.values()]
    variations = {
        "min_score": (0.3, 0.4, 0.6),
        "min_best_score": (0.2, 0.3),
        "min_candidate_score": (0.15,),
        "area_budget": (0, 0.01),
        "scale": (1.0, 1.12),
        "uncertainty_scale": (0, 0.6),
    }
    points: dict[str, OperatingPoint] = {"default": default}
    for field, values in variations.items():
        for value in values:
            point = default._replace(**{field: value})
            points[f"{field}={value}"] = point._replace(min_best_score=min(point[:2]))
    yield "operating point", *sets
    for name, point in points.items():
        cells = (
            compute_scores(
                (x, point.select_regions(detections, x.image[..., 0].size)[0]) for x, detections in pairs
            )
            for pairs in detected
        )
        yield name, *(" / ".join(filter(None, cell)) for cell in cells)


def main() -> None:
    sections = {"images": measure_images, "pan": measure_pan, "clips": measure_clips, "calibrate": calibrate}
    parser = create_parser(__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections)[:-1], help=", ".join(sections))
    parser.add_argument("--limit", type=int, help="images per set")
    parser.add_argument("--detector", default="bundled")
    parser.add_argument("--min-score", type=float)
    parser.add_argument("--min-face", type=float)
    parser.add_argument("--validation-lists", type=Path, nargs="+", default=[])
    options = parser.parse_args()
    cv2.setNumThreads(1)
    anonymizer = Anonymizer(options.detector, min_face=options.min_face, min_score=options.min_score)
    for name in options.sections:
        print_table(sections[name](anonymizer, options))
        print()


if __name__ == "__main__":
    main()
