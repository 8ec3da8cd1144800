"""lmQCM (Zhang and Huang 2014): overlapping quasi-cliques, grown from the locally heaviest edges of a network."""

import numpy as np
from numba import njit

_STRIP = 512


def edge_weights(scores: np.ndarray, absolute: bool, normalize: bool) -> np.ndarray:
    """(genes, genes) correlations of z-scored columns: single precision, exactly symmetric, with a zero diagonal."""
    unit = np.ascontiguousarray(scores.T) / np.float32(np.sqrt(len(scores)))
    weights = np.empty((len(unit), len(unit)), np.float32)
    strips = [slice(start, start + _STRIP) for start in range(0, len(unit), _STRIP)]
    for strip in strips:
        part = unit[strip] @ unit[strip.start :].T
        upper = np.triu(part[:, : len(part)], 1)
        part[:, : len(part)] = upper + upper.T
        if absolute or normalize:
            np.abs(part, out=part)
        weights[strip, strip.start :], weights[strip.start :, strip] = part, part.T
    if normalize:
        factor = (weights.sum(1, dtype=float).clip(1e-12) ** -0.5).astype(np.float32)
        for strip in strips:
            weights[strip] *= np.outer(factor[strip], factor)
    return weights


def grow_modules(weights: np.ndarray, gamma: float, t: float, lambda_: float) -> list[list[int]]:
    """One module for each seed that no earlier module has reached, with its genes in the order that they joined."""
    partner = weights.argmax(1)
    heaviest = weights[np.arange(len(weights)), partner]
    seeds = np.flatnonzero((heaviest == heaviest[partner]) & (heaviest >= gamma * heaviest.max()) & (heaviest > 0))
    modules, reached = [], np.zeros(len(weights), bool)
    for gene in seeds[np.argsort(-heaviest[seeds], kind="stable")]:
        if not (reached[gene] or reached[partner[gene]]):
            members = _grow(weights, partner[gene], gene, t, lambda_)
            reached[members] = True
            modules.append(members.tolist())
    return modules


def merge_modules(modules: list[list[int]], beta: float) -> list[list[int]]:
    """Each module absorbs the later ones that share `beta` of the smaller, until none does. The largest comes first."""
    # Dicts serve as sets that keep their order.
    waiting = [dict.fromkeys(module) for module in modules]
    while True:
        waiting.sort(key=len, reverse=True)
        count, merged = len(waiting), []
        while waiting:
            module, *later = waiting
            waiting = []
            for other in later:
                if len(module.keys() & other.keys()) >= beta * min(len(module), len(other)):
                    module |= other
                else:
                    waiting.append(other)
            merged.append(module)
        if len(merged) == count:
            return [list(module) for module in merged]
        waiting = merged


@njit(cache=True, nogil=True)
def _grow(weights: np.ndarray, first: int, second: int, t: float, lambda_: float) -> np.ndarray:
    members = np.empty(len(weights), np.int64)
    members[0], members[1] = first, second
    size, total = 2, np.float64(weights[first, second])
    # Each outside gene's summed weight to the members.
    pull = weights[first].astype(np.float64)
    pull[first] = -np.inf
    while size < len(weights):
        row, best, strongest = weights[members[size - 1]], 0, -np.inf
        pull[members[size - 1]] = -np.inf
        for gene in range(len(row)):
            pull[gene] += row[gene]
            if pull[gene] > strongest:
                best, strongest = gene, pull[gene]
        density = total / (size * (size - 1) / 2)
        if strongest / size < (1 - 1 / (2 * lambda_ * (size + t))) * density:
            break
        members[size] = best
        size, total = size + 1, total + strongest
    return members[:size]
