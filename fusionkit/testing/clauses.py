"""What all contracts share."""

import random
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fusionkit.survival import harrell_c


class Breach(Exception):
    """An operator breaks a clause of its contract."""


def require(condition: Any, breach: str) -> None:
    if not condition:
        raise Breach(breach)


def same(first: Any, second: Any) -> bool:
    """Whether two dicts of arrays agree, but for rounding."""
    return list(first) == list(second) and all(
        np.shape(first[key]) == np.shape(second[key])
        and np.allclose(first[key], second[key], rtol=1e-3, atol=1e-4, equal_nan=True)
        for key in first
    )


def require_ranking(time: np.ndarray, event: np.ndarray, risk: np.ndarray) -> None:
    c_index = harrell_c(time, event, risk)
    require(c_index > 0.6, f"C is {c_index:.2f} on data with a strong signal; a higher risk must mean an earlier event")


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """Seeds the global generators of Python, numpy and torch, and puts them back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        random.seed(seed)
        np.random.seed(seed)
        torch.random.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


class Contract:
    """Each method whose name starts with `check_` is a clause."""

    def breaches(self) -> dict[str, str]:
        """By clause. An error that several clauses meet is given once."""
        found: dict[str, str] = {}
        names = dict.fromkeys(name for kind in reversed(type(self).__mro__) for name in vars(kind))
        for name in (name for name in names if name.startswith("check_")):
            try:
                with global_seed(0):
                    getattr(self, name)()
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                place = f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
                found.setdefault(str(error) if isinstance(error, Breach) else place, name.removeprefix("check_"))
        return {clause: breach for breach, clause in found.items()}
