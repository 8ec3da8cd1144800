"""One table of a cohort, labelled by patient."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fusionkit.cohort.words import id_texts, loose_name
from fusionkit.errors import InputError, hint, listing
from fusionkit.plugin.reader import Reader

PATIENT_COLUMN = re.compile(
    r"(bcr_|icgc_)?(patient|case|subject|participant|donor)s?_?(submitter_)?(id|identifier|barcode)?|submitter_id"
)
ID_COLUMN = re.compile(rf"{PATIENT_COLUMN.pattern}|(\w+_)?(id|identifier|barcode)|sample(id)?")
# What stands beside the patients' columns when features are in rows.
FEATURE_COLUMN = re.compile(
    r"((hugo|hgnc|entrez|ensembl|ensembl_gene|entrez_gene|gene|probe|probeset|locus|feature|mirna|transcript)s?_?)"
    r"(id|symbol|name|type|biotype|description)?|symbol|name|description|id_ref|cytoband|chr(om(osome)?)?|start|end"
    r"|strand|length|url|composite_element_ref"
)


@dataclass(frozen=True, eq=False)
class Table:
    """`cells` has unique column names and no ID column. `lines` are the rows' line numbers, where those exist."""

    name: str
    cells: pd.DataFrame
    ids: np.ndarray
    lines: np.ndarray | None = None
    decimal: str | None = None
    id_column: str = ""
    # Whether the rows are known to be the patients.
    oriented: bool = False
    reader: Reader = field(default_factory=Reader)
    samples: Mapping[str, Reader.Sample] = field(default_factory=dict)
    # The IDs of the rows that `where` and `leave_out` removed, by reason.
    left_out: Mapping[str, np.ndarray] = field(default_factory=dict)

    def column(self, wanted: str) -> str:
        """The table's own spelling of a column name."""
        if wanted == self.id_column and wanted not in self.cells.columns:
            raise InputError(f"{self.name}: column '{wanted}' is read as the patient IDs; name theirs with `id`")
        return find_column(self.cells.columns, wanted, self.name)

    def keep(self, columns: Iterable[str]) -> "Table":
        return replace(self, cells=self.cells[list(dict.fromkeys(map(self.column, columns)))])

    def drop(self, columns: Collection[str]) -> "Table":
        return replace(self, cells=self.cells.loc[:, ~self.cells.columns.isin(columns)]) if columns else self

    def take(self, rows: np.ndarray) -> "Table":
        """The rows at these ascending positions."""
        if len(rows) == len(self.ids):
            return self
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, cells=self.cells.iloc[rows], ids=self.ids[rows], lines=lines)

    def transposed(self) -> "Table":
        """Drops the leading columns that describe the features. The first of them names a feature that has no name."""
        names, skip = self.cells.columns, 0
        while skip < len(names) and FEATURE_COLUMN.fullmatch(loose_name(names[skip])):
            skip += 1
        features = np.where(self.ids == "", id_texts(self.cells.iloc[:, 0]), self.ids) if skip else self.ids
        cells = self.cells.iloc[:, skip:].T
        cells.columns = unique_names([name or "unnamed" for name in features])
        ids = np.array(original_names(names)[skip:], object)
        return replace(self, cells=cells, ids=ids, lines=None, oriented=True, id_column="")

    def where(self, row: int, column: str) -> str:
        line = "" if self.lines is None else f", line {self.lines[row]}"
        return f"{self.name}{line}, column '{column}'" + f", patient {self.ids[row]}" * bool(self.ids[row])


def find_column(columns: pd.Index, wanted: str, table: str) -> str:
    if wanted in columns:
        matches = [wanted, *([f"{wanted} #2"] if f"{wanted} #2" in columns else [])]
    else:
        # Only the spelling between words is loose: `_OS` and `OS` are different columns in the wild.
        key = re.sub(r"[\s_.-]+", "_", wanted.casefold())
        matches = [name for name in columns if re.sub(r"[\s_.-]+", "_", name.casefold()) == key]
    if len(matches) > 1:
        raise InputError(f"{table}: several columns are called '{wanted}' ({listing(matches)}); rename all but one")
    if not matches:
        raise InputError(f"{table}: has no column '{wanted}'. {hint(wanted, columns)}")
    return matches[0]


