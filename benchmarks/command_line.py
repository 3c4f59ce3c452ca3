"""Time and peak memory of `facekp infer` and `facekp sticker`, from start to exit. Linux only.

    python benchmarks/command_line.py            # the default cases, in about 3 minutes on two cores
    python benchmarks/command_line.py memory     # 20,000 and 200,000 small files; several minutes

The inputs are generated from the sample portrait. Memory is the peak of the largest process.
"""

import argparse
import csv
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from common import print_table

# Inputs are generated in a child process, which does the imports: a command's peak memory starts at
# that of its parent.


def create_photo(directory: Path, size: tuple[int, int] = (512, 600), tiles: int = 1) -> Path:
    import numpy as np
    from PIL import Image

    from paddle_facekp.images import sample_photo

    tile = Image.open(sample_photo()).resize(size)
    Image.fromarray(np.tile(tile, (tiles, tiles, 1))).save(directory / "photo.jpg", quality=92)
    return directory / "photo.jpg"


def create_collection(directory: Path, count: int, size: tuple[int, int] = (512, 600)) -> Path:
    photo = create_photo(directory, size)
    (directory / "photos").mkdir()
    for index in range(count):
        (directory / "photos" / f"{index}.jpg").symlink_to(photo)
    return directory / "photos"


def create_video(directory: Path, seconds: int = 6) -> Path:
    """1080p at 30 frames per second, with a face that moves from side to side."""
    import numpy as np

    from paddle_facekp.images import read_image
    from paddle_facekp.video_writer import write_video

    portrait = read_image(create_photo(directory, (920, 1080)))
    with write_video(directory / "video.mp4", 30) as writer:
        for left in (500 + 90 * np.sin(np.arange(30 * seconds) * np.pi / 30)).astype(int):
            writer.add(np.pad(portrait, ((0, 0), (left, 1000 - left), (0, 0))))
    return directory / "video.mp4"


class Case(NamedTuple):
    label: str
    create_input: Callable[[Path], Path]
    commands: list[str]  # OUT stands for a new directory
    round_count: int = 1
    is_default: bool = True


DRAW, TABLE = "infer --out OUT --json OUT/faces.jsonl", "infer --parquet OUT/faces.parquet"
BLUR = "sticker --blur --out OUT"
CASES = {
    "photo": Case(
        "one 512x600 photo", create_photo, [DRAW, f"{DRAW} --model mesh", f"{DRAW} --model accurate", BLUR], 3
    ),
    "large": Case("one 12-megapixel photo", partial(create_photo, size=(3200, 3750)), [DRAW, BLUR], 2),
    "large-files": Case(
        "50 12-megapixel photos", partial(create_collection, count=50, size=(3200, 3750)), [TABLE]
    ),
    "crowd": Case(
        "100 faces in one photo", partial(create_photo, size=(192, 225), tiles=10), [DRAW, BLUR], 2
    ),
    "video": Case(
        "6 s of 1080p video", create_video, [TABLE, DRAW, f"{DRAW} --model mesh", "sticker --out OUT", BLUR]
    ),
    "files": Case(
        "4,000 photos",
        partial(create_collection, count=4000),
        [f"{TABLE} --workers 1", f"{TABLE} --workers 2"],
    ),
    "models": Case(
        "300 photos",
        partial(create_collection, count=300),
        [DRAW, f"{TABLE} --model mesh", f"{TABLE} --model accurate"],
    ),
    **{
        f"memory-{count}": Case(
            f"{count:,} 64x75 photos",
            partial(create_collection, count=count, size=(64, 75)),
            [TABLE],
            is_default=False,
        )
        for count in (20_000, 200_000)
    },
}


def run_command(command: str, source: Path, output_directory: Path) -> tuple[float, float, float, int, int]:
    """Return wall seconds, CPU seconds, peak megabytes, the frame count and the face count."""
    summary_path = output_directory / "summary.csv"
    arguments = [word.replace("OUT", str(output_directory)) for word in command.split()]
    # With one worker, FFmpeg and OpenCV must not use a second core either.
    prefix = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if "--workers 1" in command else []
    start_time = time.perf_counter()
    child = subprocess.Popen(
        [*prefix, sys.executable, "-m", "paddle_facekp", *arguments, source, "--summary", summary_path],
        stderr=subprocess.PIPE,
    )
    messages = child.stderr.read().decode()
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start_time
    if status:
        sys.exit(messages)
    frame_count = face_count = 0
    with summary_path.open() as file:
        for row in csv.DictReader(file):
            frame_count += int(row["frame_count"])
            face_count += int(row["face_count"])
    shutil.rmtree(output_directory)
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, frame_count, face_count


def measure_cases(cases: list[Case]) -> Iterator[list[str]]:
    yield ["input", "command", "images", "faces", "seconds", "CPU seconds", "peak MB"]
    for case in cases:
        with tempfile.TemporaryDirectory() as name:
            with multiprocessing.Pool(1) as pool:
                source = pool.apply(case.create_input, [Path(name)])
            for command in case.commands:
                rounds = (run_command(command, source, Path(name, "out")) for _ in range(case.round_count))
                seconds, cpu_seconds, megabytes, frame_count, face_count = min(rounds)
                label = " ".join(word for word in command.split() if "OUT" not in word)
                measurements = f"{seconds:.2f}", f"{cpu_seconds:.2f}", f"{megabytes:.0f}"
                yield [case.label, f"`{label}`", f"{frame_count:,}", f"{face_count:,}", *measurements]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"prefixes of {', '.join(CASES)}")
    prefixes = tuple(parser.parse_args().names)
    cases = [
        case for name, case in CASES.items() if (name.startswith(prefixes) if prefixes else case.is_default)
    ]
    if not cases:
        parser.error(f"choose from {', '.join(CASES)}")
    print_table(measure_cases(cases))


if __name__ == "__main__":
    main()
