"""A plugin whose fits keep a diary and fail on demand. The folder named by SABOTAGE holds the diary and the orders."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np

from fusionkit import Estimator, InputError, join_blocks

SCALE = 1.0


class Saboteur(Estimator):
    """Weighs each feature by how it goes with early events. More `noise` makes it worse."""

    name = "saboteur"

    class Options(Estimator.Options):
        noise: float = 0.0
        fault: str = "none"
        victim: str | None = None
        remembers: bool = False

    def fit(self, blocks, training):
        self._obey(training)
        if self.options.victim is None or self.options.victim not in training.patients:
            self._fail(training)
        values = join_blocks(blocks).values.astype(float)
        early = training.event * (np.median(training.time) - training.time).clip(0)
        weights = (values - values.mean(0)).T @ early / len(early)
        noise = np.random.default_rng(training.seed).normal(size=len(weights))
        training.note(first_patient=str(training.patients[0]))
        return {"weights": SCALE * weights + self.options.noise * noise}

    def predict(self, blocks, state):
        risk = join_blocks(blocks).values @ state["weights"]
        return risk * np.nan if self.options.fault == "nan" else risk

    def stores_patients(self, state):
        return self.options.remembers

    def _fail(self, training):
        if self.options.fault == "raise":
            raise ArithmeticError(f"cannot abide {training.patients[0]}")
        if self.options.fault == "refuse":
            raise InputError("these patients will not do")
        if self.options.fault == "memory":
            np.empty(1 << 50)

    def _obey(self, training):
        """An order is a file named after a deed. It holds how many fits to let pass first."""
        folder = Path(os.environ["SABOTAGE"])
        entry = {"pid": os.getpid(), "node": os.environ.get("NODE"), "patients": len(training.patients)}
        entry |= {"noise": self.options.noise, "seed": training.seed, "threads": training.threads}
        entry |= {"device": training.device, "gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}
        entry |= {"folder": str(Path.cwd()), "home": str(Path.home())}
        with (folder / "diary").open("a") as diary:
            diary.write(json.dumps(entry) + "\n")

        def is_due(deed):
            try:
                return len((folder / "diary").read_text().splitlines()) > int((folder / deed).read_text())
            except (FileNotFoundError, ValueError):
                return False

        if is_due("die"):
            try:
                (folder / "die").rename(folder / f"died-{os.getpid()}")
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:
                pass
        while is_due("hang"):
            (folder / f"hanging-{os.getpid()}").touch()
            time.sleep(0.05)
        # Waits until this many processes have begun a fit, which shows that they work side by side.
        while (folder / "meet").exists():
            pids = {json.loads(line)["pid"] for line in (folder / "diary").read_text().splitlines()}
            if len(pids) >= int((folder / "meet").read_text()):
                break
            time.sleep(0.05)
