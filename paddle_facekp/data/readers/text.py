"""Label files as text, JSON, XML and numbers, with errors that name the location."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ...utils.errors import FacekpError


def read_text(path: Path) -> str:
    """Return the content of a UTF-8 file, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FacekpError(f"{path} is not UTF-8 text: save it as UTF-8 (in Excel, 'CSV UTF-8')") from error


def read_numbered_lines(path: Path) -> list[tuple[int, str]]:
    """Return the lines that contain more than separators, with their 1-based numbers."""
    lines = enumerate(read_text(path).split("\n"), 1)
    return [(number, line) for number, line in lines if line.strip(' \t,;"')]


def read_json(path: Path) -> Any:
    """Return the parsed content of a JSON file."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise FacekpError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from error


def read_xml(path: Path) -> ElementTree.Element:
    """Return the root element of an XML file."""
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise FacekpError(f"{path}: not valid XML: {error}") from error


def parse_number(value: Any) -> float:
    """Return `value` as a finite float, or NaN for None. Raises ValueError for anything else."""
    try:
        number = math.nan if value is None else float(value)
    except (TypeError, ValueError):
        number = math.inf
    if math.isinf(number):
        raise ValueError(f"{value!r} is not a number")
    return number


def parse_numbers(line: str) -> list[float]:
    """Split `line` into numbers. A comma between digits is a decimal mark if another separator occurs."""
    cells = re.split(r"\s*[;|]\s*|\s*,\s+|\s+,\s*|\s+", line.replace('"', "").strip(" \t,;"))
    cells = cells[0].split(",") if len(cells) == 1 else [cell.replace(",", ".") for cell in cells]
    return [parse_number(cell) for cell in cells]


def try_parse_numbers(line: str) -> list[float]:
    """Return `parse_numbers(line)`, or an empty list if `line` contains anything but numbers."""
    try:
        return parse_numbers(line)
    except ValueError:
        return []


@contextmanager
def locate_errors(path: Path, location: str) -> Iterator[None]:
    """Convert the exception of a missing or malformed field to a FacekpError at `path` and `location`."""
    try:
        yield
    except KeyError as error:
        raise FacekpError(f"{path}, {location}: {error} is missing") from error
    except ValueError as error:
        raise FacekpError(f"{path}, {location}: {error}") from error
    except (TypeError, AttributeError, IndexError) as error:
        raise FacekpError(f"{path}, {location}: a field has the wrong type ({error})") from error
