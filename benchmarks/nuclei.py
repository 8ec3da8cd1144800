"""Segmenting and measuring the nuclei of one tile, beside a plain scikit-image watershed."""

from functools import partial

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage
from skimage import color, feature, filters, segmentation
from skimage import measure as regions
from threadpoolctl import threadpool_limits

from benchmarks.timing import DATA, Row, timed
from fusionkit_builtins.slides.nuclei import measure_nuclei
from fusionkit_builtins.slides.segmentation import segment

TILES = DATA / "slides" / "monuseg"


def aggregated_jaccard(truth: np.ndarray, found: np.ndarray) -> float:
    """AJI (Kumar et al. 2017): each true nucleus takes its best match, and unmatched findings add to the union."""
    overlap = np.zeros((int(truth.max()) + 1, int(found.max()) + 2), int)
    np.add.at(overlap, (truth, found), 1)
    true_areas, found_areas, overlap = overlap.sum(1)[1:], overlap.sum(0)[1:], overlap[1:, 1:]
    unions = true_areas[:, None] + found_areas - overlap
    best = np.arange(len(overlap)), (overlap / unions.clip(1)).argmax(1)
    met = overlap[best] > 0
    unmatched = np.delete(found_areas, best[1][met]).sum()
    return overlap[best].sum() / (np.where(met, unions[best], true_areas).sum() + unmatched)


def ours(rgb: np.ndarray, mpp: float) -> np.ndarray:
    labels = segment(rgb, mpp)
    measure_nuclei(labels, mpp)
    return labels


def watershed(rgb: np.ndarray, mpp: float) -> np.ndarray:
    haematoxylin = filters.gaussian(color.rgb2hed(rgb)[..., 0], 2)
    mask = haematoxylin > filters.threshold_otsu(haematoxylin)
    distance = ndimage.distance_transform_edt(mask)
    peaks = feature.peak_local_max(filters.gaussian(distance, 2), min_distance=8, exclude_border=False)
    markers = np.zeros(mask.shape, int)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    labels = segmentation.watershed(-distance, markers, mask=mask)
    regions.regionprops_table(labels, properties=["centroid", "area", "axis_major_length", "axis_minor_length"])
    return labels


def read_tiles(split: str) -> list[tuple[np.ndarray, float, np.ndarray]]:
    """Each tile's pixels, microns a pixel and true labels."""
    index = pd.read_csv(TILES / "index.tsv", sep="\t").query("split == @split")
    return [
        (_pixels(f"{tile.name}.png"), tile.microns_per_pixel, _pixels(f"{tile.name}_labels.png"))
        for tile in index.itertuples()
    ]


def measure() -> list[Row]:
    cv2.setNumThreads(1)
    results: dict[object, list[tuple[float, float]]] = {ours: [], watershed: []}
    with threadpool_limits(1):
        for rgb, mpp, truth in read_tiles("test"):
            for method in (ours, watershed):
                seconds, labels = timed(partial(method, rgb, mpp), repeats=2)
                results[method].append((seconds, aggregated_jaccard(truth, labels)))
    (seconds, aji), (peer_seconds, peer_aji) = (np.mean(rows, axis=0) for rows in results.values())
    remark = f"AJI {aji:.3f} against {peer_aji:.3f} on MoNuSeg's 14 test tiles; one core"
    return [
        Row("Nuclei, one 1000 x 1000 tile", float(seconds), "scikit-image watershed", float(peer_seconds), 2, remark)
    ]


def _pixels(name: str) -> np.ndarray:
    with Image.open(TILES / name) as image:
        return np.asarray(image)
