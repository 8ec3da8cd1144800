"""Text files as lines, and lines as a table of text or numbers."""

import codecs
import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fusionkit import InputError, Reader
from fusionkit_builtins.readers.layout import SAMPLE_ROWS, Row, find_header, regularity
from fusionkit_builtins.readers.matrix import numeric_matrix

MAX_LINES = 20_000_000
MAX_COLUMNS = 2_000_000
# What a line costs in memory, however short it is.
_BYTES_A_LINE = 150
_SEPARATORS = "\t;,|"
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# Below this many cells the general path is quick enough.
_LARGE = 50_000


def _chunks(path: Path, size: int) -> Iterator[bytes]:
    with pa.OSFile(str(path)) as packed, pa.input_stream(packed, _CODECS.get(path.suffix.lower())) as stream:
        total = 0
        while chunk := stream.read(size):
            total += len(chunk)
            Reader.check_size(total, packed.tell())
            yield chunk


def read_lines(path: Path) -> list[bytes]:
    Reader.check_size(path.stat().st_size, path.stat().st_size)
    data = b"".join(_chunks(path, 1 << 24)).removeprefix(codecs.BOM_UTF8)
    if data.startswith(b"version https://git-lfs"):
        raise InputError("is a Git LFS pointer, not the data; fetch it with `git lfs pull`")
    count = max(data.count(b"\n"), data.count(b"\r") if b"\r" in data else 0)
    if count > MAX_LINES:
        raise InputError(f"has more than the limit of {MAX_LINES:,} lines")
    Reader.check_size(count * _BYTES_A_LINE, path.stat().st_size)
    return data.splitlines()


def first_lines(path: Path) -> list[str]:
    """The lines in a file's first 64 KiB, by which to tell its format. A folder or a damaged file has none."""
    if path.is_file():
        with suppress(OSError):
            return next(_chunks(path, 1 << 16), b"").decode("utf-8-sig", "replace").splitlines()
    return []


def parse_lines(
    lines: Sequence[bytes], separator: str | None = None, id_column: str | None = None, decimal: str | None = None
) -> pd.DataFrame:
    separator = separator or _separator(lines)
    header_line, names = find_header(_sample(lines, separator))
    if len(lines) * len(names) > _LARGE:
        matrix = numeric_matrix(lines, header_line, names, separator, id_column, decimal)
        if matrix is not None:
            return matrix
    rows = [(line, cells) for line, cells in _rows(lines, separator, header_line) if not _is_comment(cells, names)]
    for line, cells in rows:
        if len(cells) < len(names) or any(map(str.strip, cells[len(names) :])):
            raise InputError(f"line {line} has {len(cells)} values, but the header has {len(names)} names")
    return text_table(rows, names)


def text_table(rows: Sequence[Row], names: Sequence[str]) -> pd.DataFrame:
    """Short rows are filled with blanks, and long ones cut."""
    Reader.check_size(8 * len(rows) * len(names), 8 * sum(len(cells) for _, cells in rows))
    text = np.full((len(rows), len(names)), "", object)
    for target, (_, cells) in zip(text, rows, strict=True):
        target[: len(cells)] = cells[: len(names)]
    return pd.DataFrame(text, pd.Index([line for line, _ in rows], int, name="line"), names, dtype=object)


def _rows(lines: Sequence[bytes], separator: str, skip: int = 0, strict: bool = True) -> Iterator[Row]:
    """The rows that hold anything, each with the number of its last line."""
    decoded = (line.decode() + "\n" for line in islice(lines, skip, None))
    reader, start = csv.reader(decoded, delimiter=separator, skipinitialspace=True, strict=strict), skip + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield skip + reader.line_num, cells
            start = skip + reader.line_num + 1
    except UnicodeDecodeError:
        raise InputError(f"line {skip + reader.line_num + 1} is not UTF-8 text; save the file as CSV UTF-8") from None
    except csv.Error as error:
        raise InputError(f"line {start} has an unmatched quotation mark or an oversized cell ({error})") from None


def _separator(lines: Sequence[bytes]) -> str:
    rows = {separator: regularity(_sample(lines, separator))[0] for separator in _SEPARATORS}
    return max(rows, key=rows.__getitem__) if max(rows.values()) > 1 or not _sample(lines, " ") else " "


def _sample(lines: Sequence[bytes], separator: str) -> list[Row]:
    # The last two comments stay: one of them may be the header.
    skip = max(sum(1 for _ in takewhile(lambda line: line[:1] in (b"#", b""), lines)) - 2, 0)
    most = max((line.count(separator.encode()) for line in lines[skip : skip + SAMPLE_ROWS]), default=0)
    if most >= MAX_COLUMNS:
        raise InputError(f"has more than the limit of {MAX_COLUMNS:,} columns")
    if not most:
        return []
    try:
        return list(islice(_rows(lines, separator, skip, strict=False), SAMPLE_ROWS))
    except InputError as error:
        if "UTF-8" in str(error):
            raise
        return []  # With the wrong separator, a long line is one oversized cell.


def _is_comment(cells: list[str], names: list[str]) -> bool:
    return cells[0].startswith("#") and (len(cells) != len(names) or not any(cells[1:]))
