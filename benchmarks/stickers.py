"""Time for one sticker on one face, on one core: python benchmarks/stickers.py [--repeats N]

The face is 200 pixels wide, as in a video call. The second column has the same face in a 24-megapixel
photo, and the last a face of a third of the size. Pose estimation is included; prediction is not.
"""

import argparse
import time
from functools import partial

import cv2
import numpy as np

from paddle_facekp import Predictor
from paddle_facekp.images import sample_photo
from paddle_facekp.structures.boxes import compute_tight_boxes
from paddle_facekp.viz import add_stickers
from paddle_facekp.viz.stickers import list_sticker_names

CASES = {"640x480": (640, 480, 200), "6000x4000": (6000, 4000, 200), "640x480, small face": (640, 480, 67)}


def build_scene(width, height, face_width):
    faces = Predictor()(sample_photo())[0]
    box = compute_tight_boxes(faces.points[0])
    faces.points[:] = (faces.points - (box[:2] + box[2:]) / 2) * face_width / (box[2] - box[0]) + (320, 330)
    return np.full((height, width, 3), 128, np.uint8), faces


def measure_milliseconds(call, repeats):
    call()
    start = time.process_time()
    for _ in range(repeats):
        call()
    return 1000 * (time.process_time() - start) / repeats


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    repeats = parser.parse_args().repeats
    cv2.setNumThreads(1)
    scenes = [build_scene(*case) for case in CASES.values()]
    print("| ms a face | " + " | ".join(CASES) + " |\n" + "| --- " * (len(CASES) + 1) + "|")
    for name in list_sticker_names():
        calls = (partial(add_stickers, *scene, name, in_place=True) for scene in scenes)
        print(
            f"| {name} | " + " | ".join(f"{measure_milliseconds(call, repeats):.2f}" for call in calls) + " |"
        )
