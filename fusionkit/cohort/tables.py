"""From an entry of a cohort file to its table."""

import json
import re
from dataclasses import replace
from os.path import realpath
from pathlib import Path

import numpy as np

from fusionkit.cohort.archives import Archives
from fusionkit.cohort.samples import tissue_column, with_loose_ids, without_image_suffix
from fusionkit.cohort.spec import ColumnSpec, ModalitySpec, TableSpec, user_path
from fusionkit.cohort.table import Table, label
from fusionkit.cohort.words import column_words, id_texts, plain, whole
from fusionkit.documents import Document
from fusionkit.errors import InputError, hint, listing, located
from fusionkit.plugin.reader import Reader
from fusionkit.plugin.registry import Registry

_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|average):?")


class TableSource:
    """Reads the tables that a cohort names, each file once."""

    def __init__(self, folder: Path, registry: Registry) -> None:
        self.folder = folder
        self.registry = registry
        self.archives = Archives()
        self._read: dict[str, Table] = {}

    def identity(self, spec: TableSpec) -> str:
        """Equal for two entries that name one DataFrame, or one part of one file."""
        file = realpath(self._path(spec)) if isinstance(spec.file, str) else id(spec.file)
        return json.dumps([file, spec.options], default=str, sort_keys=True)

    def table(self, spec: TableSpec, role: str, *, may_be_empty: bool = False) -> Table:
        key = json.dumps([self.identity(spec), spec.id, spec.reader, spec.decimal])
        if key not in self._read:
            is_file = isinstance(spec.file, str)
            self._read[key] = (
                self._from_file(spec) if is_file else label(spec.file, f"the DataFrame for {role}", spec.id)
            )
        table = replace(self._read[key], decimal=spec.decimal, oriented=spec.patients_in is not None)
        if not len(table.ids) and not may_be_empty:
            raise InputError(f"{table.name}: has no rows")
        table = _filtered(table.transposed() if spec.patients_in == "columns" else table, spec)
        if isinstance(spec, ModalitySpec) and spec.samples:
            table = replace(table, samples={**table.samples, **with_loose_ids(self._samples(spec.samples, role))})
        return table

    def reader_for(self, path: Path) -> type[Reader] | None:
        readers = sorted(self.registry.operators["reader"].values(), key=lambda reader: -reader.priority)
        return next((reader for reader in readers if reader.accepts(path)), None)

    def _path(self, spec: TableSpec) -> Path:
        return self.folder / user_path(spec.file)

    def _from_file(self, spec: TableSpec) -> Table:
        name = str(self._path(spec))
        with located(name):
            try:
                path, kind = self._find(spec)
                reader = kind(Document(f"reader '{kind.name}'", None).validate(kind.Options, spec.options))
                reader.decimal, reader.named = spec.decimal, self._path(spec)
                frame = reader.read(path, spec.id)
            except InputError:
                raise
            except MemoryError:
                raise InputError("is too large for the memory that is free") from None
            except Exception as error:  # Each format's library has errors of its own.
                raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error
        table = label(frame, name, spec.id)
        if len(table.ids) > 1 and _TOTAL.fullmatch(table.ids[-1]):
            reader.notices.append(f"left out its last row, '{table.ids[-1]}'")
            table = table.take(np.arange(len(table.ids) - 1))
        return replace(table, reader=reader, samples=with_loose_ids(reader.samples))

    def _find(self, spec: TableSpec) -> tuple[Path, type[Reader]]:
        path = self.archives.locate(self._path(spec))
        if not path.exists():
            raise InputError(f"no such file. {hint(path.name, sorted(near.name for near in path.parent.glob('*')))}")
        reader = self.registry.find("reader", spec.reader) if spec.reader else self.reader_for(path)
        if reader is None and path.is_dir():
            files = sorted(str(file.relative_to(path)) for file in path.rglob("*") if file.is_file())
            if len(files) != 1:
                example = Path(spec.file, files[0] if files else "FILE")
                raise InputError(
                    f"holds {len(files)} files ({listing(files)}). Name one, as in `{example}`, "
                    "or let `fusionkit init` write the cohort file"
                )
            path, reader = path / files[0], self.reader_for(path / files[0])
        if reader is None:
            raise InputError("no reader accepts it")
        return path, reader

    def _samples(self, spec: ColumnSpec, role: str) -> dict[str, Reader.Sample]:
        table = self.table(spec, f"the samples of {role}")
        samples: dict[str, Reader.Sample] = {}
        patients, column = id_texts(table.cells[table.column(spec.column)]), tissue_column(table)
        tissues = column_words(table.cells[column]) if column else [""] * len(patients)
        for name, patient, tissue in zip(table.ids, patients, tissues, strict=True):
            sample = Reader.Sample.described(patient, tissue) if tissue else Reader.Sample(patient)
            if patient and samples.setdefault(without_image_suffix(name), sample).patient != patient:
                raise InputError(f"{table.name}: gives sample {name} to more than one patient")
        return samples | {name: samples[stem] for name in table.ids if (stem := without_image_suffix(name)) in samples}


def _filtered(table: Table, spec: TableSpec) -> Table:
    for rules, keeps in (spec.where, True), (spec.leave_out, False):
        for column, values in rules.items():
            words = column_words(table.cells[table.column(column)])
            kept = np.isin(words, [whole(plain(value)) for value in values]) == keeps
            reason = f"{column} is {'not ' * keeps}{' or '.join(values)}"
            if not kept.any():
                raise InputError(f"{table.name}: in every row {reason}; the column has {listing(sorted(set(words)))}")
            table = replace(table.take(np.flatnonzero(kept)), left_out={**table.left_out, reason: table.ids[~kept]})
    return table
