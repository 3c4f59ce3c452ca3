"""Directory traversal, atomic writes, unique output paths and write errors that name their cause."""

import errno
import itertools
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .utils.errors import FacekpError

StrPath = str | os.PathLike[str]

_WRITE_REMEDIES = {
    errno.ENOSPC: "free disk space or write to another disk",
    errno.EDQUOT: "free disk space or raise the quota",
    errno.EFBIG: "raise the file size limit or write to another disk",
    errno.EACCES: "change the permissions or the output path",
    errno.EPERM: "change the permissions or the output path",
    errno.EROFS: "write to another disk",
    errno.ENAMETOOLONG: "use a shorter output path",
    errno.ENOTDIR: "a parent of this path is a file",
    errno.EISDIR: "give a file name",
}


class WriteError(FacekpError):
    """The file system refused a write."""


def describe_error(error: BaseException) -> str:
    """Return a FacekpError's or OSError's message as one line."""
    text = str(error)
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(text.splitlines())


def walk_files(
    directory: StrPath,
    should_enter: Callable[[str], bool] = lambda path: True,
    on_error: Callable[[OSError], None] | None = None,
    on_repeat: Callable[[str], None] = lambda path: None,
) -> Iterator[os.DirEntry[str]]:
    """List the files at any depth lazily, following symbolic links. Hidden entries are omitted.

    Args:
        directory: the root.
        should_enter: returns False for a subdirectory to omit.
        on_error: receives the error of a directory that cannot be listed; by default it is raised.
        on_repeat: receives a link that is not followed because its target is listed under another path.

    Yields:
        Every entry that is not a directory, unsorted.
    """
    roots, pending = {Path(directory).resolve()}, [os.fspath(directory)]
    while pending:
        current, subdirectories = pending.pop(), []
        try:
            with os.scandir(current) as entries:
                for entry in entries:
                    if entry.name.startswith("."):
                        continue
                    # DirEntry.is_dir raises for a link that points to itself.
                    if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                        subdirectories.append(entry.path)
                    else:
                        yield entry
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)
        for path in filter(should_enter, sorted(subdirectories)):
            target = Path(path).resolve()
            is_link = os.path.islink(path)
            if target in roots or (is_link and not roots.isdisjoint(target.parents)):
                on_repeat(path)
                continue
            if is_link:
                roots.add(target)
            pending.append(path)


@contextmanager
def translate_write_errors(target: StrPath) -> Iterator[None]:
    """Turn a full disk, a missing permission and similar OSErrors into a WriteError that names `target`.

    Args:
        target: the output path. An error about an unrelated path, such as an input, passes through.
    """
    try:
        yield
    except OSError as error:
        if error.errno not in _WRITE_REMEDIES or not _is_about_output(error, Path(target)):
            raise
        cause, remedy = os.strerror(error.errno), _WRITE_REMEDIES[error.errno]
        raise WriteError(f"{target}: cannot write: {cause}; {remedy}") from error


def _is_about_output(error: OSError, target: Path) -> bool:
    name = error.filename2 or error.filename
    if error.errno in (errno.ENOSPC, errno.EDQUOT) or not isinstance(name, str | os.PathLike):
        return True
    path, target = Path(name).absolute(), target.absolute()
    return target.is_relative_to(path) or path.is_relative_to(target) or ".partial-" in str(path)


