"""One table of a cohort, read by its reader and labelled by patient."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fusionkit.cohort.spec import TableSpec
from fusionkit.documents import Document
from fusionkit.errors import InputError, hint, listing, located
from fusionkit.plugin.registry import Registry


@dataclass(frozen=True, eq=False)
class Table:
    """`cells` has unique column names and no ID column. `lines` are the rows' line numbers, where those exist."""

    name: str
    cells: pd.DataFrame
    ids: np.ndarray
    lines: np.ndarray | None = None
    decimal: str | None = None

    def column(self, wanted: str) -> str:
        """The table's own spelling of a column name."""
        return find_column(self.cells.columns, wanted, self.name)

    def keep(self, columns: Sequence[str]) -> "Table":
        return replace(self, cells=self.cells[[self.column(name) for name in dict.fromkeys(columns)]])

    def take(self, rows: np.ndarray) -> "Table":
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, cells=self.cells.iloc[rows], ids=self.ids[rows], lines=lines)

    def transposed(self) -> "Table":
        cells = self.cells.T.set_axis(unique_names(self.ids), axis=1)
        return replace(self, cells=cells, ids=np.array(list(map(original_name, cells.index)), object), lines=None)

    def where(self, row: int, column: str) -> str:
        line = "" if self.lines is None else f", line {self.lines[row]}"
        return f"{self.name}{line}, column '{column}', patient {self.ids[row]}"


class TableSource:
    """Reads the tables that a cohort names, each file once."""

    def __init__(self, folder: Path, registry: Registry) -> None:
        self.folder = folder
        self.registry = registry
        self._read: dict[str, Table] = {}

    def identity(self, spec: TableSpec) -> str:
        """Equal for two entries that name one file or DataFrame."""
        return str(self._path(spec).resolve() if isinstance(spec.file, str) else id(spec.file))

    def table(self, spec: TableSpec, role: str) -> Table:
        key = json.dumps([self.identity(spec), spec.id, spec.reader, spec.options], default=str)
        if key not in self._read:
            if isinstance(spec.file, str):
                self._read[key] = _label(self._from_file(spec), str(self._path(spec)), spec.id)
            else:
                self._read[key] = _label(spec.file, f"the DataFrame for {role}", spec.id)
        return replace(self._read[key], decimal=spec.decimal)

    def _path(self, spec: TableSpec) -> Path:
        return self.folder / Path(spec.file).expanduser()

    def _from_file(self, spec: TableSpec) -> pd.DataFrame:
        path = self._path(spec)
        if not path.exists():
            raise InputError(f"{path}: no such file. {hint(path.name, sorted(p.name for p in path.parent.glob('*')))}")
        with located(str(path)):
            readers = sorted(self.registry.operators["reader"].values(), key=lambda reader: -reader.priority)
            chosen = [self.registry.find("reader", spec.reader)] if spec.reader else readers
            reader = next((reader for reader in chosen if spec.reader or reader.accepts(path)), None)
            if reader is None:
                raise InputError("no reader accepts it")
            options = Document(f"reader '{reader.name}'", None).validate(reader.Options, spec.options)
            try:
                return reader(options).read(path, spec.id)
            except InputError:
                raise
            except Exception as error:
                raise InputError(f"the {reader.name} reader failed on it: {error}") from error


def find_column(columns: pd.Index, wanted: str, table: str) -> str:
    if wanted in columns:
        matches = [wanted, *([wanted] if f"{wanted} #2" in columns else [])]
    else:
        matches = [name for name in columns if _loose(name) == _loose(wanted)]
    if len(matches) > 1:
        raise InputError(f"{table}: several columns are called '{wanted}' ({listing(matches)}); rename all but one")
    if not matches:
        raise InputError(f"{table}: has no column '{wanted}'. {hint(wanted, columns)}")
    return matches[0]


def unique_names(names: Sequence[object] | np.ndarray) -> list[str]:
    """Repeats of a name become `name #2`, `name #3` and so on."""
    seen: Counter[str] = Counter()
    unique = []
    for name in (str(name).strip() for name in names):
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return unique


def original_name(name: str) -> str:
    return re.sub(r" #\d+$", "", name)


def _loose(name: str) -> str:
    return re.sub(r"[\s_.-]+", "_", name.casefold())


def _label(frame: pd.DataFrame, name: str, id_column: str | None) -> Table:
    lines = frame.index.to_numpy() if frame.index.name == "line" else None
    frame = frame.set_axis(unique_names(frame.columns), axis=1)
    if frame.empty:
        raise InputError(f"{name}: has no rows")
    index_has_ids = lines is None and (frame.index.name is not None or frame.index.dtype.kind not in "iu")
    if index_has_ids and id_column in (None, frame.index.name):
        ids = frame.index.to_series()
    else:
        if id_column is None and _starts_with_row_numbers(frame):
            frame = frame.iloc[:, 1:]
        id_column = frame.columns[0] if id_column is None else find_column(frame.columns, id_column, name)
        ids, frame = frame[id_column], frame.drop(columns=id_column)
        if ids.dtype.kind == "f" and (ids.dropna() % 1 != 0).any():
            raise InputError(f"{name}: column '{id_column}' holds measurements, not patient IDs; name theirs with `id`")
    nameless = [column for column in frame.columns if column[:2] in ("", " #")]
    empty = [column for column in nameless if frame[column].isin(["", np.nan]).all()]
    frame = frame.drop(columns=empty) if empty else frame
    return Table(name, frame, np.array([_id_text(value) for value in ids], object), lines)


def _starts_with_row_numbers(frame: pd.DataFrame) -> bool:
    """pandas and R save row numbers as a nameless first column. Joining on those would mix patients up."""
    if frame.shape[1] < 3 or frame.columns[0] not in ("", "Unnamed: 0", "index"):
        return False
    first, second = (pd.to_numeric(frame.iloc[:, index], errors="coerce") for index in (0, 1))
    named_as_id = re.search(r"(^|_)(id|patient|sample|case|subject|barcode)", _loose(frame.columns[1]))
    return bool(first.notna().all() and (named_as_id or (second.isna().all() and frame.iloc[:, 1].is_unique)))


def _id_text(value: object) -> str:
    if pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
