import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pydantic import Field

from fusionkit import InputError, Reader
from fusionkit_builtins.readers.downloads import Owners, files_in, owners_from_json, owners_from_sheet, untyped
from fusionkit_builtins.readers.portal import header_of, naming
from fusionkit_builtins.readers.text import read_lines

# By the end of a file's name: its kind, and the column to read. The first that a download has is its default.
_FORMATS = {
    "star": (r".*(star_gene_counts|star_counts.*)\.tsv", "expression", "unstranded"),
    "htseq": (r".*\.htseq[._]counts(\.txt)?", "expression", "value"),
    "fpkm-uq": (r".*\.FPKM-UQ\.txt", "expression", "value"),
    "fpkm": (r".*\.FPKM\.txt", "expression", "value"),
    "mirna": (r".*\.mirnas\.quantification\.txt", "mirna", "read_count"),
}
_NOT_GENES = (b"#", b"N_", b"__", b"ENSGR")
_RECORDS = re.compile(r".*sample[_-]sheet.*\.tsv|(metadata|files)\..*json")


class GdcCounts(Reader):
    """A GDC download with one file a sample (STAR, HTSeq or miRNA counts, or FPKM), as samples by genes.

    Name the folder that holds the files' own folders. Whose each file is comes from the cart's sample sheet, or
    failing that its metadata or file list in JSON, found in that folder or beside it. Summary rows (`N_*`, `__*`) and
    the Y copies of pseudoautosomal genes are dropped, and Ensembl IDs lose their version.
    """

    name = "gdc-counts"
    priority = 1

    class Options(Reader.Options):
        format: str | None = Field(
            None, description=f"One of {', '.join(_FORMATS)}; the first that is there by default"
        )
        column: str | None = Field(None, description="Such as tpm_unstranded; the raw counts by default")
        symbols: bool = Field(True, description="Name genes by their symbols, where the files have them")
        sheet: str | None = Field(
            None, description="The sample sheet, relative to the folder's parent, if it is elsewhere"
        )

    options: Options

    @classmethod
    def accepts(cls, path: Path) -> bool:
        if path.is_file():
            return header_of(path)[:4] == ["gene_id", "gene_name", "gene_type", "unstranded"]
        return bool(_files(path))

    @classmethod
    def offers(cls, path: Path) -> list[Reader.Offer]:
        found = _files(path)
        offers: dict[str, Reader.Offer] = {}
        files = [file for files in found.values() for file in files]
        covers = (*files, *{file.parent for file in files}, *files_in(path, _RECORDS))
        for name in found:
            kind = _FORMATS[name][1]
            offers.setdefault(kind, cls.Offer(kind, kind, {"format": name} if len(found) > 1 else {}, covers=covers))
        return list(offers.values())

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        found = _files(path) if path.is_dir() else {self.options.format or "star": [path]}
        name = self.options.format or next(iter(found), "")
        if name not in found or name not in _FORMATS:
            raise InputError(f"holds no {name} counts files; it has: {', '.join(found) or 'none'}")
        owners = self._owners(path, found[name])
        files = [file for file in found[name] if file.name in owners]
        column = self.options.column or _FORMATS[name][2]
        first = _read_sample(files[0], column)
        genes = pd.Index(first[0].to_pylist())
        kept = ~genes.str.endswith("_PAR_Y")
        self.check_size(4 * len(files) * len(genes), np.inf)
        values = np.empty((len(files), kept.sum()), np.float32)
        for row, file in zip(values, files, strict=True):
            sample = _read_sample(file, column)
            if not sample[0].equals(first[0]):
                raise InputError(f"{file.name} lists other genes than {files[0].name}; use files of one data release")
            row[:] = sample[column].to_numpy()[kept]
        has_symbols = self.options.symbols and "gene_name" in first.column_names
        names = first["gene_name"].to_numpy() if has_symbols else genes.str.replace(r"^(ENS\w+)\..*", r"\1", regex=True)
        return pd.DataFrame(values, self._ids(files, owners), names[kept], copy=False)

    def _ids(self, files: list[Path], owners: Owners) -> pd.Index:
        """Two aliquots of one sample share its ID in the sheet, so each also gets its file's name."""
        uses, ids = Counter(owners[file.name][0] for file in files), []
        for file in files:
            identifier, sample = owners[file.name]
            ids.append(identifier if uses[identifier] == 1 else f"{identifier}-{file.name[:8]}")
            self.samples[ids[-1]] = sample
        return pd.Index(ids, name="sample")

    def _owners(self, path: Path, files: list[Path]) -> Owners:
        owners: Owners = {}
        if path.is_file():
            return {path.name: (path.name.partition(".")[0], self.Sample(path.name.partition(".")[0]))}
        beside = (self.named or path).absolute().parent
        nearby = [file for file in sorted(beside.glob("[!.]*")) if _RECORDS.fullmatch(file.name)]
        records = [beside / self.options.sheet] if self.options.sheet else [*nearby, *files_in(path, _RECORDS)]
        # Later records win: a sheet says more than the metadata, and those more than a file list.
        for record in sorted(records, key=lambda file: (file.suffix != ".json", "metadata" in file.name)):
            owners |= owners_from_json(record) if record.suffix == ".json" else owners_from_sheet(record)
        owners = {file.name: owners[file.name] for file in files if file.name in owners}
        if unlisted := [file.name for file in files if file.name not in owners]:
            raise InputError(
                f"nothing says whose {len(unlisted)} of its files are, such as {unlisted[0]}. Download the cart's "
                "sample sheet and put it beside the folder"
            )
        alone, shared = untyped(owners)
        if alone or shared:
            self.notices.append(
                f"without the cart's sample sheet, tumour cannot be told from normal tissue: {len(alone)} files that "
                f"are their case's only one were taken as tumours, and {len(shared)} others were left out"
            )
        if len(shared) == len(owners):
            raise InputError(self.notices[-1])
        return {name: owner for name, owner in owners.items() if name not in shared}


def _files(folder: Path) -> dict[str, list[Path]]:
    files = files_in(folder, re.compile(r".*(counts|FPKM|quantification).*"))
    found = {
        name: [file for file in files if re.fullmatch(rf"{form[0]}(\.gz)?", file.name)]
        for name, form in _FORMATS.items()
    }
    return {name: files for name, files in found.items() if files}


def _read_sample(path: Path, column: str) -> pa.Table:
    """The genes' IDs, their symbols if it has them, and last their values."""
    with naming(path):
        lines = [line for line in read_lines(path) if line.strip() and not line.startswith(_NOT_GENES)]
        names = header_of(path)
        has_header = names[0] in ("gene_id", "miRNA_ID")
        names = names if has_header else ["id", "value"]
        if column not in names[1:]:
            raise InputError(f"has no column '{column}'; it has {', '.join(names[1:])}")
        texts = [names[0], *["gene_name"] * ("gene_name" in names)]
        types = dict.fromkeys(texts, pa.string()) | {column: pa.float32()}
        return pyarrow.csv.read_csv(
            pa.py_buffer(b"\n".join([*lines[has_header:], b""])),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter="\t"),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
