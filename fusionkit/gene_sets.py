"""Gene sets in the GMT format: a line a set, with its name, a description and its genes, split by tabs."""

from os import PathLike
from pathlib import Path

from fusionkit.documents import read_text
from fusionkit.errors import InputError

MAX_BYTES = 256 << 20


def read_gene_sets(path: str | PathLike[str]) -> dict[str, tuple[str, ...]]:
    sets: dict[str, tuple[str, ...]] = {}
    for number, line in enumerate(read_text(Path(path).expanduser(), MAX_BYTES).splitlines(), 1):
        name, *rest = (cell.strip().strip('"') for cell in line.split("\t"))
        if name.startswith("#") or not (name or any(rest)):
            continue
        if not rest:
            raise InputError(f"{path}, line {number}: needs a name, a description and genes, split by tabs")
        genes = tuple(dict.fromkeys(filter(None, rest[1:])))
        if sets.setdefault(name, genes) != genes:
            raise InputError(f"{path}, line {number}: the set '{name}' is listed twice, with different genes")
    if not any(sets.values()):
        raise InputError(f"{path}: holds no gene sets")
    return {name: genes for name, genes in sets.items() if genes}
