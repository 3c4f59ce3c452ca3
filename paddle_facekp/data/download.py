"""Resumable HTTP downloads."""

import http.client
import urllib.error
import urllib.request
from http import HTTPStatus
from pathlib import Path

from tqdm import tqdm

from ..utils.errors import FacekpError

_MAX_ATTEMPTS = 4
_TIMEOUT_SECONDS = 30


def download_file(url: str, file: Path, max_bytes: int, progress: bool = False) -> None:
    """Download `url`, resuming a partial `file`. The caller verifies the contents.

    Args:
        url: An HTTP or HTTPS URL.
        file: The destination; its existing bytes count as already downloaded.
        max_bytes: A larger response is refused.
        progress: Whether to show a progress bar.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        try:
            return _download_remainder(url, file, max_bytes, progress)
        except urllib.error.HTTPError as error:
            if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # the file is complete
                return
            if error.code < HTTPStatus.INTERNAL_SERVER_ERROR or attempt == _MAX_ATTEMPTS:
                raise FacekpError(
                    f"{url} returned HTTP {error.code} {error.reason}: give another source"
                ) from error
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
            if attempt == _MAX_ATTEMPTS or not file.exists():
                cause = getattr(error, "reason", error)
                raise FacekpError(
                    f"cannot download {url} ({cause}): run the command again to resume, or give a local zip"
                ) from error


def _download_remainder(url: str, file: Path, max_bytes: int, progress: bool) -> None:
    byte_count = file.stat().st_size if file.exists() else 0
    request = urllib.request.Request(url, headers={"Range": f"bytes={byte_count}-"} if byte_count else {})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:  # the server ignores Range
            byte_count = 0
        total = None if response.length is None else byte_count + response.length
        bar = tqdm(
            desc="Downloading",
            total=total,
            initial=byte_count,
            unit="B",
            unit_scale=True,
            disable=not progress,
        )
        with bar, file.open("ab" if byte_count else "wb") as output:
            while chunk := response.read1(2**16):
                byte_count += output.write(chunk)
                if max(byte_count, total or 0) > max_bytes:
                    raise FacekpError(f"{url} is larger than {max_bytes:,} bytes: check the URL")
                bar.update(len(chunk))
    if total is not None and byte_count < total:
        raise ConnectionError(f"the connection closed after {byte_count:,} of {total:,} bytes")
