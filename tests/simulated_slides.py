"""H&E images whose nuclei are known."""

import cv2
import numpy as np
import tifffile
from PIL import Image

HAEMATOXYLIN, EOSIN = (0.65, 0.70, 0.29), (0.15, 0.90, 0.35)


def stained(haematoxylin, eosin, stains=(HAEMATOXYLIN, EOSIN)):
    return (250 * np.exp(-np.dstack([haematoxylin, eosin]) @ stains)).astype(np.uint8)


def tissue(microns=100, mpp=0.5, radius=4.0, spacing=16, seed=0, strength=1.0):
    """An image and its labels: elliptical nuclei of area pi radius^2, on a shaken grid."""
    random, side = np.random.default_rng(seed), round(microns / mpp)
    y, x = (np.mgrid[:side, :side] + 0.5) * mpp
    labels, places = np.zeros((side, side), np.int32), np.arange(10, microns - 9, spacing)
    for number, centre in enumerate(((a, b) for a in places for b in places), 1):
        (down, right), turn = centre + random.uniform(-1, 1, 2), np.exp(1j * random.uniform(0, np.pi))
        near = np.s_[int((down - 8) / mpp) : int((down + 8) / mpp), int((right - 8) / mpp) : int((right + 8) / mpp)]
        offset = (x[near] - right + 1j * (y[near] - down)) * turn
        labels[near][np.hypot(offset.real / 1.2, offset.imag * 1.2) < radius] = number
    inside = cv2.GaussianBlur((labels > 0) * 1.0, (0, 0), 0.3 / mpp)
    noise = random.normal(0, 0.03, (2, side, side))
    amounts = np.array([0.15 + 1.3 * inside, 0.6 - 0.45 * inside]) + noise
    return stained(*strength * amounts.clip(0)), labels


def save_image(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).save(path)
    return path


def save_slide(path, rgb, mpp=0.5, levels=(1,)):
    """A tiled file with Aperio's header, as OpenSlide reads it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as file:
        for step in levels:
            level = cv2.resize(rgb, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
            header = "Aperio Image Library\nsimulated" + (f"|MPP = {mpp}" if mpp else "")
            file.write(level, tile=(128, 128), description=header, metadata=None)
    return path
