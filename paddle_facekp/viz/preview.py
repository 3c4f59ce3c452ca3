"""The live preview window."""

import subprocess
import sys
import time
from collections.abc import Callable

import cv2
import numpy as np

from ..utils.errors import FacekpError

_TITLE = "facekp (q to quit)"
_QUIT_KEYS = (ord("q"), 27)  # 27 is Esc
_MAX_WINDOW_SIDE = 1000


class PreviewWindow:
    """One window for all inputs. `is_closed` becomes true on q, Esc or the close button.

    Raises:
        FacekpError: there is no display.
    """

    def __init__(self) -> None:
        # In a subprocess, because Qt aborts a process that opens a window without a display.
        probe = [sys.executable, "-c", "import cv2; cv2.namedWindow('facekp')"]
        if subprocess.run(probe, capture_output=True).returncode:
            raise FacekpError(
                "no display for the live preview: write the result with --out instead of --show"
            )
        self.is_closed = False
        self._is_created = False

    def show_image(self, image: np.ndarray, deadline: float, should_stop: Callable[[], bool]) -> None:
        """Show an RGB `image` until a key press, `should_stop()` or the `time.monotonic()` `deadline`."""
        if not self._is_created:
            cv2.namedWindow(_TITLE, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
            height, width = image.shape[:2]
            scale = min(1, _MAX_WINDOW_SIDE / max(height, width))
            cv2.resizeWindow(_TITLE, round(width * scale), round(height * scale))
            self._is_created = True
        cv2.imshow(_TITLE, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        while not self._wait_for_key(min(0.1, deadline - time.monotonic())):
            if should_stop() or time.monotonic() >= deadline:
                break

    def _wait_for_key(self, timeout: float) -> bool:
        key = cv2.waitKey(max(1, round(1000 * timeout)))
        try:
            # Backends without this property return -1.
            is_destroyed = cv2.getWindowProperty(_TITLE, cv2.WND_PROP_VISIBLE) == 0
        except cv2.error:
            is_destroyed = True
        self.is_closed = is_destroyed or key in _QUIT_KEYS
        return is_destroyed or key >= 0

    def close(self) -> None:
        if self._is_created:
            cv2.destroyAllWindows()
