"""Whole slides and plain images, as a few tiles each."""

import heapq
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from openslide import OpenSlide
from PIL import Image

from fusionkit import InputError
from fusionkit_builtins.slides.settings import COARSEST, FINEST, Settings
from fusionkit_builtins.slides.sources import IMAGES
from fusionkit_builtins.slides.stains import nuclear_signal, tissue_mask

# The share of a tile or patch that tissue must cover.
LEAST_TISSUE = 0.25
# In pixels: the side of one read while looking for tissue, of a tile then, and of the map of a slide.
_READ_SIDE, _SKETCH_SIDE, _MAP_SIDE = 2048, 32, 2048
_LARGEST_IMAGE_MM2 = 4


class Box(NamedTuple):
    """In pixels of the full resolution."""

    left: int
    top: int
    width: int
    height: int


class PlainImage:
    """An image that is one tile."""

    def __init__(self, path: Path, settings: Settings) -> None:
        with Image.open(path) as image:
            self.mpp = _scale(None, settings)
            if image.mode not in ("RGB", "RGBA", "P"):
                raise InputError(f"is not an 8-bit colour image (its mode is {image.mode})")
            if (area := image.width * image.height * (self.mpp / 1000) ** 2) > _LARGEST_IMAGE_MM2:
                raise InputError(
                    f"covers {area:.1f} square mm, and the limit for a plain image is {_LARGEST_IMAGE_MM2}; "
                    "save it as a tiled TIFF"
                )
            self._rgb = _on_white(image.convert("RGBA"))
        has_tissue = tissue_mask(self._rgb[::4, ::4]).mean() > 0.01
        self.tiles = [Box(0, 0, *self._rgb.shape[1::-1])] if has_tissue else []

    def read(self, box: Box) -> np.ndarray:
        return self._rgb


class WholeSlide:
    """`tiles` are the densest in haematoxylin, densest first. `map` shows the slide, at `map_scale` times its size."""

    def __init__(self, slide: OpenSlide, settings: Settings) -> None:
        self._slide = slide
        self.mpp = _scale(slide.properties.get("openslide.mpp-x"), settings)
        self._side = round(settings.tile_microns / self.mpp)
        self.map_scale = min(_MAP_SIDE / max(slide.dimensions), _SKETCH_SIDE / self._side)
        self.map = np.full([*(math.ceil(side * self.map_scale) for side in slide.dimensions[::-1]), 3], 255, np.uint8)
        self.tiles = [box for _, box in heapq.nlargest(settings.tiles, self._tissue_tiles())]

    def read(self, box: Box) -> np.ndarray:
        return _on_white(self._slide.read_region(box[:2], 0, box[2:]))

    def _tissue_tiles(self) -> Iterator[tuple[float, Box]]:
        """Scans a coarse level piece by piece, so that even a slide without such levels never lies in memory."""
        slide, side = self._slide, self._side
        width, height = slide.dimensions
        level = slide.get_best_level_for_downsample(side / _SKETCH_SIDE)
        level_side = side / slide.level_downsamples[level]
        count = max(1, min(int(_READ_SIDE / level_side), math.ceil(max(width, height) / side)))
        for top, left in product(range(0, height, count * side), range(0, width, count * side)):
            piece = _on_white(slide.read_region((left, top), level, (round(count * level_side),) * 2))
            sketch = cv2.resize(piece, [count * _SKETCH_SIDE] * 2, interpolation=cv2.INTER_AREA)
            self._draw(sketch, left, top, count * side)
            tissue = tissue_mask(sketch)
            shares, density = (
                layer.reshape(count, _SKETCH_SIDE, count, _SKETCH_SIDE).mean((1, 3))
                for layer in (tissue, tissue * nuclear_signal(sketch).clip(0))
            )
            for row, column in np.argwhere(shares >= LEAST_TISSUE).tolist():
                x, y = left + column * side, top + row * side
                yield float(density[row, column]), Box(x, y, min(side, width - x), min(side, height - y))

    def _draw(self, sketch: np.ndarray, left: int, top: int, side: int) -> None:
        size = math.ceil(side * self.map_scale) + 1
        place = self.map[int(top * self.map_scale) :, int(left * self.map_scale) :][:size, :size]
        place[:] = cv2.resize(sketch, (size, size), interpolation=cv2.INTER_AREA)[: len(place), : place.shape[1]]


@contextmanager
def open_slide(path: Path, settings: Settings) -> Iterator[PlainImage | WholeSlide]:
    if OpenSlide.detect_format(path):
        with OpenSlide(path) as slide:
            yield WholeSlide(slide, settings)
    elif path.suffix.lower() in IMAGES:
        yield PlainImage(path, settings)
    else:
        raise InputError("is damaged, or in a format that OpenSlide does not read")


def _scale(stated: str | None, settings: Settings) -> float:
    """A slide's own scale wins, unless it is one such as the 72 dots an inch that image editors write."""
    if stated and FINEST <= float(stated) <= COARSEST:
        return float(stated)
    if stated and COARSEST < float(stated) < 20:
        raise InputError(f"has {float(stated):g} microns a pixel, and the limit for measuring nuclei is {COARSEST}")
    if settings.mpp is None:
        raise InputError("does not state its scale; give the microns a pixel with --mpp (0.25 at 40x, 0.5 at 20x)")
    return settings.mpp


def _on_white(image: Image.Image) -> np.ndarray:
    """What a scanner left out is transparent, and would otherwise turn black."""
    white = Image.new("RGB", image.size, "white")
    white.paste(image, mask=image)
    return np.asarray(white)
