"""Star-shaped outlines: a centre, and a radius along each of a fan of rays."""

import numpy as np
from numba import njit

RAYS = 24
# In pixels of the signal. The longest radius is 11 microns.
_SHORTEST, _LONGEST, _STEEPEST = 2, 22, 3
# The path runs this far past a full turn at both ends, so that it closes on itself.
_LEAD = 6
_DOWN, _RIGHT = np.sin(np.arange(RAYS) * 2 * np.pi / RAYS), np.cos(np.arange(RAYS) * 2 * np.pi / RAYS)

# What a path pays for changing its radius, for enclosing signal under `_PALE`, and for passing into another nucleus.
_BENDING, _PALENESS, _RISING, _PALE = 0.6, 0.15, 0.2, 0.28
# An outline's score is its mean edge, each capped, plus these times its mean signal, bending and log radius.
_EDGE_CAP, _INSIDE, _ROUGH, _SIZE = 0.74, 0.6, -0.8, -0.13


@njit(cache=True, nogil=True)
def fit_outlines(signal: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each (row, column) seed, the smooth outline along which the signal falls: centre, radii, (score, edge)."""
    centres, radii, scores = seeds.astype(np.float64), np.empty((len(seeds), RAYS)), np.empty((len(seeds), 2))
    for index, centre in enumerate(centres):
        # A seed may lie off-centre, so the first outline only serves to find the middle.
        path = _best_path(_rays(signal, centre))
        centre[0] += 2 * (path * _DOWN).mean()
        centre[1] += 2 * (path * _RIGHT).mean()
        rays = _rays(signal, centre)
        path = _best_path(rays)
        scores[index] = _score(rays, path)
        for ray in range(RAYS):
            radii[index, ray] = (path[ray - 1] + 2 * path[ray] + path[(ray + 1) % RAYS]) / 4
    return centres, radii, scores


@njit(cache=True, nogil=True)
def paint_outlines(labels: np.ndarray, centres: np.ndarray, radii: np.ndarray, smallest: float) -> None:
    """Numbers the outlines in order, passing over one whose centre, or half of whose area, is taken already."""
    height, width = labels.shape
    free = np.empty(((2 * int(radii.max()) + 4) ** 2, 2), np.int64)
    number = 0
    for index in range(len(centres)):
        y, x, radius = centres[index, 0], centres[index, 1], radii[index]
        if labels[min(max(round(y), 0), height - 1), min(max(round(x), 0), width - 1)]:
            continue
        inner, outer, area, count = radius.min(), radius.max(), 0, 0
        for row in range(max(int(y - outer), 0), min(int(y + outer) + 1, height)):
            for column in range(max(int(x - outer), 0), min(int(x + outer) + 1, width)):
                distance = np.sqrt((row - y) ** 2 + (column - x) ** 2)
                if distance <= inner or (distance <= outer and distance <= _reach(radius, row - y, column - x)):
                    area += 1
                    if not labels[row, column]:
                        free[count, 0], free[count, 1] = row, column
                        count += 1
        if 2 * count > area and count >= smallest:
            number += 1
            for pixel in range(count):
                labels[free[pixel, 0], free[pixel, 1]] = number


@njit(cache=True, nogil=True)
def _reach(radii: np.ndarray, down: float, right: float) -> float:
    turn = (np.arctan2(down, right) / (2 * np.pi) + 1) * RAYS
    ray = int(turn)
    return radii[ray % RAYS] * (ray + 1 - turn) + radii[(ray + 1) % RAYS] * (turn - ray)


@njit(cache=True, nogil=True, fastmath=True)
def _rays(signal: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """(rays, radii): the signal, interpolated. Past the image's edge it keeps its last value."""
    rays = np.empty((RAYS, _LONGEST + 2))
    for ray in range(RAYS):
        for radius in range(_LONGEST + 2):
            y = min(max(centre[0] + radius * _DOWN[ray], 0.0), signal.shape[0] - 1.001)
            x = min(max(centre[1] + radius * _RIGHT[ray], 0.0), signal.shape[1] - 1.001)
            row, column = int(y), int(x)
            upper = signal[row, column] * (column + 1 - x) + signal[row, column + 1] * (x - column)
            lower = signal[row + 1, column] * (column + 1 - x) + signal[row + 1, column + 1] * (x - column)
            rays[ray, radius] = upper * (row + 1 - y) + lower * (y - row)
    return rays


@njit(cache=True, nogil=True, fastmath=True)
def _best_path(rays: np.ndarray) -> np.ndarray:
    """One radius a ray, by dynamic programming."""
    gain = np.zeros((RAYS, _LONGEST + 1))
    for ray, along in enumerate(rays):
        cost = 0.0
        for radius in range(1, _LONGEST + 1):
            inside = along[radius - 1]
            cost += _PALENESS * max(_PALE - inside, 0.0) + _RISING * max(along[radius] - inside, 0.0)
            gain[ray, radius] = inside - along[radius + 1] - cost
    steps = RAYS + 2 * _LEAD
    total, came_from = np.zeros((steps, _LONGEST + 1)), np.zeros((steps, _LONGEST + 1), np.int64)
    for step in range(1, steps):
        for radius in range(_SHORTEST, _LONGEST + 1):
            best, source = -1e9, radius
            for last in range(max(_SHORTEST, radius - _STEEPEST), min(_LONGEST, radius + _STEEPEST) + 1):
                value = total[step - 1, last] - _BENDING * (last - radius) ** 2 / (last + radius)
                if value > best:
                    best, source = value, last
            total[step, radius], came_from[step, radius] = best + gain[step % RAYS, radius], source
    path, radius = np.empty(RAYS, np.int64), _SHORTEST + int(np.argmax(total[-1, _SHORTEST:]))
    for step in range(steps - 1, _LEAD - 1, -1):
        path[step % RAYS] = radius
        radius = came_from[step, radius]
    return path


@njit(cache=True, nogil=True)
def _score(rays: np.ndarray, path: np.ndarray) -> tuple[float, float]:
    edge, bending, inside, area = 0.0, 0.0, 0.0, 0.0
    for ray, radius in enumerate(path):
        edge += min(rays[ray, radius - 1] - rays[ray, radius + 1], _EDGE_CAP)
        bending += (path[ray - 1] - radius) ** 2 / (path[ray - 1] + radius)
        for ring in range(radius):
            inside += rays[ray, ring] * (ring + 0.5)
            area += ring + 0.5
    return (edge + _ROUGH * bending) / RAYS + _INSIDE * inside / area + _SIZE * np.log(path.mean()), edge / RAYS
