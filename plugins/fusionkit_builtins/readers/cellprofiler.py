import re
from pathlib import Path, PureWindowsPath

import pandas as pd

from fusionkit import InputError, Reader
from fusionkit_builtins.readers.text import first_lines, header_of, parse_lines, read_lines

_BOOKKEEPING = re.compile(
    r"(ImageNumber|ObjectNumber)$|(Channel|ExecutionTime|FileName|PathName|URL|Frame|Group|Height|Width|ImageSet|MD5Digest"
    r"|Metadata|ModuleError|ProcessingStatus|Scaling|Series|Location|Number|Parent)(_|$)"
    r"|.*(_Center_[XYZ]|BoundingBoxM(in|ax)imum_[XYZ]|ObjectNumber.*|_Location_.*|_Object_Number)$"
)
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
        return any("ImageNumber" in re.split('["\t,]', line) for line in first_lines(path)[:2])

    @classmethod
    def offers(cls, path: Path) -> list[Reader.Offer]:
        is_images = "ObjectNumber" not in {*header_of(path, ","), *header_of(path)}
        name = path.name.partition(".")[0].rpartition("_")[2].casefold()
        return [cls.Offer("pathology", name if not is_images else "images")]

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        table = _read(path)
        owner = _owner(table, id_column)
        if owner is None:
            images = _read(_image_table(path))
            if (owner := _owner(images, id_column)) is None:
                raise InputError(f"neither it nor its image table has the column {id_column or 'FileName_*'}")
            owner = _numbers(table).map(owner.set_axis(_numbers(images)))
            for line in owner.index[owner.isna()][:1]:
                raise InputError(f"line {line} has an ImageNumber that the image table lacks")
        features = table.loc[:, [not _BOOKKEEPING.match(name) and name != id_column for name in table.columns]]
        return pd.concat([owner.rename(id_column or "image"), features], axis=1)


def _read(path: Path) -> pd.DataFrame:
    lines = read_lines(path)
    separator = "\t" if b"\t" in lines[0] else ","
    if b"ImageNumber" not in lines[0]:
        # Objects exported together get a first header row, which names each column's object.
        pairs = zip(*(line.decode().split(separator) for line in lines[:2]), strict=True)
        names = [name if _BOOKKEEPING.match(name) else f"{kind}_{name}" for kind, name in pairs]
        lines = [b"", separator.join(names).encode(), *lines[2:]]
    table = parse_lines(lines, separator, decimal=".")
    return table.loc[:, ~table.columns.duplicated()]


def _numbers(table: pd.DataFrame) -> pd.Series:
    return pd.to_numeric(table["ImageNumber"])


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
