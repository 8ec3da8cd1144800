"""The contracts of transforms, selectors and estimators."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fusionkit.plugin.blocks import Block
from fusionkit.plugin.operators import State
from fusionkit.plugin.training import Training
from fusionkit.storage import pack, unpack
from fusionkit.testing.clauses import Contract, global_seed, require, require_ranking, same
from fusionkit.testing.samples import with_absences, with_gaps

Blocks = dict[str, Block]
Arrays = dict[str, np.ndarray]


class FittedContract(Contract):
    """Two thirds of the patients train. Operators get copies, and a new instance serves each call, as in a run."""

    def __init__(self, operator: Any, options: Any, blocks: Blocks, outcomes: Training) -> None:
        self.operator = operator
        self.options = options
        self.joint = getattr(operator, "joint", True)
        name, first = next(iter(blocks.items()))
        rows = np.arange(len(first)) if self.joint else np.flatnonzero(first.present)
        blocks = with_absences(blocks) if self.joint else {name: first}
        train, test = np.split(rows, [2 * len(rows) // 3])
        self.train, self.test = _take(blocks, train), _take(blocks, test)
        self.training, self.outcomes = outcomes.take(train), outcomes.take(test)

    def learn(self, given: Any, training: Training) -> Any:
        return self.operator(self.options).fit(given, training)

    def results(self, state: Any, blocks: Blocks) -> Arrays:
        raise NotImplementedError

    def fit(self, blocks: Blocks, training: Training | None = None) -> Any:
        return self.learn(self.given(deepcopy(blocks)), deepcopy(training or self.training))

    def given(self, blocks: Blocks) -> Any:
        return blocks if self.joint else next(iter(blocks.values()))

    @cached_property
    def state(self) -> Any:
        return self.fit(self.train)

    @cached_property
    def expected(self) -> Arrays:
        return self.results(deepcopy(self.state), deepcopy(self.test))

    def check_finite(self) -> None:
        require(_finite(self.expected), "it gives missing or infinite values for complete data")

    def check_seed(self) -> None:
        expected = self.expected
        with global_seed(1):
            again = self.results(self.fit(self.train), deepcopy(self.test))
        require(same(again, expected), "two fits differ; draw all randomness from `training.seed`")

    def check_inputs_unchanged(self) -> None:
        train, test, training = deepcopy((self.train, self.test, self.training))
        self.results(self.learn(self.given(train), training), test)
        before = _values(self.train), _values(self.test), {"time": self.training.time}
        after = _values(train), _values(test), {"time": training.time}
        require(all(map(same, before, after)), "it writes to its inputs, which other steps share")

    def check_missing_values(self) -> None:
        if self.operator.missing == "refuse":
            return
        train, test = ({name: with_gaps(block) for name, block in part.items()} for part in (self.train, self.test))
        for state in (self.fit(train), self.state):
            finite = _finite(self.results(state, deepcopy(test)))
            passes_them_on = self.operator.missing == "keep" and self.operator.kind == "transform"
            require(
                finite or passes_them_on, f'it sets `missing = "{self.operator.missing}"`, but gives missing values'
            )


class SelectorContract(FittedContract):
    def learn(self, given: Any, training: Training) -> Any:
        return self.operator(self.options).score(given, training)

    def results(self, state: Any, blocks: Blocks) -> Arrays:
        scores = state if self.joint else dict.fromkeys(blocks, state)
        # NaN is a valid score: the feature is never kept.
        return {name: np.nan_to_num(np.asarray(scores[name], float), nan=-1e300) for name in blocks}

    def check_width(self) -> None:
        for name, scores in self.expected.items():
            width = self.train[name].width
            require(scores.shape == (width,), f"it gives scores of shape {scores.shape} for {width} features")


class AppliedContract(FittedContract):
    """For operators whose state is later applied to other patients."""

    def rows(self, results: Any, rows: np.ndarray) -> Arrays:
        """Some patients' part of what `apply` gave."""
        raise NotImplementedError

    def apply(self, operator: Any, state: State, blocks: Blocks) -> Any:
        raise NotImplementedError

    def results(self, state: State, blocks: Blocks) -> Arrays:
        everyone = np.arange(len(next(iter(blocks.values()))))
        return self.rows(self.apply(self.operator(self.options), state, blocks), everyone)

    def check_test_patients(self) -> None:
        state = deepcopy(self.state)
        together = self.apply(self.operator(self.options), state, deepcopy(self.test))
        for rows in (*np.arange(8)[:, None], np.arange(len(self.outcomes))[::-2]):
            require(
                same(self.results(state, _take(self.test, rows)), self.rows(together, rows)),
                "a patient's result depends on the others passed with it; learn every statistic in `fit`",
            )

    def check_state(self) -> None:
        state = self.fit(self.train)
        before, rows = self.results(deepcopy(state), deepcopy(self.test)), np.arange(len(self.training) // 2)
        self.fit(_take(self.train, rows), replace(self.training.take(rows), seed=1))
        after = self.results(state, deepcopy(self.test))
        require(same(before, after), "one fit changes the results of another; keep all that is learned in the state")

    def check_save_and_load(self) -> None:
        if not self.operator.saveable:
            return
        options = self.operator.Options.model_validate(self.options.model_dump(mode="json", by_alias=True))
        results = self.apply(self.operator(options), unpack(pack(self.state)), deepcopy(self.test))
        require(same(self.rows(results, np.arange(len(self.outcomes))), self.expected), "results differ after loading")

    def check_stores_patients(self) -> None:
        if self.operator(self.options).stores_patients(self.state):
            return
        for block in self.train.values():
            columns = block.values[:, 0], block.only_present().values[:, 0]
            require(
                not any(_holds(array, column) for array in _matrices(self.state) for column in columns),
                "its state holds the training patients' rows; say so with `stores_patients`",
            )


class TransformContract(AppliedContract):
    def apply(self, operator: Any, state: State, blocks: Blocks) -> Blocks:
        made = operator.apply(self.given(blocks), state)
        return made if self.joint else dict.fromkeys(blocks, made)

    def rows(self, results: Blocks, rows: np.ndarray) -> Arrays:
        return {name: block.take(rows).only_present().values for name, block in results.items()}

    def check_width(self) -> None:
        operator = self.operator(self.options)
        for name, block in self.apply(operator, deepcopy(self.state), deepcopy(self.test)).items():
            source = self.test[name]
            most = operator.width(source.width)
            require(block.width <= most, f"it gives {block.width} features, but its `width` method promises {most}")
            require(len(set(block.features)) == block.width, "each feature needs a name of its own")
            require(len(block) == len(source), f"it gives {len(block)} patients for {len(source)}")
            is_bag = source.is_bag and not operator.pools
            require(block.is_bag == is_bag, "it must set `pools` if, and only if, it turns a bag into a table")


class EstimatorContract(AppliedContract):
    def apply(self, operator: Any, state: State, blocks: Blocks) -> np.ndarray:
        risk, patients = np.asarray(operator.predict(blocks, state)), len(next(iter(blocks.values())))
        require(risk.shape in ((patients,), (patients, 1)), f"it gives shape {risk.shape} for {patients} patients")
        return risk.reshape(-1)

    def rows(self, results: np.ndarray, rows: np.ndarray) -> Arrays:
        return {"risk": results[rows]}

    def check_direction(self) -> None:
        require_ranking(self.outcomes.time, self.outcomes.event, self.expected["risk"])


def _take(blocks: Blocks, rows: np.ndarray) -> Blocks:
    return {name: block.take(rows) for name, block in blocks.items()}


def _values(blocks: Blocks) -> Arrays:
    return {name: block.values for name, block in blocks.items()}


def _finite(results: Arrays) -> bool:
    return all(np.isfinite(values).all() for values in results.values())


def _matrices(state: Any) -> Iterator[np.ndarray]:
    if isinstance(state, np.ndarray) and state.ndim == 2 and state.dtype.kind in "iuf":
        yield from (state, state.T)
    elif isinstance(state, dict | list | tuple):
        for item in state.values() if isinstance(state, dict) else state:
            yield from _matrices(item)


def _holds(matrix: np.ndarray, column: np.ndarray) -> bool:
    """Whether a column of the matrix is this one, on any scale."""
    if len(matrix) != len(column):
        return False
    matrix, column = matrix - matrix.mean(0), column - column.mean()
    return bool((np.abs(column @ matrix) > 0.999 * np.linalg.norm(matrix, axis=0) * np.linalg.norm(column)).any())
