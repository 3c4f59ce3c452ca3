"""Time to open large label tables of 68 points, beside pandas parsing the same file and checking nothing.

python benchmarks/label_reading.py [--rows 100000]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from paddle_facekp.data.readers import read_annotations

# name: separator, decimal mark, line ending, text above the header, encoding
STYLES = {
    "plain CSV": (",", ".", "\n", "", "utf-8"),
    "semicolons, decimal commas, BOM, CRLF, title row": (";", ",", "\r\n", "Our labels\r\n", "utf-8-sig"),
}


def write_table(path: Path, row_count: int, style: tuple[str, ...]) -> np.ndarray:
    separator, decimal, newline, title, encoding = style
    faces = np.random.default_rng(0).uniform(1, 500, (1000, 136)).round(2)
    cells = [separator.join(map(str, face)).replace(".", decimal) for face in faces.tolist()]
    lines = [separator.join(["", *map(str, range(136))])]
    lines += [
        f"person{row // 10}_{row % 10:02}.jpg{separator}{cells[row % 1000]}" for row in range(row_count)
    ]
    path.write_bytes((title + newline.join(lines) + newline).encode(encoding))
    return faces[np.arange(row_count) % 1000].reshape(row_count, 68, 2)


def measure_seconds(job: Callable[[], object]) -> tuple[float, float]:
    """Wall and CPU time of the faster of two runs."""
    runs = []
    for _ in range(2):
        wall, cpu = time.perf_counter(), time.process_time()
        job()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return min(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    row_count = parser.parse_args().rows
    print(f"| {row_count:,} rows | MB | read_annotations, s | its CPU time, s | pandas.read_csv alone, s |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "labels.csv")
        for name, style in STYLES.items():
            expected = write_table(path, row_count, style)
            np.testing.assert_allclose(read_annotations(path).points, expected)
            wall, cpu = measure_seconds(partial(read_annotations, path))
            options = {"sep": style[0], "decimal": style[1], "skiprows": style[3].count("\n")}
            peer, _ = measure_seconds(partial(pd.read_csv, path, **options))
            print(f"| {name} | {path.stat().st_size / 1e6:.0f} | {wall:.2f} | {cpu:.2f} | {peer:.2f} |")


if __name__ == "__main__":
    main()
