"""What processing an input produces."""

import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .inputs import InputItem

INTERRUPTED = "interrupted"  # the error of an input that was stopped before its end


class RecordText(NamedTuple):
    kind: str  # "json", "csv" or "events"
    text: str  # complete lines


@dataclass
class InputResult:
    """The status of one input. It is updated while the input is processed."""

    item: InputItem
    error: str | None = None
    is_retryable: bool = False  # the error is not the input's fault
    is_video: bool = False
    frame_count: int = 0
    expected_frame_count: int | None = None
    face_count: int = 0
    staged_name: str | None = None  # the finished output file in the staging directory
    output_name: str = ""  # its path relative to the output directory
    checkpoint_path: Path | None = None
    messages: list[str] = field(default_factory=list)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # names its files in the staging directory
