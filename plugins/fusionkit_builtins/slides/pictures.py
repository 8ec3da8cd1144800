"""What `--masks` writes, to check the choice of tiles and the segmentation by eye."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fusionkit import InputError
from fusionkit_builtins.slides.reading import WholeSlide

_GREEN = (0, 255, 0)
_MOST_LABELS = 2**16 - 1


def save_masks(out: Path, name: str, rgb: np.ndarray, labels: np.ndarray) -> list[Path]:
    if labels.max() > _MOST_LABELS:
        raise InputError(f"has more nuclei than the {_MOST_LABELS:,} that a PNG can number; leave out --masks")
    overlay, square = rgb.copy(), np.ones((3, 3), np.uint8)
    overlay[(cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, square) > 0) & (labels > 0)] = _GREEN
    return [_save(out / f"{name}_labels.png", labels.astype(np.uint16)), _save(out / f"{name}_overlay.png", overlay)]


def save_map(out: Path, name: str, slide: WholeSlide) -> Path:
    picture = slide.map.copy()
    for box in slide.tiles:
        cv2.rectangle(picture, [round(value * slide.map_scale) for value in box], _GREEN)
    return _save(out / f"{name}_tiles.png", picture)


def _save(path: Path, pixels: np.ndarray) -> Path:
    Image.fromarray(pixels).save(path, compress_level=1)
    return path
