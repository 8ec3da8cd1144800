"""A run's output folder, and the rules that keep one run from harming another's."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from fusionkit.errors import InputError, listing
from fusionkit.storage import write_whole

SUMMARY = "summary.json"
_OUTPUTS = ("predictions*.csv", "selected.csv", "trials.csv", "curves.csv", "report.html", "figures", "models")


class RunFolder:
    """`summary.json` is written last, so a folder that has one is complete. `work` holds what a resume needs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / ".work"

    def summary(self) -> dict[str, Any] | None:
        path = self.path / SUMMARY
        try:
            summary = json.loads(path.read_text()) if path.exists() else None
        except ValueError:
            return {}
        return summary if summary is None or isinstance(summary, dict) else {}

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
            (self.work / "steps").mkdir(mode=0o700, exist_ok=True)
            yield

    def clear_outputs(self) -> None:
        """Called only once the new results are in hand. Of `models`, only saved models go."""
        (self.path / SUMMARY).unlink(missing_ok=True)
        for model in self.path.glob("models/*/model.json"):
            shutil.rmtree(model.parent)
        for path in self._outputs():
            if path.is_file():
                path.unlink()

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        write_table(self.path / name, table)

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_whole(self.path / SUMMARY, json.dumps(_finite(summary), indent=1, allow_nan=False))

    def drop_work(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)

    def _outputs(self) -> list[Path]:
        return [path for pattern in _OUTPUTS for path in self.path.glob(pattern)]

    def _refuse_others(self, key: str) -> None:
        summary, advice = self.summary(), "Choose another --out, or add --overwrite"
        if summary is not None and summary.get("key") != key and summary.get("status") != "failed":
            raise InputError(f"{self.path}: holds a finished run with other data, recipes, seed or code. {advice}")
        if summary is None and not self.work.exists() and (found := self._outputs()):
            raise InputError(f"{self.path}: already has {listing(path.name for path in found)}. {advice}")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """As CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_as_text)
    write_whole(path, safe.to_csv(index=False, lineterminator="\n"))


def read_table(path: Path) -> pd.DataFrame:
    """The reverse of `write_table`."""
    text = dict.fromkeys(("model", "patient_id", "node", "modality", "feature"), str)
    table = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""], float_precision="round_trip")
    for name in table.columns.intersection(list(text)):
        table[name] = table[name].str.replace(r"^'(?=[=+\-@\t\r])", "", regex=True)
    return table


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def _finite(value: Any) -> Any:
    """Operators' notes may hold arrays and NaN, which JSON lacks."""
    plain = json.dumps(value, default=lambda item: item.tolist())
    return json.loads(plain, parse_constant=lambda _: None)
