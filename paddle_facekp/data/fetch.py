"""The YouTube Faces keypoint set, from its public URL or from a local zip."""

import hashlib
import os
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from ..files import StrPath, atomic_path
from ..utils.errors import FacekpError
from .check import require_images
from .download import download_file
from .readers import read_annotations

YOUTUBE_FACES_URL = "https://s3.amazonaws.com/video.udacity-data.com/topher/2018/May/5aea1b91_train-test-data/train-test-data.zip"
AI_STUDIO_ZIP = Path("data/data69065/data.zip")  # where AI Studio mounts its copy
MAX_BYTES = 2 * 10**9  # compressed or extracted
_TABLES = {"training": "training_frames_keypoints.csv", "test": "test_frames_keypoints.csv"}


def fetch_youtube_faces(
    directory: StrPath, source: StrPath | None = None, progress: bool = False
) -> dict[Path, int]:
    """Download and extract the data set, unless `directory` already holds it.

    Args:
        directory: The destination, which is created only after its contents are verified.
        source: A URL or a zip file. Default: AI Studio's copy if it is mounted, else the public URL.
        progress: Whether to show a progress bar.

    Returns:
        The face count of each label table, by its path.
    """
    directory = Path(os.path.abspath(directory))
    if directory.exists() and any(directory.iterdir()):
        try:
            counts = _count_faces(directory)
        except FacekpError as error:
            raise FacekpError(
                f"{directory} is neither empty nor a complete copy ({error}): give a new directory"
            ) from error
    else:
        source = str(source or (AI_STUDIO_ZIP if AI_STUDIO_ZIP.is_file() else YOUTUBE_FACES_URL))
        if source.startswith(("http://", "https://")):
            counts = _download_and_extract(source, directory, progress)
        else:
            counts = _extract_archive(Path(source), directory, source)
    return {directory / table: count for table, count in counts.items()}


def _download_and_extract(url: str, directory: Path, progress: bool) -> dict[str, int]:
    # The name includes a hash of the URL, so a partial download is never resumed from another source.
    archive = directory.with_name(f"{directory.name}-{hashlib.sha256(url.encode()).hexdigest()[:8]}.zip.part")
    download_file(url, archive, MAX_BYTES, progress)
    try:
        counts = _extract_archive(archive, directory, url)
    except FacekpError:
        archive.unlink()  # After Ctrl-C or a full disk it is kept for the next attempt.
        raise
    archive.unlink()
    return counts


def _extract_archive(archive: Path, directory: Path, source: str) -> dict[str, int]:
    try:
        with zipfile.ZipFile(archive) as zip_file, atomic_path(directory) as partial:
            for member in _select_members(zip_file):
                zip_file.extract(member, partial)  # checks the CRC, and keeps every path inside `partial`
            return _count_faces(partial)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, FacekpError) as error:
        raise FacekpError(
            f"{source} is not a complete zip of YouTube Faces ({error}): download it again"
        ) from error


def _select_members(zip_file: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """The tables and image directories, renamed to the top level: AI Studio's zip has them under data/."""
    tables = [name for name in zip_file.namelist() if PurePosixPath(name).name == _TABLES["training"]]
    if not tables:
        raise FacekpError(f"it lacks {_TABLES['training']}")
    prefix = min(tables, key=len).removesuffix(_TABLES["training"])
    prefixes = tuple(prefix + name for split, table in _TABLES.items() for name in (f"{split}/", table))
    members = [member for member in zip_file.infolist() if member.filename.startswith(prefixes)]
    if sum(member.file_size for member in members) > MAX_BYTES:
        raise FacekpError(f"it extracts to more than {MAX_BYTES:,} bytes")
    for member in members:
        member.filename = member.filename.removeprefix(prefix)
    return members


def _count_faces(directory: Path) -> dict[str, int]:
    counts = {}
    for split, table in _TABLES.items():
        annotations = read_annotations(directory / table, 68, directory / split)
        require_images(annotations)
        counts[table] = len(annotations)
    return counts
