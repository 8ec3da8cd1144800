"""A study packed for workers that may share no disk with the run."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from secrets import token_hex
from typing import Any

import cloudpickle

from fusionkit.errors import RunError
from fusionkit.plugin.sources import LocalFile, package_digest
from fusionkit.trials.study import Study


@dataclass(frozen=True)
class Shipment:
    """The arrays travel beside it, so that all workers of a node read one copy from shared memory."""

    files: list[LocalFile]
    packages: dict[str, str]
    study: bytes
    # Names the run's folder on a node, so that no other user can make it first.
    token: str = field(default_factory=token_hex)

    @classmethod
    def pack(cls, study: Study) -> tuple["Shipment", list[memoryview]]:
        files = dict.fromkeys(file for recipe in study.recipes.values() for file in recipe.registry.local_files)
        plans = [study.plan(name, probe) for name, recipe in study.recipes.items() for probe in recipe.probes()]
        names = {step.operator.__module__.partition(".")[0] for plan in plans for step in plan.steps}
        packages = {name: package_digest(name) for name in names - {"__main__"}}
        arrays: list[pickle.PickleBuffer] = []
        pickled = cloudpickle.dumps(study, protocol=5, buffer_callback=arrays.append)
        return cls(list(files), packages, pickled), [array.raw() for array in arrays]

    def unpack(self, arrays: Sequence[Any]) -> Study:
        """Refuses to run other code than the results will be filed under."""
        local = {file.load().__name__ for file in self.files}
        study = pickle.loads(self.study, buffers=arrays)
        for name in self.packages.keys() - local:
            # A module with no file came whole, inside the pickle.
            if self.packages[name] != name and package_digest(import_module(name).__name__) != self.packages[name]:
                raise RunError(f"its copy of {name} differs from the run's; install the same version on every node")
        return study
