"""Delimited text as people save it: any usual separator, decimal commas, titles and blank rows."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ...images import IMAGE_SUFFIXES
from ...utils.errors import FacekpError
from ...utils.tables import unescape_csv_cell
from .text import read_numbered_lines

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_SAMPLE_ROW_COUNT = 30
_MISSING_VALUES = ["", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Table:
    """The cells of a delimited text file. Methods take 0-based row and column indices."""

    path: Path
    header: list[str]  # empty if the file has none
    cells: pd.DataFrame  # indexed by line number, with columns numbered from 0
    decimal: str

    def find_column(self, *names: str) -> int | None:
        """Return the index of the first of `names` that the header has, in any letter case."""
        header = [name.lower() for name in self.header]
        return next((header.index(name.lower()) for name in names if name.lower() in header), None)

    def require_columns(self, *names: str) -> list[int]:
        """Return the index of each of `names`. Raises FacekpError if one is missing."""
        columns = [self.find_column(name) for name in names]
        if None in columns:
            raise FacekpError(f"{self.path} has no column '{names[columns.index(None)]}'")
        return [column for column in columns if column is not None]

    def make_error(self, row: int, column: int, cause: str) -> FacekpError:
        """Return the error for one cell, with its line number and column title."""
        name = f" ('{self.header[column]}')" if self.header and self.header[column] else ""
        return FacekpError(f"{self.path}, row {self.cells.index[row]}, column {column + 1}{name}: {cause}")

    def get_texts(self, column: int, required: bool = True) -> list[str]:
        """Return the stripped cells of `column`. With `required`, an empty one is an error."""
        # convert_dtypes turns whole numbers beside an empty cell back from 7.0 to 7.
        cells = self.cells[column].convert_dtypes().astype("string").fillna("")
        texts = [unescape_csv_cell(text.strip()) for text in cells.tolist()]
        if required and "" in texts:
            raise self.make_error(texts.index(""), column, "the cell is empty")
        return texts

    def get_numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Return (rows, columns) floats, NaN for an empty cell."""
        numbers = np.empty((len(columns), len(self.cells)))
        for values, column in zip(numbers, columns, strict=True):
            cells = self.cells[column]
            values[:] = cells if cells.dtype.kind in "iufb" else self._parse_numbers(column)
            if np.isinf(values).any():
                row = int(np.isinf(values).argmax())
                mark_name = "comma" if self.decimal == "," else "point"
                text = str(cells.iloc[row]).strip()[:40]
                raise self.make_error(
                    row, column, f"'{text}' is not a plain number with a decimal {mark_name}"
                )
        return np.ascontiguousarray(numbers.T)

    def _parse_numbers(self, column: int) -> np.ndarray:
        """Infinity marks a cell that is neither a number nor empty."""
        texts = pd.Series(self.get_texts(column, required=False))
        plain = texts.str.translate(str.maketrans(",.", ".,")) if self.decimal == "," else texts
        numbers = pd.to_numeric(plain, errors="coerce").astype(float)
        return numbers.mask(numbers.isna() & ~texts.isin(_MISSING_VALUES), np.inf).to_numpy()

    def get_points(self, xs: Sequence[int], ys: Sequence[int]) -> np.ndarray:
        """Return (rows, points, 2) floats from the columns `xs` and `ys`."""
        columns = [column for pair in zip(xs, ys, strict=True) for column in pair]
        points = self.get_numbers(columns).reshape(len(self.cells), len(xs), 2)
        missing = np.isnan(points)
        is_incomplete = missing[..., 0] != missing[..., 1]
        if is_incomplete.any():
            row, point = np.argwhere(is_incomplete)[0]
            column = (xs if missing[row, point, 0] else ys)[point]
            raise self.make_error(row, column, "the point has only one coordinate: give both or neither")
        return points


def read_table(path: Path, ragged: bool = False, lines: list[tuple[int, str]] | None = None) -> Table:
    """Parse a delimited text file.

    Args:
        path: the file.
        ragged: allow rows that omit the header's last columns.
        lines: the numbered lines to parse instead of the file's own.

    Returns:
        The table, without title rows.
    """
    try:
        return _parse_table(path, ragged, read_numbered_lines(path) if lines is None else lines)
    except (csv.Error, ValueError) as error:
        raise FacekpError(f"{path} cannot be parsed as a table ({error}): save it as CSV") from error