def unique_names(names: Sequence[object] | np.ndarray) -> list[str]:
    """Repeats of a name become `name #2`, `name #3` and so on."""
    unique = [str(name).strip() for name in names]
    taken = set(unique)
    if len(taken) < len(unique):
        seen: Counter[str] = Counter()
        for index, name in enumerate(unique):
            seen[name] += 1
            if seen[name] > 1:
                while f"{name} #{seen[name]}" in taken:
                    seen[name] += 1
                unique[index] = f"{name} #{seen[name]}"
    return unique


def original_names(names: pd.Index) -> list[str]:
    """The reverse of `unique_names`."""
    parts = (name.rpartition(" #") for name in names)
    return [
        stem if mark and count.isdecimal() and stem in names else stem + mark + count for stem, mark, count in parts
    ]


def label(frame: pd.DataFrame, name: str, id_column: str | None) -> Table:
    """Takes the IDs out of a reader's table or a user's DataFrame."""
    lines = frame.index.to_numpy() if frame.index.name == "line" else None
    if isinstance(frame.index, pd.MultiIndex):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.copy(deep=False)
    frame.columns = unique_names(frame.columns)
    if not frame.shape[1]:
        raise InputError(f"{name}: has no columns")
    index_has_ids = lines is None and (frame.index.name is not None or frame.index.dtype.kind not in "iu")
    if index_has_ids and id_column in (None, frame.index.name):
        ids, id_column = frame.index.to_series(), str(frame.index.name or "")
    else:
        if _starts_with_row_numbers(frame) and id_column != frame.columns[0]:
            del frame[frame.columns[0]]
        guessed = id_column is None
        id_column = _default_id(frame) if id_column is None else find_column(frame.columns, id_column, name)
        ids = frame.pop(id_column)
        if guessed and lines is None and ids.dtype.kind in "iuf" and not ID_COLUMN.fullmatch(loose_name(id_column)):
            _refuse_numbered_index(frame.index, name, id_column)
        if ids.dtype.kind == "f" and (ids.dropna() % 1 != 0).any():
            raise InputError(f"{name}: column '{id_column}' holds measurements, not patient IDs; name theirs with `id`")
    for column in [column for column in frame.columns if column[:2] in ("", " #") or column.startswith("Unnamed: ")]:
        if frame[column].isin(["", np.nan]).all():
            del frame[column]
    return Table(name, frame, id_texts(ids), lines, id_column=id_column)


def _refuse_numbered_index(index: pd.Index, table: str, column: str) -> None:
    """Numbers in a nameless index are IDs, or what a filter left of the row numbers."""
    if not index.equals(pd.RangeIndex(len(index))):
        raise InputError(
            f"{table}: the IDs may be its index or its column '{column}'. Give the index a name, or add `id: {column}`"
        )


def _default_id(frame: pd.DataFrame) -> str:
    """The first column, unless it cannot hold IDs and another is named as the patients'."""
    first = frame.columns[0]
    if not first or PATIENT_COLUMN.fullmatch(loose_name(first)):
        return first
    values = frame[first].astype(str)
    if values.is_unique and not values.str.fullmatch(r"-?\d*[.,]\d+").any():
        return first
    return next((name for name in frame.columns if PATIENT_COLUMN.fullmatch(loose_name(name))), first)


def _starts_with_row_numbers(frame: pd.DataFrame) -> bool:
    """pandas and R save row numbers as a nameless first column. Joining on those would mix patients up."""
    if frame.shape[1] < 3 or frame.columns[0] not in ("", "Unnamed: 0", "...1", "X", "index"):
        return False
    first, second = (pd.to_numeric(frame.iloc[:, index].astype(str), errors="coerce") for index in (0, 1))
    looks_like_ids = second.isna().all() and len(second) > 5 and frame.iloc[:, 1].is_unique
    return bool(first.notna().all() and (ID_COLUMN.fullmatch(loose_name(frame.columns[1])) or looks_like_ids))
