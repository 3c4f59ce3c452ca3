"""Run a Paddle Inference export with only paddle.inference, NumPy and OpenCV.

    python paddle_inference.py EXPORT_DIRECTORY IMAGE X1 Y1 X2 Y2

The box encloses an upright face from brows to chin. Prints the points as JSON, in image pixels.
Points are complex numbers x + iy here, so that rotation and scaling are one multiplication.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from paddle import inference


class Roi(NamedTuple):
    centre: complex
    side: float
    rotation: complex  # of length 1


def load_export(directory: Path) -> tuple[inference.Predictor, dict]:
    program = directory / "inference.json"
    if not program.exists():  # exported by Paddle 2
        program = directory / "inference.pdmodel"
    config = inference.Config(str(program), str(directory / "inference.pdiparams"))
    config.disable_glog_info()  # for a GPU, add config.enable_use_gpu(64, 0)
    return inference.create_predictor(config), json.loads((directory / "model.json").read_bytes())


def crop_image(rgb: np.ndarray, origin: complex, step: complex, size: int) -> np.ndarray:
    """Return the crop whose pixel p is the image's pixel origin + step * p."""
    while abs(step) > 1 / 0.6:  # halve a large face first, to avoid aliasing
        height, width = rgb.shape[0] // 2, rgb.shape[1] // 2
        rgb = cv2.resize(rgb[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        origin, step = (origin - 0.5 - 0.5j) / 2, step / 2
    to_image = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
    return cv2.warpAffine(rgb, to_image, (size, size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def predict_crop(predictor: inference.Predictor, card: dict, crop: np.ndarray, flip: bool) -> np.ndarray:
    """Return the points in the pixels of `crop`; with `flip`, as predicted on its mirror image."""
    settings = card["preprocessing"]
    if settings["grey"]:
        crop = np.dstack([cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)] * settings["channels"])
    images = (
        np.ascontiguousarray((crop[:, ::-1] if flip else crop).transpose(2, 0, 1)[None], np.float32) / 255
    )
    predictor.get_input_handle("images").copy_from_cpu(images)
    predictor.run()
    # The points come first; card["outputs"] names all outputs.
    points = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()[0] @ [1, 1j]
    if not flip:
        return points
    lean = np.array(settings.get("lean") or [0, 0]) @ [1, 1j] * settings["size"] / settings["margin"]
    return settings["size"] - 1 - (points - lean)[card["scheme"]["mirror"]].conj() + lean


def predict_roi(
    predictor: inference.Predictor, card: dict, rgb: np.ndarray, roi: Roi, flips: list[bool]
) -> np.ndarray:
    settings = card["preprocessing"]
    step = roi.rotation * roi.side * settings["margin"] / settings["size"]
    centre = roi.centre + 1j * roi.rotation * roi.side * settings["shift"]
    origin = centre - step * (settings["size"] - 1) / 2 * (1 + 1j)
    crop = crop_image(rgb, origin, step, settings["size"])
    if len(flips) == 2 and settings.get("canonical_flip"):  # one run, with the brighter half on the left
        green, half = crop[:: len(crop) // 8, :, 1], len(crop) // 2
        flips = [green[:, -half:].sum() > green[:, :half].sum()]
    return origin + step * np.mean([predict_crop(predictor, card, crop, flip) for flip in flips], axis=0)


def compute_roi(points: np.ndarray, rotation: complex) -> Roi:
    """Return the square around `points` in the axes of `rotation`."""
    xs, ys = (points / rotation).real, (points / rotation).imag
    return Roi(
        rotation * complex(xs.min() + xs.max(), ys.min() + ys.max()) / 2,
        max(np.ptp(xs), np.ptp(ys)),
        rotation,
    )


def predict_box(predictor: inference.Predictor, card: dict, rgb: np.ndarray, box: list[float]) -> np.ndarray:
    settings, roi = card["preprocessing"], compute_roi(np.reshape(box, (2, 2)) @ [1, 1j], 1)
    flips = [False, True] if settings.get("flip_test") else [False]
    points = predict_roi(predictor, card, rgb, roi, flips)
    if settings.get("lean") and not settings["mirrored"]:
        flips = [True]
    for _ in range(settings["passes"] - 1):
        previous, roll = roi, np.angle(points @ (np.array(card["mean_shape"]) @ [1, -1j]))
        roi = compute_roi(points, np.exp(1j * roll))
        shift, roll_delta = roi.centre - previous.centre, np.angle(roi.rotation / previous.rotation)
        movement = np.abs([shift.real, shift.imag, roi.side - previous.side, roll_delta * roi.side / 2]).max()
        if movement < settings.get("realign_threshold", 0) * roi.side:
            break
        refined = predict_roi(predictor, card, rgb, roi, flips)
        # Weight the previous pass by cos(roll_delta)^8 / 3: the errors of two crops partly cancel.
        points = refined + (points - refined) * max(0, np.cos(roll_delta)) ** 8 / 3
    return np.stack([points.real, points.imag], axis=1)


if __name__ == "__main__":
    if len(sys.argv) != 7:
        sys.exit(__doc__)
    directory, image_path, *corners = sys.argv[1:]
    rgb = cv2.cvtColor(cv2.imdecode(np.fromfile(image_path, np.uint8), cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
    print(json.dumps(predict_box(*load_export(Path(directory)), rgb, list(map(float, corners))).tolist()))
