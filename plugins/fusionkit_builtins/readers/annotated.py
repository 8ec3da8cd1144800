from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from fusionkit import InputError, Reader
from fusionkit_builtins.readers.hdf5 import open_hdf5


class AnnData(Reader):
    """AnnData (.h5ad) and MuData (.h5mu) files with one observation a patient. Needs the `anndata` extra.

    `part` is `X`, `obs`, `layers/NAME` or `obsm/NAME`; in a MuData file, `modality` says whose. The IDs are the
    observations' names, or the column of `obs` that `id` names.
    """

    name = "anndata"

    class Options(Reader.Options):
        part: str = Field("X", pattern=r"^(X|obs|(layers|obsm)/[^/]+)$", description="Which table to read")
        modality: str | None = Field(None, description="For MuData; `part: obs` without it is the shared table")

    options: Options

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return path.suffix.lower() in (".h5ad", ".h5mu")

    @classmethod
    def offers(cls, path: Path) -> list[Reader.Offer]:
        with open_hdf5(path) as file:
            parts = [{"modality": name} for name in file.get("mod", [])]
        tables = [cls.Offer("clinical", options={**part, "part": "obs"}) for part in [{}, *parts]]
        return tables + ([cls.Offer(name=part["modality"], options=part) for part in parts] or [cls.Offer()])

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        try:
            from anndata.io import read_elem
        except ImportError:
            raise InputError("needs the anndata extra: pip install 'fusionkit-survival[anndata]'") from None
        with open_hdf5(path) as file:
            group, part = self._group(file), self.options.part
            observations = read_elem(group["obs"])
            if part == "obs":
                return observations
            if id_column is not None and id_column not in observations:
                raise InputError(f"has no column '{id_column}' in obs")
            self.check_size(
                4 * np.prod(group[part].attrs.get("shape", getattr(group[part], "shape", 0)), dtype=float), np.inf
            )
            values = read_elem(group[part])
            names = getattr(values, "columns", None) if part.startswith("obsm/") else read_elem(group["var"]).index
        values = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
        if names is None:
            names = [f"{part.removeprefix('obsm/')}_{index}" for index in range(values.shape[1])]
        ids = observations[id_column] if id_column else observations.index
        return pd.DataFrame(values, pd.Index(np.asarray(ids), name=id_column or "observation"), names)

    def _group(self, file: Any) -> Any:
        modality, modalities = self.options.modality, list(file.get("mod", []))
        if modality not in modalities and (modality or (modalities and self.options.part != "obs")):
            raise InputError(f"name one of its modalities ({', '.join(modalities)}), as in `with: {{modality: NAME}}`")
        group = file["mod"][modality] if modality else file
        if self.options.part not in group:
            raise InputError(f"has no {self.options.part}")
        return group
