"""`fusionkit predict`."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from fusionkit.cohort.loading import Data
from fusionkit.errors import InputError
from fusionkit.plugin.registry import Registry
from fusionkit.prediction.applying import Prediction, apply_model, read_cohort
from fusionkit.prediction.saved_model import SavedModel
from fusionkit.results.folder import write_table

_HEADER = "patient_id,"


def predict(
    model: str | PathLike[str],
    data: Data | None = None,
    *,
    out: str | PathLike[str] | None = None,
    times: Sequence[float] | None = None,
    force: bool = False,
    plugins: Iterable[str | PathLike[str]] = (),
    registry: Registry | None = None,
) -> Prediction:
    """Applies a run's `models/<model>` to a cohort, and scores it where the cohort has outcomes.

    `times` are in the training cohort's unit. `force` accepts data that lack needed features or are on another scale.
    """
    registry = (registry or Registry.installed()).with_files(map(Path, plugins))
    path = None if out is None else _writable(Path(out).expanduser())
    saved = SavedModel.load(Path(model).expanduser(), registry)
    cohort = read_cohort(saved, registry.service("example_cohort")() if data is None else data, registry)
    prediction = apply_model(saved, cohort, times, force)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_table(path, prediction.table)
    return prediction


def _writable(path: Path) -> Path:
    """Only earlier predictions are replaced, so that a slip cannot destroy a table of the cohort."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is not a file; give --out a name such as risks.csv")
    if path.exists() and path.stat().st_size:
        with path.open(errors="replace") as stream:
            header = stream.readline(1 << 16)
        if not header.startswith(_HEADER) or not ("risk,risk_group" in header or "_predicted" in header):
            raise InputError(f"{path}: exists, and does not hold predictions; choose another --out")
    return path
