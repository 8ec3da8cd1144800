"""`fusionkit slides`."""

from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from fusionkit.errors import InputError
from fusionkit.plugin.registry import Registry


def slides(
    *paths: str | PathLike[str],
    out: str | PathLike[str],
    mpp: float | None = None,
    features: str | Iterable[str] = "nuclei",
    model: str | PathLike[str] | None = None,
    tiles: int = 10,
    tile_microns: float = 250,
    normalize: bool = True,
    masks: bool = False,
    patients: str | PathLike[str] | None = None,
    patient_pattern: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    quiet: bool = False,
    registry: Registry | None = None,
) -> Any:
    """Measures H&E slides, images or folders of them, and writes feature tables to `out`.

    The result has `tables` (paths by name), `cohort` (lines for a cohort file), `slides` (a row a slide) and `failed`
    (the names of slides that could not be measured). If no slide can be measured, that is an `InputError`.
    """
    if not paths:
        raise InputError("name at least one slide or folder")
    options = {
        "mpp": mpp,
        "features": features.replace(",", " ").split() if isinstance(features, str) else list(features),
        "model": None if model is None else fspath(model),
        "tiles": tiles,
        "tile_microns": tile_microns,
        "normalize": normalize,
        "masks": masks,
        "patients": patients,
        "patient_pattern": patient_pattern,
        "workers": workers,
        "device": device,
        "quiet": quiet,
    }
    process = (registry or Registry.installed()).service("process_slides")
    processed = process(paths=[Path(path).expanduser() for path in paths], out=Path(out).expanduser(), options=options)
    if not quiet:
        print(processed, flush=True)
    return processed
