"""Continuing a video after a kill or an interrupt, from a file that its worker appends to once a second.

The journal cannot serve: it receives results in input order, so a video waits there for the earlier ones.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...files import translate_write_errors
from ...structures.boxes import compute_box_iou
from ...structures.faces import Faces
from ..identity import assign_tracks
from .results import RecordText

CHECKPOINT_SUFFIX = ".checkpoint"
_SAVE_INTERVAL_SECONDS = 1.0
_MIN_MATCH_IOU = 0.5


class VideoState(NamedTuple):
    """A video's progress after one of its frames."""

    source: str
    frame_count: int = 0
    face_count: int = 0
    seek_timestamp: float | None = None  # of that frame; see `VideoFileReader.seek_timestamp`
    next_id: int = 0  # greater than every id so far
    ids: tuple[int, ...] = ()  # of that frame's faces
    boxes: tuple[list[float], ...] = ()


class VideoCheckpoint:
    """The records of one video so far. A JSON line holds a first frame index, a VideoState and records.

    Args:
        directory: holds the file, whose name changes with the size or modification time of `source`.
        source: the path of the video.
    """

    def __init__(self, directory: Path, source: str) -> None:
        import hashlib  # loads OpenSSL, which one image does not need

        status = os.stat(source)
        key = ascii((source, status.st_size, status.st_mtime_ns)).encode()
        self.path = directory / f"{hashlib.sha256(key).hexdigest()[:32]}{CHECKPOINT_SUFFIX}"
        self.state = VideoState(source)
        self._unsaved_records: list[RecordText] = []
        self._save_time = time.monotonic()
        self._saved_frame_count = self._id_offset = 0
        self._continued_ids: dict[int, int] = {}

    def load_records(self) -> Iterator[RecordText]:
        """Yield the saved records and restore `state`. A line that a kill left incomplete is removed."""
        if not self.path.exists():
            return
        valid_size = 0
        for line_size, state, records in _read_entries(self.path):
            self.state, valid_size = state, valid_size + line_size
            yield from records
        os.truncate(self.path, valid_size)
        self._saved_frame_count = self.state.frame_count

    def match_faces(self, faces: Faces) -> None:
        """Continue the saved ids. `faces` is a new tracker's result on the last saved frame."""
        assert faces.ids is not None
        ious = compute_box_iou(faces.boxes, np.reshape(self.state.boxes, (-1, 4)))
        matches = assign_tracks(np.where(ious > _MIN_MATCH_IOU, -ious, np.inf))
        self._continued_ids = {int(faces.ids[row]): self.state.ids[column] for row, column in matches.items()}
        self._id_offset = self.state.next_id

    def translate_ids(self, faces: Faces) -> Faces:
        """Replace the new tracker's ids by the matched ones, or by ids that the saved frames do not use."""
        if not self._id_offset or faces.ids is None:
            return faces
        ids = [self._continued_ids.get(new_id, new_id + self._id_offset) for new_id in faces.ids.tolist()]
        faces.ids = np.array(ids, np.int64)
        return faces[np.argsort(faces.ids)]

    def add_frame(self, faces: Faces, records: list[RecordText], seek_timestamp: float | None) -> None:
        """Advance `state` by one frame, and save it if the last save is older than the interval."""
        state, ids = self.state, () if faces.ids is None else tuple(faces.ids.tolist())
        self.state = VideoState(
            state.source,
            state.frame_count + 1,
            state.face_count + len(faces),
            seek_timestamp,
            max(state.next_id, max(ids, default=-1) + 1),
            ids,
            tuple(faces.boxes.tolist()),
        )
        self._unsaved_records += records
        if time.monotonic() > self._save_time + _SAVE_INTERVAL_SECONDS:
            self.save()

    def save(self) -> None:
        """Append `state` and the records since the last save."""
        with translate_write_errors(self.path), self.path.open("a", encoding="ascii") as file:
            file.write(json.dumps([self._saved_frame_count, self.state, self._unsaved_records]) + "\n")
        self._unsaved_records, self._save_time = [], time.monotonic()
        self._saved_frame_count = self.state.frame_count


def list_checkpoint_sources(directory: Path) -> list[str]:
    """Return the videos that have a checkpoint in `directory`."""
    entries = (next(_read_entries(path), None) for path in directory.glob(f"*{CHECKPOINT_SUFFIX}"))
    return [entry[1].source for entry in entries if entry]


def _read_entries(path: Path) -> Iterator[tuple[int, VideoState, list[RecordText]]]:
    """Yield the size in bytes, the state and the records of each line, up to the first invalid one."""
    frame_count = 0
    with path.open("rb") as file, suppress(ValueError):
        for line in file:
            first_index, fields, records = json.loads(line)
            # A worker process that outlived its killed parent can append frames a second time.
            if not line.endswith(b"\n") or first_index != frame_count:
                return
            state = VideoState(*fields)
            frame_count = state.frame_count
            yield len(line), state, [RecordText(*record) for record in records]
