import asyncio
import runpy
from pathlib import Path

import pytest

from paddle_facekp.images import sample_photo

pytest.importorskip("uvicorn")
TestClient = pytest.importorskip("fastapi.testclient").TestClient
LIMIT = 100_000


@pytest.fixture(scope="module")
def client(predictor):
    create_app = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "server.py"))["create_app"]
    return TestClient(create_app(predictor, LIMIT), base_url="http://127.0.0.1")


def test_the_response_holds_the_predictors_faces(client, predictor):
    response = client.post("/faces", content=sample_photo().read_bytes())
    assert response.json() == {"width": 512, "height": 600, "faces": predictor(sample_photo()).to_dicts()}


@pytest.mark.parametrize(
    ("request_options", "status"),
    [
        ({"content": bytes(LIMIT + 1)}, 413),
        ({"content": iter([bytes(LIMIT), b"0"])}, 413),
        ({"content": b""}, 422),
        ({"content": str(sample_photo()).encode()}, 422),
        ({"files": {"file": b"0"}}, 415),
        ({"headers": {"host": "example.invalid"}}, 400),
    ],
)
def test_bad_requests_are_refused(client, request_options, status):
    assert client.post("/faces", **request_options).status_code == status


def test_a_cancelled_upload_raises_nothing(client):
    messages = []
    scope = {"type": "http", "method": "POST", "path": "/faces", "query_string": b""}

    async def receive_message():
        return {"type": "http.disconnect"}

    async def send_message(message):
        messages.append(message)

    asyncio.run(client.app(scope | {"headers": [(b"host", b"localhost")]}, receive_message, send_message))
    assert messages[0]["status"] == 400
