"""`fusionkit init`."""

import shlex
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from fusionkit.cohort.joining import Loader
from fusionkit.cohort.spec import COHORT_FILE, CohortSpec, user_path
from fusionkit.cohort.tables import TableSource
from fusionkit.discovery.choosing import propose
from fusionkit.discovery.survey import Survey
from fusionkit.documents import read_document
from fusionkit.errors import InputError
from fusionkit.plugin.registry import Registry
from fusionkit.storage import write_whole


@dataclass(frozen=True)
class Initialised:
    """The cohort file that was written. It can be passed as `data` to `run` and `check`."""

    path: Path
    text: str

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return self.text


def init(
    *paths: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    time: str | None = None,
    event: str | None = None,
    registry: Registry | None = None,
) -> Initialised:
    """Writes a commented cohort file for the tables in some folders, files or archives, and says what it assumed.

    It goes to `out`, or else into the first path's folder. `time` and `event` name the outcome's columns; without them
    it is found. Where the data leave something open, such as which status is the event, the file is written and an
    `InputError` says what to add to it.
    """
    if not paths:
        raise InputError("name a folder, a file or an archive")
    if bool(time) != bool(event):
        raise InputError("give both --time and --event, or neither")
    places = [_absolute(path) for path in paths]
    target = _absolute(out) if out else places[0] if places[0].is_dir() else places[0].parent
    target = target / COHORT_FILE if target.is_dir() or not out else target
    if target.exists() and not overwrite:
        raise InputError(f"{target}: exists already. Name another file with --out, or replace it with --overwrite")
    source = TableSource(target.parent, registry or Registry.installed())
    with closing(source.archives):
        survey = Survey(source)
        survey.look_at(places)
        proposal = propose(survey, (time, event) if time and event else None)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            write_whole(target, proposal.text(target.parent))
        except OSError as error:
            raise InputError(f"{target}: {error.strerror}. Name a file that can be written with --out") from None
        if not proposal.enabled_clinical and not any(entry.enabled for entry in proposal.modalities.values()):
            raise InputError(f"{target} is written, but enables no input. It lists what was found", *proposal.summary())
        try:
            document = read_document(target)
            cohort = Loader(document.validate(CohortSpec, document.data), source, True, {}).load("")
        except InputError as error:
            raise InputError(f"{target} is written, but needs an edit:", *error.args) from None
    lines = [f"Wrote {target}: {len(cohort):,} patients, {cohort.outcomes.event.sum():,} events"]
    lines += [f"  {line}" for line in proposal.summary()]
    lines += [f"  left out {len(ids):,}: {reason}" for reason, ids in cohort.excluded.items()]
    lines += [f"Read it over, then: fusionkit run auto --data {shlex.quote(str(target))}"]
    return Initialised(target, "\n".join(lines))


def _absolute(path: str | PathLike[str]) -> Path:
    """Links stay as they are, so that a folder of links is described by its own names."""
    path = user_path(path)
    return path.resolve() if ".." in path.parts else path.absolute()
