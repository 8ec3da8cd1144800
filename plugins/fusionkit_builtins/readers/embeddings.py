import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from fusionkit import InputError, Reader
from fusionkit_builtins.readers.hdf5 import open_hdf5
from fusionkit_builtins.readers.parquet import read_parquet

_HDF5 = (".h5", ".hdf5")
_FEATURES = ("features", "feats", "embeddings")
_IDS = ("patient_id", "case_id", "slide_id")
_ADDRESS = re.compile(r"((tile|patch|coords?)_?)?([xy]|id|index)?|coords_\d|(slide|patient|case)(_id)?|level")

Bag = tuple[str, pd.DataFrame]


class Embeddings(Reader):
    """Bags of tile embeddings, or one embedding a slide.

    Reads a folder with one HDF5 or Parquet file a slide, named after the slide, as CLAM and Trident write (the dataset
    `features`, tiles by width). Also reads one HDF5 file that holds a dataset or a group for each slide, or `features`
    beside a `patient_id` or `slide_id` for each tile. A patient's slides form one bag. The width is read from the data.
    """

    name = "embeddings"
    several = "bag"

    class Options(Reader.Options):
        dataset: str | None = Field(None, description=f"The embeddings' name; by default one of {', '.join(_FEATURES)}")
        max_tiles: int | None = Field(None, ge=1, description="Use at most this many a slide, always the same ones")

    options: Options

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return path.suffix.lower() in _HDF5 if path.is_file() else bool(_slide_files(path))

    @classmethod
    def offers(cls, path: Path) -> list[Reader.Offer]:
        files = _slide_files(path) if path.is_dir() else []
        # A few files in a folder are different modalities, and so are Parquet files that each name their patients.
        if path.is_dir() and (len(files) < 5 or not _is_one_slide(files[0])):
            return []
        return [cls.Offer("pathology", "tiles" if files else "", covers=tuple(files))]

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        bags: list[Bag] = []
        total = 0
        for file in _slide_files(path) if path.is_dir() else [path]:
            for slide, tiles in self._bags(file, id_column):
                if bags and not tiles.columns.equals(bags[0][1].columns):
                    other, first = bags[0]
                    raise InputError(f"{slide} has {tiles.shape[1]} features, unlike the {first.shape[1]} of {other}")
                bags.append((slide, tiles))
                total += 4 * tiles.size
                try:
                    self.check_size(total, np.inf)
                except InputError as error:
                    raise InputError(f"{error}; use fewer tiles, as in `with: {{max_tiles: 1000}}`") from None
        if not bags:
            raise InputError("holds no embeddings")
        ids = np.repeat(np.array([slide for slide, _ in bags], object), [len(tiles) for _, tiles in bags])
        values = np.concatenate([tiles.to_numpy(np.float32) for _, tiles in bags])
        return pd.DataFrame(values, pd.Index(ids, name=id_column or "slide"), bags[0][1].columns, copy=False)

    def _bags(self, path: Path, id_column: str | None) -> Iterator[Bag]:
        if path.suffix.lower() not in _HDF5:
            tiles = read_parquet(path).select_dtypes("number")
            tiles = tiles.loc[:, [not _ADDRESS.fullmatch(str(name)) for name in tiles.columns]]
            yield path.stem, tiles.iloc[self._chosen(path.stem, len(tiles))]
            return
        with open_hdf5(path) as file:
            features = self._features(file)
            ids = next((file[name] for name in ([id_column] if id_column else _IDS) if name in file), None)
            if features is None:
                yield from (self._bag(slide, self._features(member), path) for slide, member in file.items())
            elif ids is None:
                yield self._bag(path.stem, features, path)
            else:
                yield from self._by_id(features, ids, path)

    def _by_id(self, features: Any, ids: Any, path: Path) -> Iterator[Bag]:
        names = np.ravel(ids.asstr()[()] if ids.dtype.kind in "OS" else ids[()]).astype(str)
        if ids.ndim == 0:
            yield self._bag(names[0], features, path)
            return
        if len(names) != len(features):
            raise InputError(f"{path.name} has {len(names)} IDs for {len(features)} rows of embeddings")
        self.check_size(features.nbytes, np.inf)
        values = features[()]
        for slide, rows in pd.Series(names).groupby(names).indices.items():
            yield self._bag(str(slide), values[rows], path)

    def _features(self, member: Any) -> Any:
        if hasattr(member, "shape"):
            return member
        names = [self.options.dataset] if self.options.dataset else _FEATURES
        return next((member[name] for name in names if hasattr(member.get(name), "shape")), None)

    def _bag(self, slide: str, features: Any, path: Path) -> Bag:
        if slide == "coords" or features is None or features.dtype.kind not in "fiu" or not 1 <= features.ndim <= 3:
            raise InputError(
                f"{path.name} has no embeddings under '{slide}'; name them, as in `with: {{dataset: NAME}}`"
            )
        if features.ndim == 3 and features.shape[0] != 1:
            raise InputError(f"{path.name}: {slide} has the shape {features.shape}, not tiles by features")
        self.check_size(features.nbytes, np.inf)
        values = np.asarray(features).reshape(-1, features.shape[-1])
        names = [f"embedding_{index}" for index in range(values.shape[1])]
        return slide, pd.DataFrame(values[self._chosen(slide, len(values))], columns=names)

    def _chosen(self, slide: str, count: int) -> np.ndarray | slice:
        if count <= (self.options.max_tiles or count):
            return slice(None)
        return np.random.default_rng(zlib.crc32(slide.encode())).choice(count, self.options.max_tiles, replace=False)


def _slide_files(folder: Path) -> list[Path]:
    files = [file for file in sorted(folder.glob("[!.]*")) if file.is_file()]
    hdf5 = [file for file in files if file.suffix.lower() in _HDF5]
    return hdf5 or [file for file in files if file.suffix.lower() == ".parquet"]


def _is_one_slide(path: Path) -> bool:
    if path.suffix.lower() in _HDF5:
        return True
    table = read_parquet(path).reset_index()
    return all(table[name].nunique() == 1 for name in table.select_dtypes(exclude="number"))
