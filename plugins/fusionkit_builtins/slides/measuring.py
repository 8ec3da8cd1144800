"""All the work on one slide. What it leaves in the slide's folder lets a later run pass it over."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fusionkit import InputError, write_whole
from fusionkit_builtins.slides.nuclei import measure_nuclei
from fusionkit_builtins.slides.pictures import save_map, save_masks
from fusionkit_builtins.slides.reading import Box, PlainImage, WholeSlide, open_slide
from fusionkit_builtins.slides.segmentation import segment
from fusionkit_builtins.slides.settings import Settings
from fusionkit_builtins.slides.sources import Source
from fusionkit_builtins.slides.stains import Stains

PER_SLIDE = "per_slide"
_RECORD = "done.json"
_TILES_FOR_STAINS = 10


@dataclass(frozen=True)
class Job:
    """`key` changes with the settings, the model or the code."""

    source: Source
    out: Path
    settings: Settings
    key: str
    threads: int = 1

    @property
    def folder(self) -> Path:
        return self.out / PER_SLIDE / self.source.name

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(self.folder / f"{name}.parquet")

    def earlier_facts(self) -> dict[str, Any] | None:
        """What `run` gave, if it finished on this same file with these settings and its files are still there."""
        try:
            record = json.loads((self.folder / _RECORD).read_bytes())
            unchanged = record["identity"] == self._identity()
        except (OSError, ValueError):
            return None
        return record["facts"] if unchanged and all((self.out / file).is_file() for file in record["files"]) else None

    def run(self) -> dict[str, Any]:
        """Facts about the slide, or the `problem` that stopped its measurement."""
        cv2.setNumThreads(self.threads)
        try:
            identity = self._identity()
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / _RECORD).unlink(missing_ok=True)
            with threadpool_limits(self.threads), open_slide(self.source.path, self.settings) as slide:
                facts, files = self._measure(slide)
            names = [file.relative_to(self.out).as_posix() for file in files]
            write_whole(self.folder / _RECORD, json.dumps({"identity": identity, "facts": facts, "files": names}))
        except InputError as error:
            return {"problem": str(error)}
        except Exception as error:
            return {"problem": f"{type(error).__name__}: {error}"}
        return facts

    def _identity(self) -> list[object]:
        status = self.source.path.stat()
        return [self.key, status.st_size, status.st_mtime_ns]

    def _measure(self, slide: PlainImage | WholeSlide) -> tuple[dict[str, Any], list[Path]]:
        settings, name = self.settings, self.source.name
        if not slide.tiles:
            raise InputError("shows no tissue stained with H&E")
        stains, files, parts = Stains.standard(), [], defaultdict[str, list[pd.DataFrame]](list)
        if settings.normalize and (settings.model or "cellprofiler" in settings.features):
            pixels = [slide.read(box)[::5, ::5].reshape(-1, 3) for box in slide.tiles[:_TILES_FOR_STAINS]]
            stains = Stains.estimate(np.vstack(pixels))
        for box in slide.tiles:
            rgb = slide.read(box)
            labels = segment(rgb, slide.mpp)
            if settings.masks:
                place = f"_x{box.left}_y{box.top}" if isinstance(slide, WholeSlide) else ""
                files += save_masks(self.out, name + place, rgb, labels)
            for kind, table in self._tile_tables(rgb, labels, box, slide.mpp, stains).items():
                parts[kind] += [table] if len(table) else []
        if settings.masks and isinstance(slide, WholeSlide):
            files.append(save_map(self.out, name, slide))
        for kind, tables in parts.items():
            if not tables:
                raise InputError(f"has no {'patch of tissue' if kind == 'embeddings' else 'nuclei'} to measure")
            files.append(self.folder / f"{kind}.parquet")
            pd.concat(tables, ignore_index=True).to_parquet(files[-1])
        nuclei = sum(map(len, parts["nuclei"]))
        return {"mpp": slide.mpp, "tiles": len(slide.tiles), "nuclei": nuclei}, files

    def _tile_tables(
        self, rgb: np.ndarray, labels: np.ndarray, box: Box, mpp: float, stains: Stains
    ) -> dict[str, pd.DataFrame]:
        settings, nuclei = self.settings, measure_nuclei(labels, mpp).reset_index()
        nuclei[["x", "y"]] += np.multiply(box[:2], mpp)
        tables = {"nuclei": nuclei.assign(tile_left=box.left, tile_top=box.top)}
        if "cellprofiler" in settings.features and len(nuclei):
            from fusionkit_builtins.slides.cellprofiler import measure_objects

            tables["cellprofiler"] = measure_objects(rgb, labels, mpp, stains)
        if settings.model:
            from fusionkit_builtins.slides.embeddings import load_embedder

            shown = stains.normalized(rgb) if settings.normalize else rgb
            tables["embeddings"] = load_embedder(settings.model, settings.device).embed(rgb, shown, mpp)
        return tables
