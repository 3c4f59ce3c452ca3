import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pytest

from paddle_facekp import FacekpError
from paddle_facekp.data import fetch
from paddle_facekp.data.fetch import fetch_youtube_faces


def make_archive(prefix="", without=None, **extra):
    files = dict(extra)
    for split in ("training", "test"):
        files[f"{split}/Ann_00.jpg"] = cv2.imencode(".png", np.zeros((4, 4), np.uint8))[1].tobytes()
        files[f"{split}_frames_keypoints.csv"] = (
            ",".join(["", *map(str, range(136))]) + "\nAnn_00.jpg" + ",1" * 136
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as writer:
        for name in files.keys() - {without}:
            writer.writestr(prefix + name, files[name])
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.resumes else 0
        server.starts.append(start)
        self.send_response(server.status or (416 if start >= len(server.body) else 206 if start else 200))
        self.send_header("Content-Length", len(server.body[start:]))
        self.end_headers()
        self.wfile.write(server.body[start:][: server.truncations.pop(0) if server.truncations else None])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """A mock of the public URL, on loopback."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(body=make_archive(), status=None, resumes=True, truncations=[], starts=[])
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(fetch, "YOUTUBE_FACES_URL", f"http://127.0.0.1:{server.server_port}/faces.zip")
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


def test_download_runs_once_and_removes_the_archive(server, tmp_path):
    tables = {tmp_path / "set" / f"{split}_frames_keypoints.csv": 1 for split in ("training", "test")}
    assert fetch_youtube_faces("set") == fetch_youtube_faces("set") == tables
    assert server.starts == [0] and list(tmp_path.iterdir()) == [tmp_path / "set"]


def test_interrupted_download_resumes_in_the_next_run(server, tmp_path):
    server.truncations = [100] * 4
    with pytest.raises(FacekpError, match="run the command again"):
        fetch_youtube_faces("set")
    assert not (tmp_path / "set").exists()
    assert len(fetch_youtube_faces("set")) == 2 and server.starts == [0, 100, 200, 300, 400]


def test_download_restarts_if_the_server_ignores_range(server):
    server.truncations, server.resumes = [100], False
    assert len(fetch_youtube_faces("set")) == 2 and server.starts == [0, 0]


def test_ctrl_c_during_extraction_keeps_the_download(server, monkeypatch):
    def interrupt(directory):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fetch, "_count_faces", interrupt)
        fetch_youtube_faces("set")
    assert len(fetch_youtube_faces("set")) == 2 and server.starts == [0, len(server.body)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"<html>Sign in</html>", "not a zip"),
        (make_archive().replace(b",1,1,", b",1,2,"), "CRC"),
        (make_archive(without="training_frames_keypoints.csv"), "lacks training_frames"),
        (make_archive(without="test/Ann_00.jpg", **{"test/other.jpg": ""}), "Ann_00.jpg"),
    ],
    ids=["page", "damaged", "no table", "no image"],
)
def test_wrong_contents_leave_nothing(server, tmp_path, body, cause):
    server.body = body
    with pytest.raises(FacekpError, match=cause):
        fetch_youtube_faces("set")
    assert list(tmp_path.iterdir()) == []


def test_http_404_is_not_retried(server):
    server.status = 404
    with pytest.raises(FacekpError, match="404"):
        fetch_youtube_faces("set")
    assert len(server.starts) == 1


def test_ai_studios_zip_is_used_and_kept(server, tmp_path):
    fetch.AI_STUDIO_ZIP.parent.mkdir(parents=True)
    fetch.AI_STUDIO_ZIP.write_bytes(make_archive("data/", **{"training/../../../stray.txt": "x"}))
    assert len(fetch_youtube_faces("data/set")) == 2
    assert server.starts == [] and fetch.AI_STUDIO_ZIP.exists()
    assert all(tmp_path / "data/set" in path.parents for path in tmp_path.rglob("stray.txt"))


@pytest.mark.parametrize("source", [None, "local.zip"])
def test_oversized_archive_is_refused(tmp_path, monkeypatch, source):
    (tmp_path / "local.zip").write_bytes(make_archive())
    monkeypatch.setattr(fetch, "MAX_BYTES", 500)
    with pytest.raises(FacekpError, match="than 500 bytes"):
        fetch_youtube_faces("set", source)


def test_non_empty_directory_is_not_modified(server, tmp_path):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(FacekpError, match="give a new directory"):
        fetch_youtube_faces(tmp_path)
    assert server.starts == []
