"""From a cohort file, or its keys with DataFrames, to a `Cohort`."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from fusionkit.cohort.cohort import Cohort
from fusionkit.cohort.joining import Loader
from fusionkit.cohort.modalities import Trained
from fusionkit.cohort.spec import CLINICAL, COHORT_FILE, CohortSpec, NewCohortSpec, user_path
from fusionkit.cohort.tables import TableSource
from fusionkit.documents import Document, read_document
from fusionkit.errors import InputError, Problems, listing
from fusionkit.plugin.registry import Registry
from fusionkit.plugin.training import DIAGNOSIS, SURVIVAL
from fusionkit.recipe.schema import KEYWORDS, NAME

Data = str | PathLike[str] | Mapping[str, Any] | Cohort


def load_cohort(
    data: Data,
    registry: Registry,
    folder: Path = Path(),
    *,
    need_outcomes: bool = True,
    trained: Mapping[str, tuple[Sequence[str], Collection[str]]] | None = None,
) -> Cohort:
    """`data` is a cohort file, its folder, or its keys as a dict; relative paths in `data` start at `folder`.

    Without `need_outcomes`, every patient of any table is kept. `trained` gives a fitted model's columns for each
    block, and those of them that held labels, so that a few new patients are read as the many were.
    """
    if isinstance(data, Cohort):
        return data
    if isinstance(data, Mapping):
        document, name = Document("cohort", dict(data)), "cohort"
    else:
        path = folder / user_path(data)
        if path.is_dir() and not (path / COHORT_FILE).exists():
            raise InputError(f"{path}: has no {COHORT_FILE}; `fusionkit init {path}` writes one")
        path = path / COHORT_FILE if path.is_dir() else path
        document, folder = read_document(path), path.parent
        name = folder.resolve().name if path.name == COHORT_FILE else path.stem
    problems = Problems()
    problems.found += document.problems
    with problems.gathering():
        spec = document.validate(CohortSpec if need_outcomes else NewCohortSpec, document.data)
        _check_names(spec, document)
    problems.raise_any()
    source = TableSource(folder, registry)
    with closing(source.archives):
        known = {block: Trained(*columns) for block, columns in (trained or {}).items()}
        return Loader(spec, source, need_outcomes, known).load(spec.name or name)


def _check_names(spec: CohortSpec, document: Document) -> None:
    taken = {"modalities": {*KEYWORDS, *[CLINICAL] * bool(spec.clinical)}, "targets": {SURVIVAL, DIAGNOSIS}}
    for section, reserved in taken.items():
        for name in getattr(spec, section):
            if name in reserved or not re.fullmatch(NAME, name):
                rule = f"use letters, digits, _, + and -, and none of: {listing(sorted(reserved))}"
                raise InputError(document.problem((section, name), f"cannot be a name; {rule}"))
