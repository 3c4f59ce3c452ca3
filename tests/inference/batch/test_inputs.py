import os
from pathlib import Path

import numpy as np
import pytest

from paddle_facekp import FacekpError
from paddle_facekp.images import encode_image
from paddle_facekp.inference.batch import InputList, Shard
from paddle_facekp.inference.batch.processing import get_output_name


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a/x.jpg", "a/sub/x.jpg", "a/notes.txt", "b/x.jpg", "c/v.MOV", "c/y.ppm", "empty/.x.jpg"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def list_sources(*arguments, **options):
    return [item.source for item in InputList(*arguments, **options)]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["a/x.jpg"], ["x.jpg"]),
        (["a"], ["sub/x.jpg", "x.jpg"]),
        (["a", "b"], ["a/sub/x.jpg", "a/x.jpg", "b/x.jpg"]),
        (["a/x.jpg", "b/x.jpg", "./b/x.jpg", "a/../b/x.jpg"], ["a/x.jpg", "b/x.jpg"]),
        (["a/sub/..", "b/../b/x.jpg"], ["a/sub/x.jpg", "a/x.jpg", "x.jpg"]),
        (["a", "a/x.jpg"], ["a/sub/x.jpg", "a/x.jpg"]),
        (["c"], ["v.mp4", "y.jpg"]),
        (["0"], ["camera-0.mp4"]),
    ],
)
def test_each_input_appears_once_with_its_own_output_name(paths, expected):
    assert [get_output_name(item) for item in InputList(paths)] == expected


def test_the_output_directory_is_not_read():
    assert list_sources(["a"], output_directory=Path("a/sub")) == ["a/x.jpg"]


def test_files_without_a_known_suffix_are_detected_by_content_or_counted(make_video):
    image = np.zeros((16, 16, 3), np.uint8)
    Path("a/frame.0001").write_bytes(encode_image(image, ".jpg"))
    make_video(Path("clip.mp4"), [image] * 2).rename("a/recording")
    Path("a/README").write_text("text")
    os.mkfifo("a/pipe.jpg")
    inputs = InputList(["a"])
    assert [get_output_name(item) for item in inputs][:2] == ["frame.0001.jpg", "recording.mp4"]
    assert inputs.messages == ["a/README and 2 more: skipped, not an image or a video"]


def test_symlinked_directories_are_followed_once():
    Path("b/link").symlink_to("../a")
    Path("b/second").symlink_to("../a")
    Path("a/sub/loop").symlink_to("..")
    inputs = InputList(["b"])
    assert [item.source for item in inputs] == ["b/link/sub/x.jpg", "b/link/x.jpg", "b/x.jpg"]
    assert sum("read under another path" in message for message in inputs.messages) == 2


@pytest.mark.parametrize(
    "text",
    [
        "b/x.jpg\na/sub\n",
        "\ufeffb/x.jpg\r\n\r\na/sub/",
        ' "b/x.jpg" \na/sub\n./b/x.jpg\n',
        "b/x.jpg\ra/sub\r",
    ],
)
def test_an_input_list_keeps_its_order_and_its_directory_structure(text):
    Path("list.txt").write_bytes(text.encode())
    items = [(item.source, item.output_name) for item in InputList(list_file="list.txt")]
    assert items == [("b/x.jpg", "b/x.jpg"), ("a/sub/x.jpg", "a/sub/x.jpg")]


def test_output_names_of_listed_paths_stay_inside_the_output_directory(tmp_path):
    Path("list.txt").write_text(f"../{tmp_path.name}/a/x.jpg\n{tmp_path}/a/sub/照片.jpg\n", "utf-8")
    assert [item.output_name for item in InputList(list_file="list.txt")] == ["x.jpg", "sub/照片.jpg"]


@pytest.mark.parametrize("numbers", [(0, 1, 2), (1, 2, 3)])
def test_shards_partition_the_inputs_wherever_they_are_mounted(numbers):
    for index in range(90):
        Path(f"b/{index}.jpg").touch()
    shards = [list_sources(["b"], shard=Shard(number, 3)) for number in numbers]
    assert sorted(source for shard in shards for source in shard) == list_sources(["b"])
    assert min(map(len, shards)) > 15
    Path("b").rename("d")
    assert list_sources(["d"], shard=Shard(numbers[0], 3)) == [f"d{source[1:]}" for source in shards[0]]


@pytest.mark.parametrize(
    ("paths", "contents", "cause"),
    [(["empty"], None, "no images"), ([], b"\n", "lists no paths"), ([], "a".encode("utf-16"), "UTF-8")],
)
def test_unusable_inputs_are_named(paths, contents, cause):
    Path("list.txt").write_bytes(contents or b"")
    with pytest.raises(FacekpError, match=cause):
        InputList(paths, contents and "list.txt")
