import codecs
import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pydantic import Field

from fusionkit import InputError, Reader

_SEPARATORS = "\t;,|"
_SAMPLE_ROWS = 30
# Below this many cells the general path is quick enough.
_LARGE = 50_000
_MAX_BYTES = 16 << 30

Row = tuple[int, list[str]]


class Delimited(Reader):
    """CSV and TSV in UTF-8, plain or compressed (.gz, .bz2, .zst).

    Finds the separator (tab, semicolon, comma or bar) and the header, skipping titles, `#` comments and empty rows.
    A header one name short, as R writes it, is accepted. A row of any other length is an error.
    """

    name = "delimited"
    priority = -1

    class Options(Reader.Options):
        separator: str | None = Field(None, min_length=1, max_length=1, description="Found from the file if not given")

    options: Options

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return path.is_file()

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        return parse_lines(read_lines(path), self.options.separator, id_column)


def read_lines(path: Path) -> list[bytes]:
    data = bytearray()
    with pa.input_stream(path) as stream:
        while chunk := stream.read(1 << 24):
            data += chunk
            if len(data) > _MAX_BYTES:
                raise InputError(f"holds more than the limit of {_MAX_BYTES >> 30} GiB of text")
    return bytes(data).removeprefix(codecs.BOM_UTF8).splitlines()


def parse_lines(lines: Sequence[bytes], separator: str | None = None, id_column: str | None = None) -> pd.DataFrame:
    separator = separator or max(_SEPARATORS, key=lambda candidate: _regularity(_sample(lines, candidate)))
    header_line, names = _find_header(_sample(lines, separator))
    if id_column in (None, names[0]) and len(lines) * len(names) > _LARGE:
        matrix = _numeric_matrix(lines, header_line, names, separator)
        if matrix is not None:
            return matrix
    rows = [(line, cells) for line, cells in _rows(lines, separator, header_line) if not _is_comment(cells, names)]
    for line, cells in rows:
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise InputError(f"line {line} has {len(cells)} values, but the header has {len(names)} names")
    text = np.array([cells[: len(names)] for _, cells in rows], object).reshape(-1, len(names))
    return pd.DataFrame(text, pd.Index([line for line, _ in rows], name="line"), names, dtype=object)


def _rows(lines: Sequence[bytes], separator: str, skip: int = 0) -> Iterator[Row]:
    """The rows that hold anything, each with the number of its last line."""
    reader = csv.reader((line.decode() for line in lines[skip:]), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield skip + reader.line_num, cells
    except UnicodeDecodeError:
        raise InputError(f"line {skip + reader.line_num + 1} is not UTF-8 text; save the file as CSV UTF-8") from None


def _sample(lines: Sequence[bytes], separator: str) -> list[Row]:
    if not any(separator.encode() in line for line in lines[: 10 * _SAMPLE_ROWS]):
        return []
    try:
        return list(islice(_rows(lines, separator), _SAMPLE_ROWS))
    except csv.Error:  # With the wrong separator, a long line is one oversized cell.
        return []


def _regularity(sample: list[Row]) -> tuple[int, int]:
    """How many rows have the commonest length (or, like R's header, one cell less), and that length."""
    lengths = Counter(len(cells) for _, cells in sample if len(cells) > 1)
    width = max(lengths, key=lambda length: (lengths[length], length), default=0)
    return lengths[width] + min(lengths[width - 1], 1), width


def _find_header(sample: list[Row]) -> Row:
    _, width = _regularity(sample)
    if not width:
        raise InputError("is not a table: it needs a header and rows, split by commas, tabs or semicolons")
    # One full row that starts with # is a header; several are comments.
    if sum(cells[0].startswith("#") and len(cells) == width for _, cells in sample) > 1:
        sample = [row for row in sample if not row[1][0].startswith("#")]
    for (line, cells), (_, following) in zip(sample, [*sample[1:], (0, [])], strict=False):
        if len(cells) == width - 1 and not cells[0].startswith("#") and any(map(_is_number, following[1:])):
            cells = ["", *cells]
        while len(cells) > width and not cells[-1].strip():
            cells = cells[:-1]
        named = [cell for cell in cells[1:] if cell.strip()]
        is_title = not named or (2 * len(named) < width - 1 and 2 * sum(map(bool, following)) > width + len(named))
        if len(cells) == width and not is_title:
            if all(map(_is_number, named)) and any("." in cell for cell in named):
                raise InputError(f"line {line} should be a header, but holds numbers; add a row of column names")
            return line, [cell.strip() for cell in cells]
    raise InputError(f"no header with {width} names was found above the rows")


def _is_comment(cells: list[str], names: list[str]) -> bool:
    return cells[0].startswith("#") and len(cells) != len(names)


def _is_number(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return True


def _numeric_matrix(lines: Sequence[bytes], skip: int, names: list[str], separator: str) -> pd.DataFrame | None:
    """IDs and numbers, or None for anything else. Read as one long column, which avoids all cost per column."""
    mark = separator.encode()
    numbers, ids, cells = [], [], io.BytesIO()
    for number, line in enumerate(lines[skip:], skip + 1):
        if not line:
            continue
        identifier, _, rest = line.partition(mark)
        if line.count(mark) != len(names) - 1 or b'"' in rest or not identifier.isascii():
            return None
        numbers.append(number)
        ids.append(identifier.decode().strip('"'))
        cells.write(rest.replace(mark, b"\n") + b"\n")
    try:
        column = pyarrow.csv.read_csv(
            pa.py_buffer(cells.getbuffer()),
            pyarrow.csv.ReadOptions(column_names=["value"]),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types={"value": pa.float64()}),
        )["value"]
    except pa.ArrowInvalid:
        return None
    table = pd.DataFrame(column.to_numpy().reshape(len(ids), -1), pd.Index(numbers, name="line"), names[1:], copy=False)
    table.insert(0, names[0], ids, allow_duplicates=True)
    return table
