"""Fitting a new cohort to a model's inputs, and refusing one that does not suit them."""

from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np

from fusionkit.cohort.cohort import Cohort
from fusionkit.errors import InputError, listing, located
from fusionkit.plugin.blocks import Block
from fusionkit.prediction.profile import describe_columns
from fusionkit.prediction.saved_model import SavedModel
from fusionkit.prediction.scale import ENOUGH_ROWS, off_scale

# The largest share of an input's effect on the predictions that may be lost. At this share, what is left still has a
# correlation of about 0.9 with the whole.
MOST_LOST = 0.2
_MADE_UP_PATIENTS = 128
_WAYS_OUT = "to predict without an input, leave it out of the cohort; `fusionkit predict --force` uses data as they are"


class Match:
    """`cohort` is the patients who have any of the model's inputs, and `blocks` those inputs, ready to predict from.

    A feature counts by what it does to the predictions, which is measured on made-up patients. So one that selection
    dropped, or whose coefficient is zero, does not count at all. With `force`, doubts are notices and not errors.
    """

    def __init__(self, saved: SavedModel, cohort: Cohort, force: bool = False) -> None:
        self.saved = saved
        self.inputs = saved.inputs
        self.notices: list[str] = []
        self.doubts: list[str] = []
        with located(cohort.name):
            self.cohort = self._with_inputs(cohort)
            self.blocks = {name: self._block(name) for name in saved.profiles}
            if self.doubts and not force:
                raise InputError(*self.doubts, _WAYS_OUT)
        self.notices += self.doubts

    def _with_inputs(self, cohort: Cohort) -> Cohort:
        names = list(self.saved.profiles)
        for name in (name for name in names if name not in cohort.blocks):
            columns = set(self.inputs.columns(name))
            for other, block in cohort.blocks.items():
                if other not in names and 2 * len(columns.intersection(block.features)) > len(columns):
                    self.doubts.append(f"'{other}' has the features of the model's '{name}'; give it that name")
        present = [cohort.blocks[name].present for name in names if name in cohort.blocks]
        if not np.any(present):
            missing = f"has none of the model's inputs ({listing(names)}), only {listing(cohort.blocks)}"
            raise InputError(missing, *self.doubts)
        return cohort.without({"has none of the model's inputs": ~np.any(present, axis=0)})

    def _block(self, name: str) -> Block:
        profile, read = self.saved.profiles[name], self.cohort.blocks.get(name)
        absent = len(self.cohort) - (0 if read is None else int(read.present.sum()))
        if absent:
            untried = "" if profile.absent else ". Every training patient had it, so trust these predictions less"
            self.notices.append(f"'{name}' is absent for {absent:,} of {len(self.cohort):,} patients{untried}")
        if read is None or absent == len(self.cohort):
            features, offsets = self.inputs.features(name), np.zeros(1, int) if profile.is_bag else None
            nobody = Block(np.zeros((0, len(features)), np.float32), features, np.zeros(0, bool), profile.kind, offsets)
            return nobody.spread(np.zeros(absent, bool))
        if read.is_bag != profile.is_bag:
            raise InputError(f"'{name}' needs `bag: {str(profile.is_bag).lower()}`, as in training")
        block = self.inputs.take_in(name, replace(read, kind=profile.kind))
        values = block.only_present().values
        lacking = self._lacking(name, read, values)
        self._check_scale(name, values)
        gaps = np.isnan(block.values)
        if gaps.any() and not self.inputs.fills_gaps(name):
            if count := int(gaps[:, ~lacking].sum()):
                self.notices.append(f"'{name}': the recipe imputes nothing, so {count:,} gaps got the training median")
            return block.with_values(np.where(gaps, profile.median, block.values))
        return block

    def _lacking(self, name: str, read: Block, values: np.ndarray) -> np.ndarray:
        """Which features the cohort has no usable values for. Those that matter are reported."""
        profile, features = self.saved.profiles[name], self.inputs.features(name)
        unusable = set(self.inputs.columns(name)).difference(read.features) | self._relabelled(name, read)
        indicators = tuple(f"{column}=" for column in unusable.intersection(profile.labels))
        lacking = np.array([feature in unusable or feature.startswith(indicators) for feature in features], bool)
        gaps, usual = np.isnan(values), profile.observed > 0.5
        if len(values) >= ENOUGH_ROWS:
            lacking |= gaps.all(0) & usual
        if lacking.any() and (lost := self._lost(name, lacking, profile.median[lacking])):
            self._report_lacking(name, read, lacking, lost)
        expected = usual & ~lacking
        if not profile.is_bag and (sparse := 2 * gaps[:, expected].sum(1) > expected.sum()).any():
            patients = listing(self.cohort.patients[read.present][sparse])
            self.notices.append(f"'{name}': most values are missing, and were filled in, for {patients}")
        return lacking

    def _report_lacking(self, name: str, read: Block, lacking: np.ndarray, lost: float) -> None:
        features, share = self.inputs.features(name), f"carry {_percent(lost)} of the effect of '{name}'"
        message = f"'{name}' lacks {lacking.sum():,} of the {len(features):,} training features"
        if lost <= MOST_LOST:
            self.notices.append(f"{message} ({listing(compress(features, lacking))}), which {share} and were filled in")
            return
        culprits = listing(self._weighty(name, lacking, self.saved.profiles[name].median[None]))
        # Other spellings or identifiers are the usual cause, and a few examples show that.
        unknown = sorted(set(read.features).difference(self.inputs.columns(name)))
        others = f". It has others that training had not: {listing(unknown, 3)}" if unknown else ""
        self.doubts.append(f"{message} (such as {culprits}), which {share}; the limit is {MOST_LOST:.0%}{others}")

    def _relabelled(self, name: str, read: Block) -> set[str]:
        """The categorical columns in which most patients have a label that no training patient had."""
        columns = set()
        for column, known in self.saved.profiles[name].labels.items():
            if column not in read.levels:
                continue
            codes = read.only_present().values[:, read.features.index(column)]
            labels = np.array(read.levels[column], object)[codes[~np.isnan(codes)].astype(int)]
            if new := [label for label in labels if label not in known]:
                message = (
                    f"'{name}', column '{column}': {len(new):,} values have labels ({listing(sorted(set(new)))}) that "
                    f"training had not ({listing(known)}), and count as its commonest"
                )
                self.notices.append(message)
                columns |= {column} if 2 * len(new) > len(labels) else set()
        return columns

    def _check_scale(self, name: str, values: np.ndarray) -> None:
        profile, features = self.saved.profiles[name], self.inputs.features(name)
        seen = describe_columns(values)
        off = off_scale(values, seen, profile)
        if not off.any():
            return
        # The same made-up patients, at the same quantiles of the new values.
        quantiles = np.where(np.isnan(seen[0]), profile.quantiles, seen[0])
        moved = self.inputs.made_up(
            {**self.saved.profiles, name: replace(profile, quantiles=quantiles)}, _MADE_UP_PATIENTS
        )[name].values
        if not (lost := self._lost(name, off, moved[:, off])):
            return
        if lost > MOST_LOST:
            # A recipe that normalises each patient may undo a change to all features, though not one to some of them.
            lost = min(lost, self._lost(name, np.ones_like(off), moved))
        culprits = self._weighty(name, off, moved) if lost > MOST_LOST else list(compress(features, off))
        column = features.index(culprits[0])
        now, then = values[:, column], profile.quantiles[:, column]
        message = (
            f"'{name}' is on another scale than in training in {off.sum():,} of {len(features):,} features "
            f"({listing(culprits)}): '{culprits[0]}' runs from {np.nanmin(now):.4g} to {np.nanmax(now):.4g}, and ran "
            f"from {then[0]:.4g} to {then[-1]:.4g}"
        )
        if lost > MOST_LOST:
            self.doubts.append(f"{message}. Give it the units and normalisation of the training data")
        else:
            self.notices.append(f"{message}. That changes the predictions little")

    def _lost(self, name: str, columns: np.ndarray, values: np.ndarray) -> float:
        """The effect of putting `values` in these columns, as a share of the effect of blanking the whole input."""
        change = self._change(name, columns, values)
        median = self.saved.profiles[name].median
        return change and change / max(self._change(name, np.ones(len(median), bool), median), change)

    def _weighty(self, name: str, columns: np.ndarray, values: np.ndarray) -> list[str]:
        """A few of the columns that matter, found by following the half that matters more."""
        suspects = np.flatnonzero(columns)
        while len(suspects) > 3:
            suspects = max(np.array_split(suspects, 2), key=lambda half: self._change(name, half, values[:, half]))
        changes = {index: self._change(name, np.array([index]), values[:, [index]]) for index in suspects}
        return [self.inputs.features(name)[index] for index in suspects if changes[index] or not any(changes.values())]

    def _change(self, name: str, columns: np.ndarray, values: np.ndarray) -> float:
        """The mean squared change in the made-up patients' predictions."""
        changed = self._made_up[name].values.copy()
        changed[:, columns] = values
        try:
            after = self._predict(self._made_up | {name: self._made_up[name].with_values(changed)})
        except (FloatingPointError, InputError):
            return float(np.finfo(np.float32).max)
        return float(np.mean((after - self._before) ** 2))

    def _predict(self, blocks: dict[str, Block]) -> np.ndarray:
        return np.hstack(list(self.inputs.predict(blocks).values()), dtype=float)

    @cached_property
    def _made_up(self) -> dict[str, Block]:
        return self.inputs.made_up(self.saved.profiles, _MADE_UP_PATIENTS)

    @cached_property
    def _before(self) -> np.ndarray:
        return self._predict(self._made_up)


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else f"about {share:.0%}"
