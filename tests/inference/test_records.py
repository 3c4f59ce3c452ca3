import csv
import json

import numpy as np
import pyarrow.parquet
import pytest

from paddle_facekp import Faces
from paddle_facekp.inference import records
from paddle_facekp.inference.records import FrameRecord, TableRow
from paddle_facekp.structures.schemes import get_scheme


def make_faces(face_count, point_count, seed):
    rng = np.random.default_rng(seed)
    shape, mesh_outputs = (face_count, point_count), {}
    if point_count == 478:
        mesh_outputs = {"depth": rng.normal(size=shape), "blendshape_scores": rng.random((face_count, 52))}
    arrays = (
        500 * rng.random((*shape, 2)),
        rng.random(shape),
        rng.random((face_count, 4)),
        rng.random(face_count),
    )
    arrays[1][:, 0] = np.nan
    return Faces(*arrays, get_scheme(point_count), np.arange(face_count), **mesh_outputs)


@pytest.mark.parametrize("point_count", [5, 68, 478])
def test_parquet_and_csv_hold_the_values_of_json(tmp_path, monkeypatch, point_count):
    monkeypatch.setattr(records, "_ROW_GROUP_BYTES", 1000)
    example = make_faces(1, point_count, 9)
    example.ids = None
    frames = [FrameRecord("a.mp4", n, n / 4, 64, 48, make_faces(n % 3, point_count, n)) for n in range(5)]
    lines = [records.format_json_line(frame) for frame in frames]
    path = tmp_path / "a.parquet"
    records.write_parquet(
        path, (TableRow("a.mp4", None, line) for line in lines), records.build_arrow_schema(example), {}
    )
    expected = [json.loads(line) | {"face_count": n % 3, "error": None} for n, line in enumerate(lines)]
    assert pyarrow.parquet.read_table(path).to_pylist() == expected
    assert pyarrow.parquet.read_metadata(path).num_row_groups > 1
    text = records.format_csv_header(example) + "".join(map(records.format_csv_rows, frames))
    rows = list(csv.DictReader(text.splitlines()))
    assert [float(row["score"]) for row in rows] == [
        face["score"] for row in expected for face in row["faces"]
    ]
    assert all(None not in row and None not in row.values() for row in rows) and "nan" not in text
