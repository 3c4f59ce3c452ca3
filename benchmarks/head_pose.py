"""Head pose error on AFLW2000, in degrees.

python benchmarks/head_pose.py --data DATA [--models fast accurate mesh] [--subset FILE]

Each face is predicted from its labelled box. As is usual for this set, faces with a labelled angle beyond
99 degrees are excluded. --subset names a text file of image paths, one a line, for a second row per model:
`--write-mediapipe-subset FILE` writes those in which MediaPipe finds the face, and prints its own error.
--development uses no test data: it compares with the yaw labels of AFLW's training faces, and each model's
pitch with the last model's.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from common import create_parser, print_table

FLIP_YZ = np.diag([1.0, -1, -1])


def convert_to_aflw_angles(rotations: np.ndarray) -> np.ndarray:
    """Return AFLW2000's (N, 3) yaw, pitch and roll of rotations with x right, y up and z to the camera."""
    yaw = -np.arcsin(rotations[:, 0, 2].clip(-1, 1))
    pitch = np.arctan2(rotations[:, 1, 2], rotations[:, 2, 2])
    roll = np.arctan2(rotations[:, 0, 1], rotations[:, 0, 0])
    return np.degrees(np.column_stack([yaw, pitch, roll]))


def predict_rotations(model: str, directory: Path, labels: list[dict[str, Any]]) -> np.ndarray:
    from paddle_facekp import Predictor

    predictor = Predictor(model)
    rotations = [predictor(directory / label["image"], boxes=[label["box"]]).rotations[0] for label in labels]
    return FLIP_YZ @ np.array(rotations) @ FLIP_YZ


def predict_mediapipe_rotations(task_path: Path, directory: Path, labels: list[dict[str, Any]]) -> np.ndarray:
    """Return NaN for an image in which MediaPipe finds no face with its nose inside the labelled box."""
    import mediapipe
    from mediapipe.tasks.python import BaseOptions, vision

    options = vision.FaceLandmarkerOptions(
        BaseOptions(str(task_path)), num_faces=3, output_facial_transformation_matrixes=True
    )
    rotations = np.full((len(labels), 3, 3), np.nan)
    with vision.FaceLandmarker.create_from_options(options) as landmarker:
        for rotation, label in zip(rotations, labels, strict=True):
            image = mediapipe.Image.create_from_file(str(directory / label["image"]))
            result, (left, top, right, bottom) = landmarker.detect(image), label["box"]
            for points, matrix in zip(
                result.face_landmarks, result.facial_transformation_matrixes, strict=True
            ):
                if left < points[168].x * image.width < right and top < points[168].y * image.height < bottom:
                    rotation[:] = matrix[:3, :3]
                    break
    return rotations


def print_development_table(models: list[str], directory: Path, step: int = 20) -> None:
    from paddle_facekp import Predictor
    from paddle_facekp.structures.head_pose import estimate_head_rotations

    contents = json.loads((directory / "train.json").read_bytes())
    paths = {image["id"]: directory / image["file_name"] for image in contents["images"]}
    labels = contents["annotations"][::step]
    boxes = np.array([label["bbox"] for label in labels])
    boxes[:, 2:] += boxes[:, :2]
    yaws, angles = np.array([label["yaw"] for label in labels]), {}
    for model in models:
        predictor, rotations = Predictor(model), []
        for label, box in zip(labels, boxes, strict=True):
            faces = predictor(paths[label["image_id"]], boxes=[box])
            rotations.append([estimate_head_rotations(faces.points, faces.scheme)[0], faces.rotations[0]])
        for index, name in enumerate((f"{model}, all 2D points", model)):
            angles[name] = convert_to_aflw_angles(FLIP_YZ @ np.array(rotations)[:, index] @ FLIP_YZ)
    bands = [np.digitize(abs(yaws), (15, 30, 45, 60, 75)) == band for band in range(6)]
    rows = [
        ["model", "yaw error", "pitch offset", *(f"at {np.median(abs(yaws[band])):.0f}" for band in bands)]
    ]
    for name, values in angles.items():
        offset = np.median((values - angles[models[-1]])[abs(yaws) < 45, 1])
        medians = [np.median((values[:, 0] * np.sign(yaws))[band]) for band in bands]
        rows.append(
            [name, *(f"{figure:.1f}" for figure in (abs(values[:, 0] - yaws).mean(), offset, *medians))]
        )
    print_table(rows)


def format_row(name: str, errors: np.ndarray, yaws: np.ndarray) -> list[str]:
    mean_errors, bands = abs(errors).mean(axis=1), np.digitize(abs(yaws), (30, 60))
    figures = [mean_errors.mean(), *abs(errors).mean(axis=0)]
    figures += [mean_errors[bands == band].mean() for band in range(3)] + [np.median(errors[:, 1])]
    return [name, str(len(errors)), *(f"{figure:.2f}" for figure in figures)]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--models", nargs="*", default=["fast", "accurate", "mesh"])
    parser.add_argument("--subset", type=Path)
    parser.add_argument("--write-mediapipe-subset", type=Path, help="needs mediapipe; runs no other model")
    parser.add_argument("--development", action="store_true")
    options = parser.parse_args()
    if options.development:
        print_development_table(options.models, options.data / "aflw")
        return
    directory = options.data / "aflw2000"
    labels = json.loads((directory / "test.json").read_bytes())
    labels = [label for label in labels if max(abs(label[key]) for key in ("yaw", "pitch", "roll")) <= 99]
    expected = np.array([[label[key] for key in ("yaw", "pitch", "roll")] for label in labels])
    names = np.array([label["image"] for label in labels])

    rows = [
        ["model", "faces", "mean", "yaw", "pitch", "roll", "yaw < 30", "30 to 60", "> 60", "pitch offset"]
    ]
    if options.write_mediapipe_subset:
        task_path = options.data / "mediapipe" / "face_landmarker.task"
        errors = convert_to_aflw_angles(predict_mediapipe_rotations(task_path, directory, labels)) - expected
        is_found = np.isfinite(errors[:, 0])
        options.write_mediapipe_subset.write_text("\n".join(names[is_found]))
        rows.append(format_row("MediaPipe", errors[is_found], expected[is_found, 0]))
    else:
        for model in options.models:
            errors = convert_to_aflw_angles(predict_rotations(model, directory, labels)) - expected
            rows.append(format_row(model, errors, expected[:, 0]))
            if options.subset:
                is_listed = np.isin(names, options.subset.read_text().splitlines())
                rows.append(format_row(f"{model}, subset", errors[is_listed], expected[is_listed, 0]))
    print_table(rows)


if __name__ == "__main__":
    main()
