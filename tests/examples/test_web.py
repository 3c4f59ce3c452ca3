"""Runs examples/web in headless Chromium. Needs `npm install` there, Chromium and the playwright package."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest

from paddle_facekp import Predictor
from paddle_facekp.images import read_image, sample_photo, write_image

playwright = pytest.importorskip("playwright.sync_api")

REPOSITORY = Path(__file__).parents[2]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MODEL = "mesh"
TIMEOUT_MILLISECONDS = 120_000
pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="needs Chromium"),
    pytest.mark.skipif(
        not (REPOSITORY / "examples/web/node_modules/onnxruntime-web").is_dir(),
        reason="run `npm install` in examples/web",
    ),
]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The loaded page, whose camera shows the sample photo."""
    camera_file = tmp_path_factory.mktemp("camera") / "camera.mjpeg"
    camera_file.write_bytes(cv2.imencode(".jpg", read_image(sample_photo())[:480, :, ::-1])[1].tobytes() * 3)
    arguments = [
        "--disable-background-networking",
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera_file}",
    ]
    handler = partial(SimpleHTTPRequestHandler, directory=REPOSITORY)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, playwright.sync_playwright() as driver:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=arguments)
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/examples/web/")
        assert wait_for_status(page, "Choose|Error").startswith("Choose")
        yield page
        browser.close()
        server.shutdown()


def wait_for_status(page, pattern):
    script = "pattern => document.getElementById('status').textContent.match(pattern)?.input"
    return page.wait_for_function(script, arg=pattern, timeout=TIMEOUT_MILLISECONDS).json_value()


def read_points(page, action):
    page.evaluate("document.getElementById('status').textContent = ''")
    action()
    assert not wait_for_status(page, " ms|Error").startswith("Error")
    return np.array([face["points"] for face in json.loads(page.text_content("#result"))])


def assert_points_close(actual, expected, tolerance):
    """`tolerance` bounds each face's mean error, relative to the face's side."""
    assert len(actual) == len(expected) > 0
    # On a doubtful face, rounding differences in the crop move the points far.
    assert expected.scores.max() > 0.7
    for points in expected.points[expected.scores > 0.7]:
        error = np.linalg.norm(actual - points, axis=2).mean(axis=1).min()
        assert error < tolerance * np.ptp(points, axis=0).max()


def test_photo_gives_the_predictors_points(page, portrait, tmp_path):
    two_faces = np.hstack(
        [portrait, cv2.warpAffine(portrait, cv2.getRotationMatrix2D((256, 300), 20, 0.4), (512, 600))]
    )
    for index, image in enumerate((portrait, two_faces, cv2.resize(portrait[:, ::-1], None, fx=2.5, fy=2.5))):
        write_image(path := tmp_path / f"{index}.png", image)
        actual = read_points(page, partial(page.set_input_files, "#file", path))
        assert_points_close(actual, Predictor(MODEL)(image), 0.005)


def test_camera_gives_the_predictors_points(page, portrait):
    actual = read_points(page, partial(page.click, "#camera"))
    page.click("#camera")
    assert page.text_content("#camera") == "Start camera"
    assert_points_close(actual, Predictor(MODEL)(portrait[:480]), 0.015)


def test_file_that_is_not_an_image_gives_a_message(page, tmp_path):
    (path := tmp_path / "text.png").write_text("not an image")
    page.evaluate("document.getElementById('status').textContent = ''")
    page.set_input_files("#file", path)
    assert "decoded" in wait_for_status(page, "Error")
