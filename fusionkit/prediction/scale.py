"""Which features of new data are plainly on another scale than in training."""

import numpy as np

from fusionkit.prediction.profile import Profile

# With fewer rows, an unusual patient could pass for a change of scale, so a feature must lie much further out.
ENOUGH_ROWS = 10
_FEW_ROWS_REACH = 5
_ENOUGH_FEATURES = 5
_COLLAPSE = 20


def off_scale(values: np.ndarray, seen: tuple[np.ndarray, np.ndarray], profile: Profile) -> np.ndarray:
    """For each feature, whether most of its values lie far outside the training range, or all in a sliver of it.

    `seen` is `describe_columns(values)`.
    """
    least, low, lower, _, upper, high, most = profile.quantiles.astype(float)
    quantiles, observed = seen
    judged, enough = (most > least) & (observed > 0), observed * len(values) >= ENOUGH_ROWS

    def mostly_beyond(floor: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
        return judged & (((values < floor) | (values > ceiling)).mean(0) > observed / 2)

    bulk, reach = np.where(high > low, high - low, most - least), _FEW_ROWS_REACH * (most - least)
    floor = np.where(enough, np.minimum(least, low - bulk), least - reach)
    ceiling = np.where(enough, np.maximum(most, high + bulk), most + reach)
    # One value may be a record by chance, but not most of a patient's values at once.
    records = mostly_beyond(least, most)
    records &= judged.sum() >= _ENOUGH_FEATURES and records.sum() > judged.sum() / 2
    span = quantiles[-1].astype(float) - quantiles[0]
    collapsed = judged & enough & (span > 0) & (_COLLAPSE * span < upper - lower)
    return mostly_beyond(floor, ceiling) | records | collapsed
