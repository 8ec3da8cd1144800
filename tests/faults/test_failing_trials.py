import json
from collections import Counter
from pathlib import Path

import pytest
from faults.rig import NETWORK

from fusionkit import Registry, RunError
from fusionkit.cli.main import main
from fusionkit.recipe.recipe import load_recipes
from fusionkit.trials.batches import ATTEMPTS, run_batch, work_through
from fusionkit.trials.jobs import Bench
from fusionkit.trials.journal import Journal
from fusionkit.trials.resources import Resources
from fusionkit.trials.schedule import Schedule
from fusionkit.trials.study import prepare_study


def test_a_trial_that_raises_or_gives_nan_or_runs_out_of_memory_is_reported_and_never_chosen(scene, capsys):
    run = scene.run(scene.recipe({"fault": {"choice": ["raise", "nan", "memory", "none"]}}), quiet=False)
    trials = run.trials.query("model == 'model'").set_index("model.risk.with.fault")
    assert list(trials.index[trials["chosen"]]) == list(trials.index[trials["error"].isna()]) == ["none", "none"]
    assert trials.drop("none")["inner_score"].isna().all()
    assert run.summary["models"]["model"]["final_settings"] == {"model.risk.with.fault": "none"}
    printed = capsys.readouterr()
    assert "model: 6 trials failed" in printed.out
    assert "ArithmeticError: cannot abide" in printed.err and "MemoryError" in printed.err


def test_a_network_that_diverges_is_a_failed_trial(scene):
    train = {"epochs": 20, "learning_rate": {"choice": [1e30, 0.01]}, "precision": "float32"}
    model = NETWORK["model"] | {"hidden": {"encode": "mlp", "inputs": "joint", "with": {"activation": "none"}}}
    trials = scene.run(NETWORK | {"model": model, "train": train, "search": {}}).trials.query("model == 'model'")
    assert list(trials["error"].notna()) == [True, False, True, False]
    assert list(trials["chosen"]) == [False, True, False, True]


def test_one_failed_split_gives_no_mean_and_no_model_and_spares_the_other_recipes(scene):
    with pytest.raises(RunError, match=r"model failed in .*cannot abide"):
        scene.run(scene.recipe({"fault": "raise", "victim": "P00007"}), scene.recipe({}, "sound"))
    summary = json.loads(Path("out/summary.json").read_text())
    c_index = summary["models"]["model"]["c_index"]
    assert (summary["status"], c_index["mean"], c_index["per_split"].count(None)) == ("failed", None, 1)
    assert {path.name for path in Path("out/models").iterdir()} == {"sound", "clinical"}
    scene.fits(forget=True)
    scene.run(scene.recipe({}), "sound.yaml")
    assert len(scene.fits()) == 3


def test_a_candidate_that_fails_in_one_inner_fold_is_not_scored_on_the_others(scene):
    recipe = scene.recipe({"fault": {"choice": ["raise", "none"]}, "victim": "P00007"})
    trials = scene.run(recipe).trials.query("model == 'model'")
    assert list(trials["inner_score"].isna()) == [True, False, True, False]


@pytest.mark.parametrize(("fault", "status"), [("raise", 1), ("nan", 1), ("refuse", 2)])
def test_if_all_trials_fail_the_exit_status_is_not_zero(scene, capsys, fault, status):
    scene.recipe({"fault": fault, "noise": {"uniform": [0, 1]}}, search={"method": "optuna", "trials": 3})
    assert main(scene.arguments("--workers", "0", "--no-tracking")) == status
    printed = capsys.readouterr()
    assert "error: model failed in" in printed.err and "Traceback" not in printed.err
    assert "model     failed" in printed.out


class MortalWorkers:
    """An executor whose worker dies whenever it meets one candidate."""

    def __init__(self, study, resources, room):
        self.study, self.resources, self.room = study, resources, room
        self.sent, self.waiting = [], []

    def submit(self, batch):
        self.sent.append(batch)
        self.waiting.append(batch)

    def collect(self):
        batch = self.waiting.pop(0)
        if any(job.trial == 30 for job in batch.jobs):
            return batch, None
        found = run_batch(self.study, batch, Bench())
        for result in found:
            result.seconds = 0.01
        return batch, found


@pytest.mark.parametrize(("resources", "room"), [(Resources(2, 2), 4), (Resources(2, 2, gpus=1), 2)])
def test_quick_jobs_travel_together_and_one_that_kills_workers_fails_alone(scene, resources, room):
    registry, recipe = Registry.installed(), scene.recipe({"noise": {"choice": list(range(40))}})
    study = prepare_study(load_recipes([recipe], registry), registry, "cohort", None, 0)
    schedule, workers = Schedule(study, "model"), MortalWorkers(study, resources, room)
    work_through({"model": schedule}, workers, Journal(Path("jobs"), study), lambda *_: None)
    failed = {
        number: result.error for own in schedule.trials.values() for number, result in own.items() if result.error
    }
    assert failed == {30: "its worker died 3 times; it may have run out of memory"}
    assert [len(own) for own in schedule.trials.values()] == [40, 40]
    assert not any(result.error for result in schedule.refits.values())
    killers = [(job.split, len(batch.jobs)) for batch in workers.sent for job in batch.jobs if job.trial == 30]
    assert Counter(split for split, _ in killers) == {0: ATTEMPTS, 1: ATTEMPTS}
    assert killers[0][1] > 1
