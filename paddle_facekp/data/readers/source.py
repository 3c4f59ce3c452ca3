"""The input of a format's reader."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from ...structures.schemes import Scheme
from .table import Table, read_table
from .text import read_json, read_xml

_HEAD_BYTES = 65_536


@dataclass(frozen=True)
class LabelSource:
    """One set of labels. The properties parse the first file, once for all formats that inspect it.

    Args:
        path: the file or directory that names the set.
        files: its label files.
        scheme: the scheme that the user gave, if any.
        image_directory: the image directory that the user gave, if any.
    """

    path: Path
    files: list[Path]
    scheme: Scheme | None = None
    image_directory: Path | None = None

    @cached_property
    def head(self) -> list[str]:
        """The first non-blank lines, stripped. For recognition only: undecodable bytes are replaced."""
        with self.files[0].open("rb") as file:
            text = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
        return [line.strip() for line in text.splitlines() if line.strip(' \t,;"')]

    @cached_property
    def json(self) -> Any:
        return read_json(self.files[0])

    @cached_property
    def xml(self) -> Element:
        return read_xml(self.files[0])

    @cached_property
    def table(self) -> Table:
        return read_table(self.files[0])
