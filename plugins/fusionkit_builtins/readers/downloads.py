"""Downloads with one file a sample, and GDC's records of whose each file is."""

import json
import re
from collections import Counter
from pathlib import Path

from fusionkit import Reader
from fusionkit_builtins.readers.portal import sibling_table
from fusionkit_builtins.readers.text import read_lines

CASE_COLUMNS = ("cases.submitter_id", "case_submitter_id", "submitter_id")
_SHEET_COLUMNS = ("File Name", "Sample ID", "Case ID", "Sample Type", "Tissue Type", "Tumor Descriptor")

# By file name: the sample's ID, and what is known of it.
Owners = dict[str, tuple[str, Reader.Sample]]


def files_in(folder: Path, names: re.Pattern[str]) -> list[Path]:
    """The files with such names that lie in a folder or one level below it."""
    found = [*folder.glob("[!.]*"), *folder.glob("[!.]*/[!.]*")] if folder.is_dir() else []
    return sorted(path for path in found if names.fullmatch(path.name) and path.is_file())


def owners_from_sheet(path: Path) -> Owners:
    owners = {}
    for row in sibling_table(path, _SHEET_COLUMNS).to_dict("records"):
        if set(_SHEET_COLUMNS[:3]) <= set(row):
            # A file made from pooled samples lists each of them.
            sample, case = (row[key].partition(",")[0].strip() for key in ("Sample ID", "Case ID"))
            descriptions = (row.get(key, "") for key in _SHEET_COLUMNS[3:])
            owners[row["File Name"]] = sample, Reader.Sample.described(case, *descriptions)
    return owners


def owners_from_json(path: Path) -> Owners:
    """From a cart's metadata, which names each file's aliquot, or from a file list, which names only its case."""
    clinical, cases = path.parent / "clinical.tsv", {}
    if clinical.is_file():
        table = sibling_table(clinical, ["case_id", "cases.case_id", *CASE_COLUMNS])
        column = next(name for name in CASE_COLUMNS if name in table)
        cases = dict(zip(table.get("case_id", table.get("cases.case_id")), table[column], strict=True))
    owners = {}
    for record in json.loads(b"".join(read_lines(path))):
        entity: dict[str, str] = [*record.get("associated_entities", []), *record.get("cases", []), {}][0]
        aliquot = entity.get("entity_submitter_id")
        if patient := cases.get(entity.get("case_id")) or entity.get("submitter_id") or aliquot:
            owners[record["file_name"]] = aliquot or patient, Reader.Sample(patient)
    return owners


def untyped(owners: Owners) -> tuple[list[str], list[str]]:
    """The files whose tissue is unknown: those that are their case's only one, and those that are not."""
    unknown = {name: sample.patient for name, (identifier, sample) in owners.items() if _is_untyped(identifier, sample)}
    counts = Counter(unknown.values())
    return [name for name in unknown if counts[unknown[name]] == 1], [
        name for name in unknown if counts[unknown[name]] > 1
    ]


def _is_untyped(identifier: str, sample: Reader.Sample) -> bool:
    return sample.tissue == "unknown" and not re.match(r"(TCGA|TARGET)-\w+-\w+-\d\d", identifier)
