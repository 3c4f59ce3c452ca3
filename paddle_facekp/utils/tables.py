"""Text tables and CSV cell escaping."""

from collections.abc import Sequence

Table = list[list[str]]  # the first row is the header

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def escape_csv_cell(text: str, is_path: bool = False) -> str:
    """Prefix `text` if a spreadsheet would evaluate it as a formula.

    Args:
        text: the content of a text cell. Numbers need no escaping.
        is_path: use the prefix "./", which keeps a relative path valid, instead of an apostrophe.

    Returns:
        The text to pass to a CSV writer.
    """
    return ("./" if is_path else "'") + text if text.startswith(_FORMULA_PREFIXES) else text


def unescape_csv_cell(text: str) -> str:
    """Remove the apostrophe that `escape_csv_cell` or a spreadsheet added to `text`."""
    return text[1:] if text.startswith("'") and text.startswith(_FORMULA_PREFIXES, 1) else text


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return `rows` of equal length as lines of left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
