"""From paths, directories and list files to a sorted, duplicate-free sequence of inputs."""

import os
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...files import StrPath, walk_files
from ...images import IMAGE_SUFFIXES
from ...utils.errors import FacekpError
from ...video import VIDEO_SUFFIXES, detect_media_type

_MAX_CAMERA_INDEX_DIGITS = 3
_MAX_LINE_LENGTH = 32_768  # the longest path on any supported system
# Probing the content of a label file beside each of a million images would take minutes.
_SIDECAR_SUFFIXES = frozenset(
    [".csv", ".json", ".jsonl", ".mat", ".md", ".npy", ".parquet", ".pts", ".txt", ".xml", ".xmp", ".yaml"]
)
_resolve_directory = lru_cache(256)(os.path.realpath)


class InputItem(NamedTuple):
    source: str  # the path as given or found, or "camera N"
    media_type: str  # "image", "video" or "camera"
    output_name: str  # relative to the output directory, with the input's suffix
    contents: bytes | None = None  # an encoded image, decoded instead of the file


class Shard(NamedTuple):
    """One of `total` disjoint parts. `number` is taken modulo `total`, so it may count from 0 or from 1."""

    number: int
    total: int

    def contains_name(self, name: bytes) -> bool:
        import hashlib  # loads OpenSSL, which one image does not need

        digest = hashlib.blake2b(name, digest_size=8).digest()
        return (int.from_bytes(digest, "big") - self.number) % self.total == 0


class InputList:
    """The inputs of a job. They are kept in a temporary database, so memory does not grow with their count.

    Args:
        paths: files, directories and camera indices. A directory is searched at any depth.
        list_file: a text file with more paths, one per line; "-" is standard input.
        output_directory: not searched where it lies inside an input directory.
        shard: keep only this part of the inputs.

    Attributes:
        messages: one line for each kind of entry that was skipped.
    """

    def __init__(
        self,
        paths: Sequence[StrPath] = (),
        list_file: StrPath | None = None,
        output_directory: Path | None = None,
        shard: Shard | None = None,
    ) -> None:
        self.shard = shard
        self.messages: list[str] = []
        self._output_directory = output_directory and output_directory.resolve()
        self._skipped_count, self._first_skipped = 0, ""
        _resolve_directory.cache_clear()
        self._database = sqlite3.connect("")
        # Paths are stored as bytes because a file name need not be valid UTF-8.
        self._database.execute(
            "CREATE TABLE inputs (identity UNIQUE, argument_index, sort_key, "
            "source, media_type, name, shard_key)"
        )
        if "" in paths:  # Path("") is the current directory
            raise FacekpError("an input path is empty; give . for the current directory")
        arguments = list(dict.fromkeys(map(Path, paths)))
        for index, (path, name) in enumerate(zip(arguments, _get_distinct_names(arguments), strict=True)):
            if os.path.isdir(path):  # Path.is_dir raises for an inaccessible path
                self._add_directory(index, str(path), name if len(arguments) > 1 else "")
            elif str(path).isdecimal() and len(str(path)) <= _MAX_CAMERA_INDEX_DIGITS and not path.exists():
                self._insert(index, f"camera {path}", "camera", f"camera-{path}.mp4")
            else:
                self._insert(index, str(path), get_media_type(path) or "image", name)
        if list_file is not None:
            self._add_list(list_file, len(arguments))
        self._finalize(shard, list_file)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[InputItem]:
        query = "SELECT source, media_type, name FROM inputs ORDER BY argument_index, sort_key"
        for source, media_type, name in self._database.execute(query):
            yield InputItem(os.fsdecode(source), media_type, os.fsdecode(name))

    def count_type(self, media_type: str) -> int:
        """Return the number of inputs with this `InputItem.media_type`."""
        return self._database.execute(
            "SELECT COUNT(*) FROM inputs WHERE media_type = ?", [media_type]
        ).fetchone()[0]

    def contains_source(self, source: str) -> bool:
        query = "SELECT 1 FROM inputs WHERE identity = ? AND source = ?"
        return bool(self._database.execute(query, [_get_identity(source), os.fsencode(source)]).fetchone())

    def compute_digest(self) -> str:
        """Return a hash that identifies the sequence of sources."""
        import hashlib

        digest = hashlib.sha256()
        for item in self:
            digest.update(os.fsencode(item.source) + b"\0")
        return digest.hexdigest()

    def close(self) -> None:
        self._database.close()

    def _insert(
        self, index: int, source: str, media_type: str, name: str, relative: str | None = None
    ) -> None:
        # The shard of a file in a directory does not depend on where that directory is mounted.
        shard_key = os.fsencode(relative or source).replace(os.fsencode(os.sep), b"/")
        row = _get_identity(source), index, shard_key.replace(b"/", b"\0"), os.fsencode(source), media_type
        self._database.execute(
            "INSERT OR IGNORE INTO inputs VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, os.fsencode(name), shard_key)
        )

    def _add_directory(self, index: int, directory: str, name: str) -> None:
        prefix_length = len(os.path.join(directory, ""))
        found_count = 0

        def add_file(path: str, media_type: str) -> None:
            nonlocal found_count
            found_count += 1
            relative = path[prefix_length:]
            self._insert(
                index,
                relative if directory == "." else path,
                media_type,
                os.path.join(name, relative),
                relative,
            )

        def should_enter(path: str) -> bool:
            is_output = self._output_directory is not None and Path(path).resolve() == self._output_directory
            if is_output:
                self.messages.append(f"{Path(path)}: not read, because it is the output directory")
            return not is_output

        def on_error(error: OSError) -> None:
            if error.filename == directory:
                raise error
            add_file(error.filename, "image")  # so that it is reported as a failed input

        def on_repeat(path: str) -> None:
            self.messages.append(f"{path}: not read, because the same directory is read under another path")

        for entry in walk_files(directory, should_enter, on_error, on_repeat):
            # Opening a pipe would block. A broken link is kept, to be reported.
            is_special = not entry.is_symlink() and not entry.is_file()
            if media_type := None if is_special else get_media_type(entry.path):
                add_file(entry.path, media_type)
            else:
                self._skipped_count += 1
                self._first_skipped = min(self._first_skipped or entry.path, entry.path)
        if not found_count:
            self.messages.append(f"{directory}: contains no images or videos; check the path")

    def _add_list(self, list_file: StrPath, first_index: int) -> None:
        """Output names are relative to the deepest directory that contains every listed path."""
        root = None
        for index, path in enumerate(read_path_list(list_file), first_index):
            name = os.path.splitdrive(os.path.abspath(path))[1]
            is_directory = os.path.isdir(path)
            parent = name if is_directory else os.path.dirname(name)
            root = parent if root in (None, parent) else os.path.commonpath([root, parent])
            if is_directory:
                self._add_directory(index, str(Path(path)), name)
            else:
                self._insert(index, path, get_media_type(path) or "image", name)
        start = len(os.fsencode(os.path.join(root or "", ""))) + 1
        self._database.execute(
            "UPDATE inputs SET name = substr(name, ?) WHERE argument_index >= ?", [start, first_index]
        )

    def _finalize(self, shard: Shard | None, list_file: StrPath | None) -> None:
        if not self._database.execute("SELECT 1 FROM inputs").fetchone():
            cause = "no inputs were given" if list_file is None else f"{list_file}: lists no paths"
            raise FacekpError(self.messages[-1] if self.messages else cause)
        if self._skipped_count:
            others = f" and {self._skipped_count - 1:,} more" if self._skipped_count > 1 else ""
            self.messages.append(f"{self._first_skipped}{others}: skipped, not an image or a video")
        if shard:
            self._database.create_function("is_in_shard", 1, shard.contains_name)
            self._database.execute("DELETE FROM inputs WHERE NOT is_in_shard(shard_key)")
        self._database.execute("CREATE INDEX input_order ON inputs (argument_index, sort_key)")
        self._database.commit()
        (self._count,) = self._database.execute("SELECT COUNT(*) FROM inputs").fetchone()


