"""Finding nuclei in an H&E image, with no trained model.

Each dark blob of the haematoxylin signal proposes an outline, and the best outlines that leave room for each other are
kept. The constants here and in `outlines` were chosen on 11 training tiles of MoNuSeg 2018 (Kumar et al.).
"""

import cv2
import numpy as np

from fusionkit_builtins.slides.outlines import fit_outlines, paint_outlines
from fusionkit_builtins.slides.stains import is_ink, nuclear_signal, tissue_mask

_WORKING_MPP = 0.5
# In pixels at that scale.
_BLOB_SIZES, _SMOOTHING, _SHRINK = (3, 4), 0.75, 0.3
# On the scale from 0 for cytoplasm to 1 for nuclei.
_FAINTEST_SEED, _FAINTEST_BLOB, _DARKEST, _LOWEST_SCORE = 0.35, 0.02, 1.2, 0.5
# Folds and keratin are dark enough to score well, but hold no edges.
_WEAKEST_EDGE = 0.3
# Without this floor, the texture of tissue that has no nuclei would be stretched until it looked like them.
_LOWEST_CONTRAST = 0.1
# In square microns.
_SMALLEST_AREA = 8.0


def segment(rgb: np.ndarray, mpp: float) -> np.ndarray:
    """(height, width): 0 outside nuclei, and 1, 2, ... in each, for an 8-bit image with `mpp` microns a pixel."""
    labels = np.zeros(rgb.shape[:2], np.int32)
    small = rescaled(rgb, mpp / _WORKING_MPP)
    signal = _standard_signal(small)
    if signal is None:
        return labels
    seeds = _seeds(signal)
    seeds = seeds[~is_ink(cv2.blur(small, (3, 3))[tuple(seeds.T)])]
    centres, radii, scores = fit_outlines(_blurred(np.minimum(signal, _DARKEST), _SMOOTHING), seeds)
    scores, edges = scores.T
    # Of two outlines that compete, the larger is more often the whole nucleus.
    order = np.argsort(-(scores + 0.1 * np.log(radii.mean(1))), kind="stable")
    order = order[((scores > _LOWEST_SCORE) & (edges > _WEAKEST_EDGE))[order]]
    if len(order):
        zoom = np.divide(labels.shape, signal.shape)
        centres, radii = (centres[order] + 0.5) * zoom - 0.5, (radii[order] - _SHRINK) * zoom.mean()
        paint_outlines(labels, centres, radii, _SMALLEST_AREA / mpp**2)
    return labels


def rescaled(image: np.ndarray, factor: float) -> np.ndarray:
    size = [max(2, round(side * factor)) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC)


def _standard_signal(rgb: np.ndarray) -> np.ndarray | None:
    """Normalises the stain: the means of the tissue's pale and dark pixels become 0 and 1."""
    signal = nuclear_signal(rgb)
    sample = _blurred(signal, 1.5)[::3, ::3][tissue_mask(rgb[::3, ::3])]
    if not len(sample):
        return None
    floor, top = np.percentile(sample, [30, 99])
    sample, pale, dark = np.maximum(sample, floor), float(floor), float(top)
    for _ in range(20):
        if (is_dark := sample > (pale + dark) / 2).any() and not is_dark.all():
            pale, dark = float(sample[~is_dark].mean()), float(sample[is_dark].mean())
    return (signal - pale) / max(dark - pale, _LOWEST_CONTRAST)


def _seeds(signal: np.ndarray) -> np.ndarray:
    peaks = np.zeros(signal.shape, bool)
    for size in _BLOB_SIZES:
        level = _blurred(signal, size)
        blob = level - _blurred(signal, 1.6 * size)
        highest = cv2.dilate(blob, np.ones((5, 5), np.uint8))
        peaks |= (blob == highest) & (level > _FAINTEST_SEED) & (blob > _FAINTEST_BLOB)
    return np.argwhere(peaks)


def _blurred(signal: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(signal, (0, 0), sigma)
