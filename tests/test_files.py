import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from paddle_facekp.files import (
    WriteError,
    atomic_path,
    claim_path,
    move_to_unused_path,
    replace_keeping_earlier,
    temporary_sibling,
    unused_path,
    write_text,
)


def test_write_text_creates_directories_and_writes_utf8(tmp_path):
    write_text(tmp_path / "a" / "b.txt", "人脸")
    assert [file.read_bytes() for file in (tmp_path / "a").iterdir()] == ["人脸".encode()]


def test_an_interrupted_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    target = tmp_path / "model.json"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(target, "old")]


def test_a_directory_appears_only_when_complete(tmp_path):
    with atomic_path(tmp_path / "set") as temporary:
        write_text(temporary / "one.txt", "1")
        assert not (tmp_path / "set").exists()
    assert (tmp_path / "set" / "one.txt").read_text() == "1"


def test_a_directory_with_contents_is_not_replaced(tmp_path):
    write_text(tmp_path / "set" / "old.txt", "old")
    with pytest.raises(OSError), atomic_path(tmp_path / "set") as temporary:
        write_text(temporary / "new.txt", "new")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["old.txt", "set"]


def test_the_temporary_file_keeps_the_suffix(tmp_path):
    with atomic_path(tmp_path / "clip.mp4") as temporary:
        temporary.touch()
        assert temporary.suffix == ".mp4"


def test_unused_path_counts_up_before_a_file_suffix_and_after_a_directory_name(tmp_path):
    assert unused_path(tmp_path / "a.png") == tmp_path / "a.png"
    (tmp_path / "a.png").touch()
    (tmp_path / "a-2.png").touch()
    (tmp_path / "run.1").mkdir()
    assert unused_path(tmp_path / "a.png") == tmp_path / "a-3.png"
    assert unused_path(tmp_path / "run.1") == tmp_path / "run.1-2"


def test_a_dangling_symlink_is_taken(tmp_path):
    (tmp_path / "a.png").symlink_to("missing")
    assert unused_path(tmp_path / "a.png").name == claim_path(tmp_path / "a.png").name == "a-2.png"


@pytest.mark.parametrize("directory", [False, True])
def test_concurrent_claims_are_distinct(tmp_path, directory):
    with ThreadPoolExecutor(8) as pool:
        paths = set(pool.map(lambda _: claim_path(tmp_path / "new/run", directory=directory), range(40)))
    assert len(paths) == 40 and all(path.is_dir() == directory for path in paths)


def test_overlapping_writers_keep_both_results(tmp_path):
    target = tmp_path / "clip.mp4"
    with temporary_sibling(target) as first, temporary_sibling(target) as second:
        first.write_text("1")
        second.write_text("2")
        move_to_unused_path(first, target)
        move_to_unused_path(second, target)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "clip.mp4": "1",
        "clip-2.mp4": "2",
    }


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES, errno.EROFS])
def test_a_write_error_names_the_target_and_the_cause(tmp_path, code):
    expected = f"a.png: cannot write: {os.strerror(code)}"
    with pytest.raises(WriteError, match=expected), atomic_path(tmp_path / "a.png") as temporary:
        raise OSError(code, os.strerror(code), str(temporary))


def test_an_unreadable_input_is_not_a_write_error(tmp_path):
    with pytest.raises(PermissionError), atomic_path(tmp_path / "a.png"):
        raise OSError(errno.EACCES, "Permission denied", str(tmp_path / "input.png"))


def test_a_file_as_parent_directory_is_named(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(WriteError, match="a parent of this path is a file"):
        write_text(tmp_path / "out" / "a.txt", "")


def test_files_are_moved_without_hard_links_too(tmp_path, monkeypatch):
    def refuse_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse_link)
    for text in "123":
        write_text(tmp_path / "new", text)
        replace_keeping_earlier(tmp_path / "new", tmp_path / "a.csv")
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"a-earlier.csv": "1", "a-earlier-2.csv": "2", "a.csv": "3"}
