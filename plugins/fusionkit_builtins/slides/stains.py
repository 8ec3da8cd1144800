"""Colour in H&E images: where the tissue is, how much haematoxylin it holds, and stain normalisation."""

from dataclasses import dataclass

import cv2
import numpy as np

_TRANSMITTED = (np.arange(256) + 1) / 256
_DENSITY = (-np.log(_TRANSMITTED)).astype(np.float32)
# Like optical density, but bounded, so that a few black pixels do not outweigh a pale nucleus.
_DARKNESS = (2 - 2 * np.sqrt(_TRANSMITTED)).astype(np.float32)
# Haematoxylin absorbs red; eosin and blood absorb green and blue.
_NUCLEAR = np.array([[1, -0.15, -0.5]], np.float32)
# The customary target of Macenko's method: the densities of haematoxylin and eosin, and their 99th percentiles.
_TARGET = np.array([[0.5626, 0.7201, 0.4062], [0.2159, 0.8012, 0.5581]])
_TARGET_STRENGTH = np.array([1.9705, 1.0308])
_FEWEST_PIXELS = 100
_SMALLEST_ANGLE = np.radians(5)


def nuclear_signal(rgb: np.ndarray) -> np.ndarray:
    return cv2.transform(cv2.LUT(rgb, _DARKNESS), _NUCLEAR)


def is_ink(rgb: np.ndarray) -> np.ndarray:
    """Green and blue ink. Both stains absorb green, so tissue has little more of it than of red or of blue."""
    red, green, blue = np.moveaxis(rgb.astype(np.int16), -1, 0)
    return (green - red >= 25) | (green > np.maximum(red, blue) + 5)


def tissue_mask(rgb: np.ndarray) -> np.ndarray:
    """Pink and purple pixels. Glass, dust and black ink are grey."""
    red, green, blue = np.moveaxis(rgb.astype(np.int16), -1, 0)
    return (np.maximum(red, blue) - green > 10) & ~is_ink(rgb)


@dataclass(frozen=True, eq=False)
class Stains:
    """One slide's stains, as the (3, 2) map from optical density to haematoxylin and eosin on a common scale."""

    unmixing: np.ndarray

    @classmethod
    def standard(cls) -> "Stains":
        return cls(np.linalg.pinv(_TARGET))

    @classmethod
    def estimate(cls, pixels: np.ndarray) -> "Stains":
        """Macenko et al. 2009: the stains are the extreme directions in the plane of the (pixels, 3) tissue."""
        density = _DENSITY[pixels[tissue_mask(pixels)]].astype(float)
        stained = density[density.min(1) > 0.15]
        if len(stained) < _FEWEST_PIXELS:
            return cls.standard()
        plane = np.linalg.eigh(stained.T @ stained)[1][:, [2, 1]]
        plane *= np.copysign(1, plane.sum(0))
        along, across = (stained @ plane).T
        angles = np.percentile(np.arctan2(across, along), [1, 99])
        vectors = np.column_stack([np.cos(angles), np.sin(angles)]) @ plane.T
        # With one stain alone the two directions would be noise.
        vectors = vectors[np.argsort(-vectors[:, 0])] if np.ptp(angles) > _SMALLEST_ANGLE else _TARGET
        unmixing = np.linalg.pinv(vectors)
        return cls(unmixing * _TARGET_STRENGTH / np.percentile(density @ unmixing, 99, axis=0).clip(0.1))

    def amounts(self, rgb: np.ndarray) -> np.ndarray:
        """(height, width, 2): haematoxylin and eosin."""
        return cv2.transform(cv2.LUT(rgb, _DENSITY), self.unmixing.T)

    def normalized(self, rgb: np.ndarray) -> np.ndarray:
        density = cv2.transform(self.amounts(rgb), _TARGET.T)
        return (256 * np.exp(-density) - 1).round().clip(0, 255).astype(np.uint8)
