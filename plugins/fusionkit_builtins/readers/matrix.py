"""The quick way through a large table of numbers."""

import csv
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fusionkit_builtins.readers.layout import is_number

_BATCH_CELLS = 1 << 21
_SAMPLE_ROWS = 5
_GAPS = ["", " ", ".", "?", "-", "--", "'--", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "[Not Available]", "<NA>"]
_GAPS += [form(word) for word in ("na", "n/a", "null", "unknown", "missing") for form in (str, str.upper, str.title)]
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def numeric_matrix(
    lines: Sequence[bytes], skip: int, names: list[str], separator: str, id_column: str | None, decimal: str | None
) -> pd.DataFrame | None:
    """A table that is numbers but for columns at its edges, or None for anything else.

    The numbers are parsed as one long column, which avoids all cost per column.
    """
    mark = separator.encode()
    rows = [(number, line) for number, line in enumerate(lines[skip:], skip + 1) if line.strip(b" " + mark)]
    try:
        sample = [_cells(line, separator) for _, line in rows[:: max(len(rows) // _SAMPLE_ROWS, 1)]]
        if not rows or any(len(cells) != len(names) for cells in sample):
            return None
        start, stop = _numeric_span(sample, names, id_column)
        decimal = decimal or _decimal_mark([cell for cells in sample for cell in cells[start:stop]], separator)
        if decimal in (None, separator) or 2 * (stop - start) < len(names):
            return None
        numbers, edges = np.empty((len(rows), stop - start)), []
        step = max(_BATCH_CELLS // len(names), 1)
        for first in range(0, len(rows), step):
            pieces = [_split(line, separator, start, stop, len(names)) for _, line in rows[first : first + step]]
            edges += [edge for edge, _ in pieces]
            text = b"".join(middle.replace(mark, b"\n") + b"\n" for _, middle in pieces)
            numbers[first : first + step] = _column(text, separator, decimal).reshape(len(pieces), stop - start)
    except (ValueError, csv.Error):  # The general path says what is wrong, and where.
        return None
    index = pd.Index([number for number, _ in rows], name="line")
    texts = pd.DataFrame(edges, index, [*names[:start], *names[stop:]], dtype=object)
    middle = pd.DataFrame(numbers, index, names[start:stop], copy=False)
    return pd.concat([texts.iloc[:, :start], middle, texts.iloc[:, start:]], axis=1)


def _cells(line: bytes, separator: str) -> list[str]:
    return next(csv.reader([line.decode()], delimiter=separator, skipinitialspace=True, strict=True))


def _numeric_span(sample: list[list[str]], names: list[str], id_column: str | None) -> tuple[int, int]:
    words = {cell for cell in set().union(*sample) if cell not in _GAPS and not is_number(cell)}
    texts = {index for cells in sample for index, cell in enumerate(cells) if cell in words}
    texts |= {0, *([names.index(id_column)] if id_column in names else [])}
    middle = len(names) // 2
    start = max(index for index in texts if index <= middle) + 1
    return start, min((index for index in texts if index > middle), default=len(names))


def _decimal_mark(cells: list[str], separator: str) -> str | None:
    """None where a mark could group thousands instead, which only the whole table can settle."""
    mark = "," if any("," in cell for cell in cells) else "."
    if mark == "." and separator != ";":
        return mark
    marked = [cell.strip() for cell in cells if mark in cell]
    return None if marked and all(map(_GROUPED.fullmatch, marked)) else mark


def _split(line: bytes, separator: str, start: int, stop: int, width: int) -> tuple[list[str], bytes]:
    """The cells at the edges, and the text between them."""
    mark = separator.encode()
    if line.count(mark) == width - 1:
        *before, rest = line.split(mark, start)
        middle, *after = rest.rsplit(mark, width - stop)
        edge = mark.join([*before, *after])
        return _cells(edge, separator) if b'"' in edge else edge.decode().split(separator), middle
    cells = _cells(line, separator)
    if len(cells) != width:
        raise ValueError("a row of another length")
    return [*cells[:start], *cells[stop:]], separator.join(cells[start:stop]).encode()


def _column(text: bytes, separator: str, decimal: str | None) -> np.ndarray:
    return pyarrow.csv.read_csv(
        pa.py_buffer(text),
        pyarrow.csv.ReadOptions(column_names=["value"]),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types={"value": pa.float64()}, null_values=_GAPS, decimal_point=decimal),
    )["value"].to_numpy()
