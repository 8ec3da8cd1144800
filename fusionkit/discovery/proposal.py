"""What `init` proposes, and the commented cohort file that says so."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fusionkit.errors import listing

_MOST_COMMENTED = 150


@dataclass
class Entry:
    keys: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    enabled: bool = True


@dataclass
class ClinicalEntry:
    keys: dict[str, Any]
    columns: list[str] = field(default_factory=list)
    # The columns that are not enabled: those that follow the diagnosis, and the rest with any reason.
    later: list[str] = field(default_factory=list)
    others: dict[str, str] = field(default_factory=dict)


@dataclass
class Proposal:
    outcome: Entry
    clinical: list[ClinicalEntry] = field(default_factory=list)
    diagnosis: dict[str, Any] | None = None
    group: dict[str, Any] | None = None
    modalities: dict[str, Entry] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)

    @property
    def enabled_clinical(self) -> list[ClinicalEntry]:
        return [entry for entry in self.clinical if entry.columns]

    def summary(self) -> list[str]:
        columns = [column for entry in self.clinical for column in entry.columns]
        rest = sum(len(entry.later) + len(entry.others) for entry in self.clinical)
        lines = [f"outcome: {' '.join(self.outcome.notes)}"]
        lines += [f"clinical: {listing(columns, 20) or 'none'}. {rest} other columns are commented out."]
        for name, entry in self.modalities.items():
            lines.append(f"{name}{' (commented out)' * (not entry.enabled)}: {' '.join(entry.notes)}")
        return [_printable(line) for line in [*lines, *(f"not used: {line}" for line in self.unused)]]

    def text(self, folder: Path) -> str:
        """Files under `folder`, where the text is to be saved, are named relative to it."""
        return "\n".join(_Writer(folder).lines(self)) + "\n"


@dataclass
class _Writer:
    folder: Path

    def lines(self, proposal: Proposal) -> Iterator[str]:
        yield "# Written by `fusionkit init`. Check what it assumed; an input must be known when follow-up starts."
        yield from ["", *_comments(proposal.outcome.notes), "outcome:", *_indented(self.block(proposal.outcome.keys))]
        yield from self.clinical(proposal)
        if proposal.diagnosis:
            yield from ["", "# Guides DGM2FS; not an input.", f"diagnosis: {self.flow(proposal.diagnosis)}"]
        if proposal.group:
            yield from ["", "# Keeps each patient's samples in one fold.", f"group: {self.flow(proposal.group)}"]
        if proposal.modalities:
            yield from ["", "modalities:" if any(e.enabled for e in proposal.modalities.values()) else "# modalities:"]
        for name, entry in proposal.modalities.items():
            line = f"{'# ' * (not entry.enabled)}{name}: {self.flow(entry.keys)}"
            yield from _indented([*_comments(entry.notes), line])
        if proposal.unused:
            yield from ["", "# Not used:", *_comments(f"  {line}" for line in proposal.unused)]

    def clinical(self, proposal: Proposal) -> Iterator[str]:
        for index, entry in enumerate(proposal.enabled_clinical):
            if index == 0:
                yield from ["", "# The baseline model's columns.", "clinical:", *_indented(self.columns(entry))]
            else:
                first, *rest = self.columns(entry)
                yield from [*["  also:"] * (index == 1), f"    - {first}", *_indented(rest, 6)]
        for entry in (entry for entry in proposal.clinical if not entry.columns):
            place = "under `clinical`, in a list `also`" if proposal.enabled_clinical else "under `clinical`"
            yield from ["", f"# No column of this table is enabled. To use some, put it {place}."]
            yield from _comments(_indented(self.columns(entry)))

    def columns(self, entry: ClinicalEntry) -> list[str]:
        lines = [f"- {self.flow(column)}" for column in entry.columns]
        sections = {
            "Enable one of these only if it is known at diagnosis:": entry.others,
            "These follow the diagnosis, and may give the outcome away:": dict.fromkeys(entry.later, ""),
        }
        for heading, columns in sections.items():
            listed = [f"- {self.flow(name)}" + f"  # {why}" * bool(why) for name, why in columns.items()]
            more = [f"and {len(listed) - _MOST_COMMENTED:,} more"] * (len(listed) > _MOST_COMMENTED)
            lines += _comments([heading, *listed[:_MOST_COMMENTED], *more] if listed else [])
        return [*self.block(entry.keys), "columns:", *_indented(lines)]

    def block(self, keys: Mapping[str, Any]) -> list[str]:
        return [
            f"{self.flow(key)}: {self.flow(self.near(value) if key == 'file' else value)}"
            for key, value in keys.items()
        ]

    def flow(self, value: Any) -> str:
        if isinstance(value, Mapping):
            return f"{{{', '.join(self.block(value))}}}"
        if isinstance(value, list):
            return f"[{', '.join(map(self.flow, value))}]"
        is_plain = isinstance(value, str) and re.fullmatch(
            r"(?i)(?!(true|false|null|yes|no|on|off)$)[a-z/][\w./-]*", value
        )
        return value if is_plain else json.dumps(value, ensure_ascii=not str(value).isprintable())

    def near(self, file: str) -> str:
        near = Path(file).relative_to(self.folder).as_posix() if Path(file).is_relative_to(self.folder) else file
        return f"./{near}" if near.startswith("~") else near


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _comments(lines: Iterable[str]) -> list[str]:
    return [f"# {_printable(line)}" for line in lines]


def _indented(lines: Iterable[str], spaces: int = 2) -> list[str]:
    return [" " * spaces + line for line in lines]
