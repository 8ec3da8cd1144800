"""A run's output folder, and the rules that keep one run from harming another's."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from fusionkit.errors import InputError, listing
from fusionkit.storage import DRAFT, write_whole

if TYPE_CHECKING:
    import pandas as pd

SUMMARY = "summary.json"
_OUTPUTS = ("predictions*.csv", "selected.csv", "trials.csv", "curves.csv", "report.html", "figures", "models")
_FORMULA_STARTS = tuple("=+-@\t\r")
_NEGATIVE = re.compile(r"-\d+(\.\d+)?(e-\d+)?")


class RunFolder:
    """`summary.json` arrives last, so a folder that has one is complete. `work` holds what a resume needs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / ".work"
        self._inventory = path / ".files.json"

    def summary(self) -> dict[str, Any] | None:
        """Empty if the file is not a run's."""
        try:
            summary = json.loads((self.path / SUMMARY).read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            return {}
        return summary if isinstance(summary, dict) and "key" in summary else {}

    def files(self) -> list[Path]:
        """What the run wrote beside its summary, relative to the folder. Other files here are the user's."""
        names = json.loads(self._inventory.read_bytes()) if self._inventory.exists() else []
        return [Path(name) for name in names if (self.path / name).resolve().is_relative_to(self.path.resolve())]

    def is_whole(self) -> bool:
        return all((self.path / name).exists() for name in self.files())

    @contextmanager
    def claimed(self, key: str, overwrite: bool) -> Iterator[None]:
        """Holds the folder for the run with this key, unless it has other results that must stay."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"{self.path}: another run is writing there") from None
        except OSError as error:
            raise InputError(f"{self.path}: cannot be the output folder: {error.strerror}") from None
        with lock:
            if not overwrite:
                self._refuse_others(key)
            self.work.mkdir(mode=0o700, exist_ok=True)
            for draft in [*self.path.glob(f"{DRAFT}*"), *self.work.glob(f"*/{DRAFT}*")]:
                draft.unlink(missing_ok=True)
            yield

    @contextmanager
    def replacing(self) -> Iterator["RunFolder"]:
        """A folder to write new results in, summary included. Only once all are written do the old ones go."""
        draft = RunFolder(self.work / "outputs" / self.path.resolve().name)
        shutil.rmtree(draft.path.parent, ignore_errors=True)
        draft.path.mkdir(parents=True)
        try:
            yield draft
            self._take(draft)
        finally:
            shutil.rmtree(draft.path.parent, ignore_errors=True)

    def write_table(self, name: str, table: "pd.DataFrame") -> None:
        write_table(self.path / name, table)

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_whole(self.path / SUMMARY, json.dumps(_finite(summary), indent=1, allow_nan=False))

    def drop_work(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)

    def _take(self, draft: "RunFolder") -> None:
        found = [path.relative_to(draft.path) for path in sorted(draft.path.rglob("*")) if path.is_file()]
        old, new = self.files(), [name for name in found if name != Path(SUMMARY)]
        # Listed before they move, so that no interruption leaves a file which a later run would not clear.
        write_whole(self._inventory, json.dumps([str(name) for name in old + new]))
        for name in [Path(SUMMARY), *old]:
            (self.path / name).unlink(missing_ok=True)
            for parent in name.parents[:-1]:
                with suppress(OSError):
                    (self.path / parent).rmdir()
        for name in new:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (draft.path / name).replace(self.path / name)
        write_whole(self._inventory, json.dumps([str(name) for name in new]))
        (draft.path / SUMMARY).replace(self.path / SUMMARY)

    def _refuse_others(self, key: str) -> None:
        summary, advice = self.summary(), "Choose another --out, or add --overwrite"
        if summary and summary["key"] != key and summary.get("status") != "failed":
            raise InputError(f"{self.path}: holds a finished run with other data, recipes, seed or code. {advice}")
        ours = {name.parts[0] for name in self.files()}
        found = [path.name for pattern in _OUTPUTS for path in self.path.glob(pattern) if path.name not in ours]
        if summary == {} or (summary is None and found):
            raise InputError(f"{self.path}: already has {listing(found or [SUMMARY])}. {advice}")


def write_table(path: Path, table: "pd.DataFrame") -> None:
    """As CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = table.rename(columns=_as_cell)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_as_cell)
    write_whole(path, safe.to_csv(index=False, lineterminator="\n"))


def read_table(path: Path) -> "pd.DataFrame":
    """The reverse of `write_table`."""
    import pandas as pd

    text = dict.fromkeys(("model", "patient_id", "node", "modality", "feature"), str)
    table = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""], float_precision="round_trip")
    for name in table.columns.intersection(list(text)):
        table[name] = table[name].map(from_cell, na_action="ignore")
    return table


def from_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text


def _as_cell(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.startswith(_FORMULA_STARTS) and not _NEGATIVE.fullmatch(value)
    return f"'{value}" if is_formula else value


def _finite(value: Any) -> Any:
    """Operators' notes may hold arrays and NaN, which JSON lacks."""
    plain = json.dumps(value, default=lambda item: item.tolist())
    return json.loads(plain, parse_constant=lambda _: None)
