"""Which jobs one model needs next, given those that are done."""

from collections import defaultdict

import numpy as np

from fusionkit.errors import InputError
from fusionkit.recipe.spaces import Candidate
from fusionkit.trials.jobs import Job, Result
from fusionkit.trials.search import candidate_count, make_searcher, search_method
from fusionkit.trials.study import Study

MAX_TRIALS = 1_000_000


class Schedule:
    """Each split chooses its settings from its own inner scores. No test score ever comes back here.

    The refit on all patients (split None) takes the candidate with the best inner score averaged over splits. Optuna
    tries different candidates in each split, so there the refit has a search of its own.
    """

    def __init__(self, study: Study, model: str) -> None:
        self.model = model
        recipe = study.recipes[model]
        self.count = candidate_count(recipe)
        if (trials := self.count * len(study.splits)) > MAX_TRIALS:
            raise InputError(f"{model}: {trials:,} trials over all splits; the limit is {MAX_TRIALS:,}")
        outer: list[int | None] = [*range(len(study.splits))]
        self.splits = outer if model in study.controls else [*outer, None]
        searched = self.splits if search_method(recipe) == "optuna" else outer
        self.searchers = {split: make_searcher(recipe, study.seed, split) for split in searched} if self.count else {}
        self.trials: dict[int | None, dict[int, Result]] = defaultdict(dict)
        self.refits: dict[int | None, Result] = {}
        self.chosen: dict[int | None, Result] = {}

    def start(self) -> list[Job]:
        if not self.count:
            return [Job(self.model, split, {}) for split in self.splits]
        # Neighbours in the queue are of different splits, so that they do not wait for each other's selections.
        return sorted((job for split in self.searchers for job in self._ask(split)), key=lambda job: job.trial or 0)

    def accept(self, result: Result) -> list[Job]:
        """Records a result, and returns the jobs that it makes possible."""
        split, trial = result.job.split, result.job.trial
        if trial is None:
            self.refits[split] = result
            return []
        self.trials[split][trial] = result
        self.searchers[split].tell(result.score)
        if len(self.trials[split]) < self.count:
            return self._ask(split)
        jobs = self._refit(split, [split])
        all_searched = all(len(self.trials[each]) == self.count for each in self.searchers)
        if all_searched and None in self.splits and None not in self.searchers:
            # First, because it has the most patients and may have to fit its selections.
            jobs = self._refit(None, list(self.searchers)) + jobs
        return jobs

    def _ask(self, split: int | None) -> list[Job]:
        candidates: list[Candidate] = self.searchers[split].ask()
        return [Job(self.model, split, each, number) for number, each in enumerate(candidates, len(self.trials[split]))]

    def _refit(self, split: int | None, judges: list[int | None]) -> list[Job]:
        results = [[self.trials[judge][number] for judge in judges] for number in range(self.count)]
        sound = [each for each in results if not any(result.error for result in each)]
        if not sound:
            first = next(result for result in results[0] if result.error)
            self.refits[split] = Result(Job(self.model, split, {}), first.error, first.is_input_error)
            return []
        self.chosen[split] = max(sound, key=_mean_score)[0]
        return [Job(self.model, split, self.chosen[split].job.candidate)]


def _mean_score(results: list[Result]) -> float:
    scores = [result.score for result in results if result.score is not None]
    return float(np.mean(scores)) if scores else -np.inf
