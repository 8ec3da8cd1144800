"""The tables under some paths."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fusionkit.cohort.archives import MAX_NESTING, is_archive
from fusionkit.cohort.spec import ModalitySpec
from fusionkit.cohort.table import Table
from fusionkit.cohort.tables import TableSource
from fusionkit.errors import InputError, located
from fusionkit.plugin.reader import Reader

MAX_TABLES = 300
MAX_DEPTH = 6
_NOT_TABLES = re.compile(
    r"(licen[cs]e|readme|manifest|annotations|citation).*|~\$.*"
    r"|.*\.(md|rst|pdf|docx?|pptx?|html?|xml|json|ya?ml|toml|log|py|r|rmd|sh|ipynb|gmt|png|jpe?g|svg|db|parcel)",
    re.IGNORECASE,
)
_SLIDES = (".svs", ".ndpi", ".mrxs", ".scn", ".tif", ".tiff")
# What an earlier run or a tool wrote.
_NOT_DATA = ("summary.json", "predictions.csv", "mlflow.db", "pyvenv.cfg")


@dataclass(eq=False)
class Candidate:
    """A table, with the keys that name it in a cohort file. One that is not to be used has the reason as `problem`."""

    path: Path
    offer: Reader.Offer
    keys: dict[str, Any]
    problem: str = ""
    # Whether the problem is a mistake in the file, and not a doubt about its use.
    is_faulty: bool = False

    @property
    def label(self) -> str:
        options = ", ".join(map(str, self.offer.options.values()))
        return self.path.name + f" ({options})" * bool(options)

    def table(self, source: TableSource, **keys: Any) -> Table:
        return source.table(ModalitySpec.model_validate(self.keys | keys), self.label)

    def refuse(self, error: InputError) -> None:
        self.problem = error.args[0].removeprefix(str(self.path)).lstrip(":, ")


@dataclass
class Survey:
    source: TableSource
    candidates: list[Candidate] = field(default_factory=list)
    slides: int = 0
    _seen: set[Path] = field(default_factory=set)

    def look_at(self, paths: Sequence[Path]) -> None:
        for path in paths:
            with located(str(path)):
                if not self.source.archives.locate(path).exists():
                    raise InputError("no such file or folder")
                for candidate in self._walk(path, 0, 0):
                    self.candidates.append(candidate)
                    if len(self.candidates) > MAX_TABLES:
                        raise InputError(f"holds more than {MAX_TABLES} tables; name the folder of one study")
        for candidate in self.usable():
            try:
                candidate.table(self.source)
            except InputError as error:
                candidate.refuse(error)

    def usable(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if not candidate.problem]

    def _walk(self, path: Path, depth: int, archives: int) -> Iterator[Candidate]:
        try:
            archives += is_archive(self.source.archives.locate(path.parent) / path.name)
            if archives > MAX_NESTING or depth > MAX_DEPTH:
                return
            real = self.source.archives.locate(path)
            if real.resolve() in self._seen or (depth and self._is_other(real)):
                return
            self._seen.add(real.resolve())
            offers = self._offers(real)
            children = sorted(child.name for child in real.iterdir()) if real.is_dir() else []
        except (InputError, OSError) as error:
            if not depth:
                raise InputError(str(error)) from None
            yield Candidate(path, Reader.Offer(), {"file": str(path)}, str(error))
            return
        for offer in offers:
            self._seen.update(file.resolve() for file in offer.covers)
            keys = {"file": str(path)} | ({"with": dict(offer.options)} if offer.options else {})
            yield Candidate(path, offer, keys, offer.unfit)
        # Unpacked files go first, and an archive whose folder lies beside it is the same data.
        for name in sorted(children, key=lambda name: is_archive(real / name)):
            if not (is_archive(real / name) and re.sub(r"(\.tar)?\.\w+$", "", name) in children):
                yield from self._walk(path / name, depth + 1, archives)

    def _is_other(self, path: Path) -> bool:
        self.slides += path.suffix.lower() in _SLIDES
        if path.is_dir():
            return path.name.startswith(".") or path.name == "runs" or any((path / name).exists() for name in _NOT_DATA)
        return path.name.startswith(".") or path.suffix.lower() in _SLIDES or bool(_NOT_TABLES.fullmatch(path.name))

    def _offers(self, path: Path) -> list[Reader.Offer]:
        try:
            reader = self.source.reader_for(path)
            return reader.offers(path) if reader else []
        except InputError:
            raise
        except Exception as error:  # Each format's library has errors of its own.
            raise InputError(f"cannot be read: {error}") from error