def _parse_table(path: Path, ragged: bool, lines: list[tuple[int, str]]) -> Table:
    separator = detect_separator([line for _, line in lines[:_SAMPLE_ROW_COUNT]])
    if separator == " ":
        lines = [(number, line.strip().replace("\t", " ")) for number, line in lines]
    top = [split_cells(line, separator) for _, line in lines[:_SAMPLE_ROW_COUNT]]
    start = _find_first_table_row(top)
    # A spreadsheet that shows two decimals also writes the column titled 1 as 1.00.
    header = [re.sub(r"^(\d+)[.,]0+$", r"\1", unescape_csv_cell(cell)) for cell in top[start]] if top else []
    header = header if _is_header(header) else []
    lines = lines[start + bool(header) :]
    if not lines:
        raise FacekpError(f"{path} contains no rows of data")
    first_row = split_cells(lines[0][1], separator)
    if (
        header
        and header[0]
        and len(first_row) == len(header) + 1
        and first_row[-1]
        and is_image_name(first_row[0])
    ):
        header.insert(0, "")  # CelebA and R give the image column no title
    width = len(header or first_row)
    if ragged:
        width = min(width, len(first_row))
        header = header[:width]
    else:
        _require_width(path, lines, separator, width)

    body = "\n".join(line for _, line in lines)
    decimal = "," if _has_decimal_commas(body, separator) else "."
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # Table.get_numbers reports the cell.
        cells = pd.read_csv(
            io.BytesIO(body.encode()),
            sep=separator,
            decimal=decimal,
            header=None,
            usecols=range(width),
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            # Keeps leading zeros: the id 007 is not 7.
            dtype={column: str for column, cell in enumerate(first_row) if re.fullmatch(r"0\d+", cell)},
        )
    if len(cells) != len(lines):
        raise FacekpError(f"{path}: stray quotation marks join several rows: remove them")
    cells.index = pd.Index([number for number, _ in lines])
    while width > 1 and cells[width - 1].isna().all() and (not header[-1] if header else width % 2 == 0):
        width -= 1  # a separator at the end of every line
        header = header[:width]
    return Table(path, header, cells.iloc[:, :width], decimal)


def split_cells(line: str, separator: str) -> list[str]:
    """Return the stripped, unquoted cells of `line`."""
    if '"' not in line:
        return line.split() if separator == " " else [cell.strip() for cell in line.split(separator)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def detect_separator(lines: list[str]) -> str:
    """Return the separator that most of the sample `lines` contain; a space if there is none."""
    lines = lines[len(lines) // 2 :]  # past any title
    # Commas come late because they are also decimal marks.
    return next((mark for mark in "\t;,|" if 2 * sum(mark in line for line in lines) > len(lines)), " ")


def is_image_name(cell: str) -> bool:
    """Whether `cell` ends in an image suffix."""
    return cell[cell.rfind(".") :].lower() in IMAGE_SUFFIXES


def _find_first_table_row(rows: list[list[str]]) -> int:
    """Skip title rows, which have few cells and no image name."""
    filled = [sum(map(bool, row)) for row in rows]
    is_table = (
        2 * n > max(filled) or any(map(is_image_name, row)) for n, row in zip(filled, rows, strict=True)
    )
    return next((number for number, found in enumerate(is_table) if found), 0)


def _is_header(row: list[str]) -> bool:
    if any(map(is_image_name, row)):
        return False
    numbers = [cell for cell in row if _NUMBER.fullmatch(cell)]
    is_sequence = (numbers == [str(n) for n in range(first, first + len(numbers))] for first in (0, 1))
    return any(is_sequence)


def _require_width(path: Path, lines: list[tuple[int, str]], separator: str, width: int) -> None:
    """pandas would pad a short row with missing values, and so hide a lost cell."""
    for number, line in lines:
        if line.count(separator) == width - 1 and '"' not in line and separator != " ":
            continue
        if line.count('"') % 2:
            raise FacekpError(
                f"{path}, row {number}: a quotation mark is not closed, or a cell has a line break"
            )
        cells = split_cells(line, separator)
        if len(cells) < width or any(cells[width:]):
            raise FacekpError(
                f"{path}, row {number}: {len(cells)} cells, but the table's first row has {width}"
            )


def _has_decimal_commas(body: str, separator: str) -> bool:
    """1,234 alone is ambiguous: its comma may separate thousands."""
    if separator == "," and '"' not in body:
        return False
    cell = r'"-?(\d+),(\d+)"' if separator == "," else r'(?<![^\s;|"])-?(\d+),(\d+)(?![^\s;|"])'
    matches = re.finditer(cell, body) if "," in body else ()
    return any(len(match[2]) != 3 or len(match[1]) > 1 or match[1] == "0" for match in matches)