def get_media_type(path: StrPath) -> str | None:
    """Return "image", "video" or None: by the suffix of `path` if that is known, else by content."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in IMAGE_SUFFIXES:
        return "image"
    if suffix in VIDEO_SUFFIXES:
        return "video"
    if suffix in _SIDECAR_SUFFIXES or not os.path.isfile(path):
        return None
    # An unreadable file counts as an image, so that it is reported and not skipped.
    return detect_media_type(path) if os.access(path, os.R_OK) else "image"


def read_path_list(list_file: StrPath) -> Iterable[str]:
    """Yield the paths in a UTF-8 text file, one per line; "-" is standard input.

    Blank lines are skipped. Surrounding spaces and quotes are removed unless a file has that exact name.
    """
    is_stdin = str(list_file) == "-"
    descriptor = sys.stdin.fileno() if is_stdin else list_file
    with open(descriptor, encoding="utf-8-sig", errors="surrogateescape", closefd=not is_stdin) as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_LENGTH), ""), 1):
            if "\0" in line or len(line) == _MAX_LINE_LENGTH:
                raise FacekpError(
                    f"{list_file}: line {number} is not a path; save the list as UTF-8, one path per line"
                )
            line = line.removesuffix("\n")
            path = line.strip().strip('"')
            if path:
                yield line if path != line and os.path.lexists(line) else path


def _get_identity(source: str) -> bytes:
    """Two spellings of one directory entry have the same identity."""
    directory, name = os.path.split(source)
    return os.fsencode(os.path.join(_resolve_directory(directory), name))


def _get_distinct_names(paths: list[Path]) -> list[str]:
    """Return each path's name with as many parent directories as make the names distinct."""
    resolved = [
        Path(os.path.realpath(path))
        if path.name in ("", "..")
        else Path(_resolve_directory(path.parent), path.name)
        for path in paths
    ]
    parts = [path.parts[1:] for path in resolved]
    distinct_count = len(set(parts))
    depths = range(1, max(map(len, parts), default=0) + 1)
    depth = next((depth for depth in depths if len({part[-depth:] for part in parts}) == distinct_count), 1)
    return [os.path.join("", *part[-depth:]) for part in parts]
