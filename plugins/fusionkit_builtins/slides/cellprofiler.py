"""CellProfiler's measurements of nuclei and cells, as HFBSurv uses them, computed by cp_measure."""

import re

import cv2
import numpy as np
import pandas as pd
from cp_measure.bulk import get_core_measurements
from skimage.segmentation import expand_labels

from fusionkit_builtins.slides.nuclei import on_edge
from fusionkit_builtins.slides.segmentation import rescaled
from fusionkit_builtins.slides.stains import Stains

# Texture is measured in pixels, so every tile is brought to one scale.
_MPP = 0.25
# H&E shows no cell borders. A cell is its nucleus and what lies within this many microns.
_CYTOPLASM = 3.0
_FAMILIES = {
    "sizeshape": "AreaShape_",
    "zernike": "AreaShape_",
    "feret": "AreaShape_",
    "intensity": "",
    "radial_distribution": "",
    "texture": "Texture_",
}
# These tell where an object lies, or repeat another measurement.
_DROPPED = re.compile("Location_|Center_|BoundingBox|Orientation|EulerNumber|FilledArea|BinNumber")
_LENGTH = re.compile("Diameter|Perimeter|Length|Radius|MassDisplacement")
_DIRECTION = re.compile(r"_\d+_\d\d_\d+$")


def measure_objects(rgb: np.ndarray, labels: np.ndarray, mpp: float, stains: Stains) -> pd.DataFrame:
    """A row for each whole nucleus: its haematoxylin as `Nuclei_*`, and its cell's eosin as `Cells_*`."""
    absorbed = 1 - np.exp(-stains.amounts(rescaled(rgb, mpp / _MPP)))
    # Texture skips pixels of level zero.
    haematoxylin, eosin = np.moveaxis(absorbed.clip(2 / 255, 1), -1, 0).copy()
    nuclei = cv2.resize(labels.astype(np.float32), eosin.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    nuclei = nuclei.astype(np.int32)
    cells, cut = expand_labels(nuclei, _CYTOPLASM / _MPP), on_edge(labels)
    nuclei[np.isin(nuclei, cut)], cells[np.isin(cells, cut)] = 0, 0
    parts = _measure(nuclei, haematoxylin).add_prefix("Nuclei_"), _measure(cells, eosin).add_prefix("Cells_")
    return pd.concat(parts, axis=1).astype(np.float32)


def _measure(labels: np.ndarray, stain: np.ndarray) -> pd.DataFrame:
    functions, found = get_core_measurements(), dict[str, list[np.ndarray]]()
    for family, prefix in _FAMILIES.items():
        for name, values in functions[family](labels, stain).items():
            if not _DROPPED.search(name):
                power = 2 if name.endswith("Area") else int(bool(_LENGTH.search(name)))
                # A section has no up or down, so texture is averaged over its four directions.
                key = prefix + (_DIRECTION.sub("", name) if family == "texture" else name)
                found.setdefault(key, []).append(values * _MPP**power)
    return pd.DataFrame({name: np.mean(values, axis=0) for name, values in found.items()})
