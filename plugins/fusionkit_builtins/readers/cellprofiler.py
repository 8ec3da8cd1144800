import re
from pathlib import Path, PureWindowsPath

import pandas as pd

from fusionkit import InputError, Reader
from fusionkit_builtins.readers.portal import naming
from fusionkit_builtins.readers.text import first_lines, parse_lines, read_lines

_BOOKKEEPING = re.compile(
    r"(ImageNumber|ObjectNumber)$|(Channel|ExecutionTime|FileName|PathName|URL|Frame|Group|Height|Width|ImageSet|MD5Digest"
    r"|Metadata|ModuleError|ProcessingStatus|Scaling|Series|Location|Number|Parent)(_|$)"
    r"|.*(_Center_[XYZ]|BoundingBoxM(in|ax)imum_[XYZ]|ObjectNumber.*|_Location_.*|_Object_Number)$"
)
_SEPARATOR = re.compile(r'[ "]*[\t,;][ "]*')
_OWNERS = [re.compile(rf"Metadata_({word})_?(id)?", re.IGNORECASE) for word in ("patient|case|subject", "sample|slide")]


class CellProfiler(Reader):
    """A table from CellProfiler's ExportToSpreadsheet: that of the images, or that of one kind of object.

    A row belongs to its `Metadata_Patient` (or Case, Subject, Sample, Slide), or else to its image's file name without
    the extension; an object table finds these in the `Image.csv` beside it. Positions, counters and file details are
    dropped. A patient's rows are averaged, unless the cohort file says `bag: true`.
    """

    name = "cellprofiler"
    several = "mean"

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return _has_column(path, "ImageNumber")

    @classmethod
    def offers(cls, path: Path) -> list[Reader.Offer]:
        name = path.name.partition(".")[0].rpartition("_")[2].casefold()
        return [cls.Offer("pathology", name if _has_column(path, "ObjectNumber") else "images")]

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        table = _read(path)
        owner = _owner(table, id_column)
        if owner is None:
            with naming(image_table := _image_table(path)):
                images = _read(image_table)
                numbers = _numbers(images)
            if (owner := _owner(images, id_column)) is None:
                raise InputError(f"neither it nor its image table has the column {id_column or 'FileName_*'}")
            owner = _numbers(table).map(owner.set_axis(numbers))
            for line in owner.index[owner.isna()][:1]:
                raise InputError(f"line {line} has an ImageNumber that the image table lacks")
        features = table.loc[:, [not _BOOKKEEPING.match(name) and name != id_column for name in table.columns]]
        return pd.concat([owner.rename(id_column or "image"), features], axis=1)


def _has_column(path: Path, name: str) -> bool:
    return any(name in _SEPARATOR.split(line.strip(' "')) for line in first_lines(path)[:10] if name in line)


def _read(path: Path) -> pd.DataFrame:
    lines = read_lines(path)
    kinds, names, *_ = [_SEPARATOR.split(line.decode(errors="replace")) for line in [*lines[:2], b"", b""]]
    if "ImageNumber" in names and len(kinds) == len(names) and all(kinds):
        # Objects exported together get a first header row, which names each column's object.
        joined = (
            name if _BOOKKEEPING.match(name) else f"{kind}_{name}" for kind, name in zip(kinds, names, strict=True)
        )
        lines = [b"", (b"\t" if b"\t" in lines[1] else b",").join(map(str.encode, joined)), *lines[2:]]
    table = parse_lines(lines)
    return table.loc[:, ~table.columns.duplicated()]


def _numbers(table: pd.DataFrame) -> pd.Series:
    if "ImageNumber" not in table:
        raise InputError("has no column ImageNumber")
    numbers = pd.to_numeric(table["ImageNumber"], errors="coerce")
    for line in numbers.index[numbers.isna()][:1]:
        raise InputError(f"line {line} has no ImageNumber")
    return numbers


def _owner(table: pd.DataFrame, id_column: str | None) -> pd.Series | None:
    if id_column:
        return table.get(id_column)
    if named := [name for pattern in _OWNERS for name in table.columns if pattern.fullmatch(name)]:
        return table[named[0]]
    files = table.filter(regex="^FileName_")
    return files.iloc[:, 0].map(lambda name: PureWindowsPath(name).stem) if files.shape[1] else None


def _image_table(path: Path) -> Path:
    """An export's files share a prefix, as in MyExpt_Image.csv and MyExpt_Nuclei.csv."""
    found = [file for file in path.parent.glob("*Image.*") if path.name.startswith(file.name.rpartition("Image.")[0])]
    if not found:
        raise InputError("does not say whose its objects are; put the export's Image.csv beside it")
    return max(found, key=lambda file: len(file.name))
