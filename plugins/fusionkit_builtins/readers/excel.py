import re
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field

from fusionkit import InputError, Reader
from fusionkit_builtins.readers.layout import SAMPLE_ROWS, find_header
from fusionkit_builtins.readers.text import first_lines, text_table

MAX_CELLS = 50_000_000
_CDR = "TCGA-CDR"


class Excel(Reader):
    """One sheet of a workbook (.xlsx, .xlsm, .xls), such as TCGA-CDR. Titles and empty rows are skipped.

    Formulas give their last saved values, and errors such as `#N/A` are missing values.
    """

    name = "excel"

    class Options(Reader.Options):
        sheet: str | None = Field(
            None, coerce_numbers_to_str=True, description="The first that holds a table by default"
        )

    options: Options

    @classmethod
    def accepts(cls, path: Path) -> bool:
        # Sequencing providers name tab-separated text .xls, so that it opens in Excel.
        is_text = path.suffix.lower() == ".xls" and "".join(first_lines(path)[:1]).replace("\t", "").isprintable()
        return path.suffix.lower() in (".xlsx", ".xlsm", ".xls") and not is_text

    @classmethod
    def offers(cls, path: Path) -> list[Reader.Offer]:
        with _open(path) as book:
            sheets = book.sheet_names
        if _CDR in sheets:
            return [cls.Offer("clinical", leave_out={"Redaction": "Redacted"}, options=_unless_first(_CDR, sheets))]
        return [cls.Offer(name=sheet, options={"sheet": sheet}) for sheet in sheets] if sheets[1:] else [cls.Offer()]

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        with _open(path) as book:
            if self.options.sheet not in (None, *book.sheet_names):
                raise InputError(f"has no sheet '{self.options.sheet}'; it has {', '.join(book.sheet_names)}")
            for sheet in [self.options.sheet] if self.options.sheet else book.sheet_names:
                cells = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
                rows = [(line, row) for line, row in enumerate(cells, 1) if any(cell != "" for cell in row)]
                if any(sum(cell != "" for cell in row) > 1 for _, row in rows):
                    break
        # Empty columns may lie to the left of the table.
        left = min((next(index for index, cell in enumerate(row) if cell != "") for _, row in rows), default=0)
        rows = [(line, row[left:]) for line, row in rows]
        header, names = find_header([(line, list(map(_text, row))) for line, row in rows[:SAMPLE_ROWS]])
        return text_table([row for row in rows if row[0] > header], names)


def _unless_first(sheet: str, sheets: list[str]) -> dict[str, str]:
    return {} if sheets[0] == sheet else {"sheet": sheet}


def _text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _open(path: Path) -> Any:
    from python_calamine import CalamineWorkbook

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as book:
            Reader.check_size(sum(member.file_size for member in book.infolist()), path.stat().st_size)
            for member in book.infolist():
                if member.filename.lower().endswith(".xml"):
                    _check_extent(book.read(member))
    return CalamineWorkbook.from_path(path)


def _check_extent(sheet: bytes) -> None:
    """A sheet is held as a full rectangle, so one far cell in a tiny file could fill the memory."""
    places = re.findall(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d{1,12})""", sheet)
    letters = max({letters.upper() for letters, _ in places}, key=lambda text: (len(text), text), default=b"")
    columns = sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters[:8])))
    if columns * max(map(int, {row for _, row in places}), default=0) > MAX_CELLS:
        raise InputError(f"has a sheet that spans more than the limit of {MAX_CELLS:,} cells; save it as CSV")
