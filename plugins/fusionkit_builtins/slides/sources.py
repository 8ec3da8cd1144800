"""Finding the slides, and the patient whom each belongs to."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fusionkit import InputError
from fusionkit_builtins.slides.settings import Settings

IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
_SUFFIXES = (*IMAGES, ".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide")
_PICTURES = ("_labels.png", "_overlay.png", "_tiles.png")
_BARCODE = re.compile(r"(TCGA-\w{2}-\w{4})(?:-(\d\d))?(?![A-Z0-9]{2})", re.IGNORECASE)
_FORMULA_STARTS = tuple("=+-@\t\r")


@dataclass(frozen=True)
class Source:
    """`name` is unique among the slides. `skipped` says why a slide is not to be measured."""

    name: str
    path: Path
    patient: str
    skipped: str = ""


def find_sources(paths: Iterable[Path], settings: Settings) -> list[Source]:
    files: dict[Path, tuple[Path, Path]] = {}
    for given in paths:
        for path, relative in _files(given):
            files.setdefault(path.resolve(), (path.absolute(), relative))
    listed = _read_patients(settings.patients) if settings.patients else None
    stems, sources = Counter(path.stem.casefold() for path, _ in files.values()), dict[str, Source]()
    for path, relative in files.values():
        name = path.stem if stems[path.stem.casefold()] == 1 else f"{path.parent.name}_{path.stem}"
        source = Source(name, path, *_patient(name, relative, listed, settings.patient_pattern))
        if (other := sources.setdefault(name.casefold(), source)) is not source:
            raise InputError(f"{path}: has the same name as {other.path}; rename one")
        if name.startswith((".", *_FORMULA_STARTS)) or source.patient.startswith(_FORMULA_STARTS):
            raise InputError(f"{path}: the names of a slide and of its patient cannot start with =, +, -, @ or a dot")
    return sorted(sources.values(), key=lambda source: (source.patient, source.name))


def _files(given: Path) -> Iterator[tuple[Path, Path]]:
    """Each file, with its path from the folder that was named."""
    if given.is_file():
        yield given, Path(given.name)
        return
    if not given.is_dir():
        raise InputError(f"{given}: no such file or folder")
    found = [
        (path, path.relative_to(given))
        for path in sorted(given.rglob("*"))
        if path.suffix.lower() in _SUFFIXES and not path.name.endswith(_PICTURES) and not path.is_dir()
    ]
    found = [(path, relative) for path, relative in found if not any(part.startswith(".") for part in relative.parts)]
    if not found:
        raise InputError(f"{given}: holds no slide or image ({', '.join(_SUFFIXES)})")
    yield from found


def _patient(
    name: str, relative: Path, listed: dict[str, str] | None, pattern: re.Pattern[str] | None
) -> tuple[str, str]:
    if listed is not None:
        spellings = (relative.as_posix(), name, relative.name, relative.stem)
        patient = next((listed[spelling] for spelling in spellings if spelling in listed), "")
        return patient, "" if patient else "has no patient in the --patients table"
    barcode = _BARCODE.match(relative.name)
    if barcode and int(barcode[2] or 0) >= 10:
        return barcode[1].upper(), "normal tissue or a control, by its TCGA barcode"
    if pattern is None:
        return barcode[1].upper() if barcode else name, ""
    match = pattern.search(relative.as_posix())
    patient = (match and match[min(pattern.groups, 1)]) or ""
    return patient, "" if patient else "does not match --patient-pattern"


def _read_patients(path: Path) -> dict[str, str]:
    try:
        separator = "\t" if path.suffix.lower() == ".tsv" else ","
        table = pd.read_csv(path.expanduser(), sep=separator, dtype=str, keep_default_na=False).rename(
            columns=str.strip
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {error}") from None
    if not {"slide", "patient_id"} <= set(table.columns):
        raise InputError(f"{path}: needs the columns slide and patient_id, but has {', '.join(table.columns)}")
    listed: dict[str, str] = {}
    for slide, patient in zip(table["slide"].str.strip(), table["patient_id"].str.strip(), strict=True):
        if slide and listed.setdefault(slide, patient) != patient:
            raise InputError(f"{path}: the slide '{slide}' is given to both {listed[slide]} and {patient}")
    return listed