def create_parent_directory(path: Path) -> None:
    """Create the missing directories above `path`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), error.filename) from None


@contextmanager
def temporary_sibling(target: StrPath) -> Iterator[Path]:
    """Yield an unused hidden path beside `target`, and delete whatever remains there on exit.

    Args:
        target: the final path. Its parent directories are created.

    Raises:
        WriteError: the file system refused a write.
    """
    target = Path(target)
    # The suffix is kept because many writers choose their format by it.
    temporary = target.with_name(f".partial-{uuid.uuid4().hex[:12]}{target.suffix}")
    with translate_write_errors(target):
        create_parent_directory(target)
        try:
            yield temporary
        finally:
            with suppress(OSError):  # a failed cleanup must not hide the original error
                shutil.rmtree(temporary) if temporary.is_dir() else temporary.unlink()


def require_writable(target: StrPath) -> None:
    """Raise WriteError if no file can be created beside `target`. Its parent directories are created."""
    with temporary_sibling(target) as temporary:
        temporary.touch()


@contextmanager
def atomic_path(target: StrPath) -> Iterator[Path]:
    """Yield a path to write a file or directory to; it replaces `target` only if the block succeeds.

    Args:
        target: the final path. A non-empty directory is never replaced.

    Raises:
        WriteError: the file system refused a write.
    """
    with temporary_sibling(target) as temporary:
        yield temporary
        os.replace(temporary, target)


def write_text(target: StrPath, text: str) -> None:
    """Write `text` to `target` atomically, in UTF-8."""
    with atomic_path(target) as temporary:
        temporary.write_text(text, encoding="utf-8")


def unused_path(path: StrPath, is_taken: Callable[[Path], bool] = os.path.lexists) -> Path:
    """Choose a name without reserving it. Between processes use `claim_path` or `move_to_unused_path`.

    Args:
        path: the preferred path.
        is_taken: the test for a candidate; by default whether it exists.

    Returns:
        The first free one of name, name-2, name-3 and so on. A file's suffix stays last.
    """
    path = Path(path)
    stem, suffix = (path.name, "") if os.path.isdir(path) else (path.stem, path.suffix)
    numbered = (path.with_name(f"{stem}-{number}{suffix}") for number in itertools.count(2))
    return next(itertools.filterfalse(is_taken, itertools.chain([path], numbered)))


def claim_path(path: StrPath, *, directory: bool = False) -> Path:
    """Create an empty file or directory under an unused name. No two processes get the same one.

    Args:
        path: the preferred path. Its parent directories are created.
        directory: create a directory instead of a file.

    Returns:
        The created path, numbered as by `unused_path`.
    """
    with translate_write_errors(path):
        create_parent_directory(Path(path))
        return unused_path(path, lambda candidate: not _create_if_unused(candidate, directory))


def move_to_unused_path(source: StrPath, target: StrPath) -> Path:
    """Rename a finished file or directory without replacing anything, also between processes.

    Args:
        source: an existing path on the file system of `target`, usually from `temporary_sibling`.
        target: the preferred path.

    Returns:
        The new path, numbered as by `unused_path`.
    """
    with translate_write_errors(target):
        create_parent_directory(Path(target))
        return unused_path(target, lambda candidate: not _move_if_unused(source, candidate))


def replace_keeping_earlier(source: StrPath, target: Path) -> Path | None:
    """Rename the file `source` to `target`, after renaming a non-empty `target` to name-earlier.

    Returns:
        The new path of the earlier file, if there was one.
    """
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
    earlier = None
    while not _move_if_unused(source, target):
        claimed = claim_path(target.with_stem(f"{target.stem}-earlier"))
        with suppress(FileNotFoundError):  # another process renamed it first
            os.replace(target, claimed)
        if claimed.lstat().st_size:
            earlier = claimed
        else:
            claimed.unlink()
    return earlier


def _create_if_unused(path: Path, directory: bool) -> bool:
    try:
        path.mkdir() if directory else path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _move_if_unused(source: StrPath, target: Path) -> bool:
    try:
        os.link(source, target)  # fails if `target` exists, and never exposes an empty file
    except FileExistsError:
        return False
    except OSError:  # a directory, or a file system without hard links
        is_directory = Path(source).is_dir()
        if not _create_if_unused(target, is_directory):
            return False
        if is_directory and os.name == "nt":  # Windows does not rename onto an empty directory
            target.rmdir()
        try:
            os.replace(source, target) if is_directory else shutil.move(source, target)
        except OSError:
            target.rmdir() if is_directory else target.unlink()
            raise
    else:
        os.unlink(source)
    return True
