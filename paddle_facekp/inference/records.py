"""The JSON lines, CSV rows and Parquet tables of batch inference."""

import csv
import io
import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import numpy as np

from ..files import StrPath, replace_keeping_earlier, temporary_sibling
from ..images import IMAGE_SUFFIXES
from ..structures.faces import Faces
from ..utils.errors import FacekpError
from ..utils.tables import escape_csv_cell
from ..video import VIDEO_SUFFIXES

# pyarrow is imported where it is used: JSON and CSV do not need it.
if TYPE_CHECKING:
    import pyarrow as pa

_DEVICE_DIRECTORIES = (Path("/dev"), Path("/dev/fd"))
_TEXT_OPTIONS: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
_ROW_GROUP_BYTES = 4_000_000  # of JSON text; this bounds the memory of a Parquet export


class FrameRecord(NamedTuple):
    """The faces of one image or video frame."""

    source: str
    frame: int | None
    time: float | None
    width: int
    height: int
    faces: Faces


class TableRow(NamedTuple):
    """One row of the Parquet table. `json_line` is None for an input that produced no frame."""

    source: str
    error: str | None
    json_line: str | None


def format_json_line(record: FrameRecord, **extra_fields: object) -> str:
    """Return `record` and `extra_fields` as one line of JSON."""
    return json.dumps(record._asdict() | {"faces": record.faces.to_dicts()} | extra_fields) + "\n"


def format_csv(rows: Iterable[Sequence[object]]) -> str:
    """Return `rows` as CSV lines. Text cells must already be escaped."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def format_csv_header(example: Faces) -> str:
    """Return the header line for faces that have the outputs of `example`."""
    names, _ = example.to_table()
    return format_csv([["source", "frame", "time", "face", "id", *map(escape_csv_cell, names)]])


def format_csv_rows(record: FrameRecord) -> str:
    """Return one CSV line for each face of `record`."""
    if not len(record.faces):
        return ""
    ids, (_, values) = record.faces.ids, record.faces.to_table()
    rows = values.tolist()
    if not np.isfinite(values).all():
        rows = [[value if math.isfinite(value) else None for value in row] for row in rows]
    prefix = escape_csv_cell(record.source, is_path=True), record.frame, record.time
    return format_csv(
        [*prefix, index, None if ids is None else ids[index], *row] for index, row in enumerate(rows)
    )


def build_arrow_schema(example: Faces) -> "pa.Schema":
    """Return the Parquet columns for faces that have the outputs of `example`, one face without an id."""
    import pyarrow as pa

    def infer_type(value: object) -> "pa.DataType":
        if isinstance(value, dict):
            return pa.struct([(name, infer_type(item)) for name, item in value.items()])
        return pa.list_(infer_type(value[0])) if isinstance(value, list) else pa.float64()

    face = pa.struct([("id", pa.int64()), *infer_type(example.to_dicts()[0])])
    return pa.schema(
        [
            ("source", pa.string()),
            ("frame", pa.int64()),
            ("time", pa.float64()),
            ("width", pa.int64()),
            ("height", pa.int64()),
            ("face_count", pa.int64()),
            ("faces", pa.list_(face)),
            ("error", pa.string()),
        ]
    )


def build_arrow_table(rows: Sequence[TableRow], schema: "pa.Schema") -> "pa.Table":
    """Parse `rows` into a table with the `schema` of `build_arrow_schema`."""
    import pyarrow as pa
    import pyarrow.compute
    import pyarrow.json

    if not rows:
        return schema.empty_table()
    # Arrow parses JSON several times faster than it converts Python lists, and without importing pandas.
    text = "".join(map(_format_table_line, rows)).encode()
    table = pyarrow.json.read_json(
        pa.BufferReader(text),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text)),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )
    lengths = pyarrow.compute.list_value_length(table["faces"])
    face_counts = pyarrow.compute.if_else(table["width"].is_null(), table["face_count"], lengths)
    return table.set_column(schema.get_field_index("face_count"), "face_count", face_counts)


def _format_table_line(row: TableRow) -> str:
    # Arrow rejects surrogates, so `source`, the first field of a JSON line, is written again.
    fields = {"source": escape_surrogates(row.source), "error": row.error and escape_surrogates(row.error)}
    source_length = len(json.dumps({"source": row.source})) - 1
    return json.dumps(fields)[:-1] + (row.json_line[source_length:] if row.json_line else ', "faces": []}\n')


def write_parquet(
    path: StrPath, rows: Iterable[TableRow], schema: "pa.Schema", metadata: dict[bytes, str]
) -> None:
    """Write `rows` and the key-value `metadata` to `path`, holding one row group in memory at a time."""
    import pyarrow.parquet

    with open(path, "wb") as file, pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        group: list[TableRow] = []
        byte_count = 0
        for row in rows:
            group.append(row)
            byte_count += len(row.json_line or "") + 500  # the row's Python objects
            if byte_count >= _ROW_GROUP_BYTES:
                writer.write_table(build_arrow_table(group, schema))
                group, byte_count = [], 0
        if group:
            writer.write_table(build_arrow_table(group, schema))
        writer.add_key_value_metadata(metadata)


def escape_surrogates(text: str) -> str:
    """Make `text` valid UTF-8, as a file name in another encoding is not."""
    return text.encode(errors="backslashreplace").decode()


def is_stream(name: StrPath) -> bool:
    """Return whether `name` is "-", a pipe or a device, which cannot be replaced by a rename."""
    path = Path(name)
    if str(name) == "-":
        return True
    return path.exists() and not path.is_dir() and (path.parent in _DEVICE_DIRECTORIES or not path.is_file())


def validate_output_name(name: StrPath) -> None:
    """Refuse a record file's `name` that is a directory or that a glob such as `--json *.jpg` produced."""
    if Path(name).suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        raise FacekpError(f"{name}: is the name of an image or a video; give the records another file name")
    if Path(name).is_dir():
        raise FacekpError(f"{name}: is a directory; give the records a file name")


@contextmanager
def create_output_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` on success. An existing file is renamed, not replaced."""
    with temporary_sibling(path) as temporary:
        yield temporary
        if earlier := replace_keeping_earlier(temporary, path):
            print(f"{path}: its earlier contents are now in {earlier}", file=sys.stderr)


@contextmanager
def open_text_output(name: StrPath) -> Iterator[TextIO]:
    """Open a UTF-8 output: "-" for standard output, a pipe, or a file as in `create_output_file`."""
    validate_output_name(name)
    if str(name) == "-":
        yield sys.stdout
    elif is_stream(name):
        with open(name, "a", **_TEXT_OPTIONS) as file:
            yield file
    else:
        with create_output_file(Path(name)) as temporary, temporary.open("w", **_TEXT_OPTIONS) as file:
            yield file
