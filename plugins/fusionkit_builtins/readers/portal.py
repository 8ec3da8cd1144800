"""Tables as portals write them, also after a spreadsheet has saved them again."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, dropwhile, islice
from pathlib import Path

import numpy as np
import pandas as pd

from fusionkit import InputError
from fusionkit_builtins.readers.layout import SAMPLE_ROWS, Row
from fusionkit_builtins.readers.text import first_lines, read_lines, text_table


def header_of(path: Path) -> list[str]:
    """The column names in a file's first 64 KiB, by which to tell its format."""
    return [name.strip(' "') for name in next(_rows(first_lines(path)), (0, [""]))[1]]


def portal_table(lines: Sequence[bytes], wanted: Sequence[str] | None = None) -> pd.DataFrame:
    """The table, or those of the `wanted` columns that it has, in any case. Some portals cut empty cells off a row."""
    rows = _rows(line.decode(errors="replace") for line in lines)
    names = [name.strip(' "') for name in next(rows, (0, []))[1]]
    if not names:
        raise InputError("is empty")
    spelling = {name.casefold(): name for name in wanted or ()}
    picked = [index for index, name in enumerate(names) if wanted is None or name.casefold() in spelling]
    kept = []
    for line, cells in rows:
        if any(map(str.strip, cells[len(names) :])):
            raise InputError(f"line {line} has {len(cells)} values, but the header has {len(names)} names")
        kept.append((line, [cells[index].strip(' "') for index in picked if index < len(cells)]))
    return text_table(kept, [spelling.get(names[index].casefold(), names[index]) for index in picked])


def sibling_table(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    """From a file that the cohort does not name, so that a fault in it must say where it is."""
    with naming(path):
        return portal_table(read_lines(path), wanted)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        raise InputError(f"{path.name}: {error}") from None


def id_first(table: pd.DataFrame, column: str) -> pd.DataFrame:
    return table.iloc[:, np.argsort(table.columns.str.casefold() != column.casefold(), kind="stable")]


def _rows(lines: Iterable[str]) -> Iterator[Row]:
    """The header and the rows below it, without comments, titles and empty rows."""
    filled = (row for row in enumerate(lines, 1) if row[1].strip(" \t,;") and not row[1].startswith(("#", '"#')))
    top = list(islice(filled, SAMPLE_ROWS))
    separator = max("\t;,", key=lambda mark: sum(mark in line for _, line in top))

    def split(line: str) -> list[str]:
        # Portals do not quote, so between tabs a quotation mark is just text.
        is_quoted = separator != "\t" and '"' in line
        return next(csv.reader([line], delimiter=separator)) if is_quoted else line.split(separator)

    def count(line: str) -> int:
        return sum(bool(cell.strip()) for cell in split(line))

    fullest = max((count(line) for _, line in top), default=0)
    rows = dropwhile(lambda row: 2 * count(row[1]) <= fullest, chain(top, filled))
    return ((number, split(line)) for number, line in rows)
