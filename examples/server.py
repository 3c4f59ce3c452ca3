"""A keypoint service on the loopback interface. In the checkout, run `pip install ".[server]"` first.

python examples/server.py --port 8000
curl --data-binary @photo.jpg http://127.0.0.1:8000/faces
"""

import argparse
import asyncio
import io
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse, Response
from starlette.requests import ClientDisconnect

from paddle_facekp import FacekpError, Predictor

BINARY_BODY = {"requestBody": {"content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}}


def create_app(predictor: Predictor, max_upload_bytes: int = 20_000_000, worker_count: int = 2) -> FastAPI:
    """Build the service.

    Args:
        predictor: shared by all requests.
        max_upload_bytes: a larger request body is refused with status 413.
        worker_count: the number of images that are decoded at a time, which bounds memory.
    """
    app = FastAPI(title="paddle_facekp")
    # Otherwise a web page could reach the service through DNS rebinding.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))  # a cancelled upload
    semaphore = asyncio.Semaphore(worker_count)

    async def read_body(request: Request) -> bytes:
        too_large = HTTPException(413, f"the upload exceeds the limit of {max_upload_bytes:,} bytes")
        if int(request.headers.get("content-length", 0)) > max_upload_bytes:
            raise too_large
        body = io.BytesIO()
        async for chunk in request.stream():  # a chunked upload states no length
            body.write(chunk)
            if body.tell() > max_upload_bytes:
                raise too_large
        return body.getvalue()

    def predict_image(contents: bytes) -> dict[str, Any]:
        faces = predictor(contents)
        height, width = faces.image.shape[:2]
        return {"width": width, "height": height, "faces": faces.to_dicts()}

    @app.post("/faces", openapi_extra=BINARY_BODY)
    async def find_faces(request: Request) -> JSONResponse:
        """Return the faces of the encoded image in the request body."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(
                415, "send the image as the request body, as `curl --data-binary @photo.jpg` does"
            )
        contents = await read_body(request)
        try:
            async with semaphore:
                return JSONResponse(await run_in_threadpool(predict_image, contents))
        except FacekpError as error:
            raise HTTPException(422, str(error)) from None

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--max-upload-mb", type=float, default=20)
    parser.add_argument("--workers", type=int, default=2, help="images processed at a time")
    options = parser.parse_args()
    try:
        predictor = Predictor(options.model)
    except FacekpError as error:
        parser.error(str(error))
    app = create_app(predictor, int(options.max_upload_mb * 1e6), max(1, options.workers))
    uvicorn.run(app, host="127.0.0.1", port=options.port, limit_concurrency=64)


if __name__ == "__main__":
    main()
