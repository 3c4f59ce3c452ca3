"""What the benchmark commands share."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path


def create_parser(description: str) -> argparse.ArgumentParser:
    """Create a parser with --data, the directory of the public data sets."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    data = os.environ.get("FACEKP_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="or set FACEKP_DATA")
    return parser


def print_table(rows: Iterable[Iterable[object]]) -> None:
    """Print Markdown, each row as soon as it is available. The first row is the header."""
    for index, row in enumerate(rows):
        cells = list(map(str, row))
        print("|", " | ".join(cells), "|" + ("\n" + "| --- " * len(cells) + "|") * (index == 0), flush=True)
