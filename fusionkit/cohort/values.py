"""A table's cells as numbers: measurements, stages and grades, and codes for categories."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from fusionkit.cohort.table import Table
from fusionkit.cohort.words import distinct_words, loose_name, whole
from fusionkit.errors import InputError, listing

MAX_LEVELS = 100
_MOST_NUMBERS_AMONG_LABELS = 10
_COMMA_DECIMAL = re.compile(r"[+-]?(\d{1,3}(\.\d{3})+|\d*),\d+(e[+-]?\d+)?")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_GROUPED_DECIMAL = re.compile(r"[+-]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})")
_SPACED = re.compile(r"[+-]?\d{1,3}([ '\N{RIGHT SINGLE QUOTATION MARK}]\d{3})+([.,]\d+)?")
_RANKED_NAME = re.compile(r"stag(e|ing)|grad(e|ing)|(path|clin|ajcc).*_[cp]?[tnm]$|^[cp]?[tnm]$")
_RANK = re.compile(
    r"(?:(?:figo |ajcc |who )?(?:stage|grade)|g|y?[pc]?[tnm])?[\s_:-]*(\d|iv|i{1,3}|x)"
    r"(?:[abcdes]\d?|is|mic?)?(?:\.0+)?(?: ?\(.*\))?"
)
_ROMAN = {"i": 1.0, "ii": 2.0, "iii": 3.0, "iv": 4.0, "x": np.nan}
_IN_SITU = re.compile(r"[pc]?t(is|a)( ?\(.*\))?")
# De-identified data hide the youngest and the oldest ages.
_CAPPED_AGE = re.compile(r"(?:[<>]=? ?(\d+)|(\d+) ?\+)")


@dataclass
class Values:
    """`numbers` has a table's shape. A categorical column holds positions in its `levels`."""

    numbers: np.ndarray
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def read_values(
    table: Table, categorical: Collection[str] = (), ordinal: bool = False, numeric: Collection[str] = ()
) -> Values:
    """Reads every column. `ordinal` treats all as stages, whatever their names; `numeric` ones are never labels."""
    forced = {table.column(name) for name in categorical}
    names, dtypes = table.cells.columns, table.cells.dtypes.tolist()
    is_text = np.array([dtype.kind not in "biuf" for dtype in dtypes], bool) | names.isin(forced)
    if not is_text.any():
        plain = all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in set(dtypes))
        return Values(table.cells.to_numpy() if plain else table.cells.to_numpy(float, na_value=np.nan))
    values = Values(np.empty(table.cells.shape))
    values.numbers[:, ~is_text] = table.cells.loc[:, ~is_text].to_numpy(float, na_value=np.nan)
    cells, positions = table.cells.loc[:, is_text].to_numpy(object), np.flatnonzero(is_text)
    codes, words = distinct_words(cells)
    numbers = _numbers(words, table)
    values.numbers[:, is_text] = numbers[codes]
    is_word = (np.isnan(numbers) & (words != ""))[codes]
    for index in np.flatnonzero(is_word.any(0) | names[is_text].isin(forced)):
        column = _Column(table, values, int(positions[index]), words[codes[:, index]], is_word[:, index])
        if column.name not in forced:
            name, tolerant = loose_name(column.name), column.name in numeric
            if (ordinal or _RANKED_NAME.search(name)) and column.read_ranks(tolerant):
                continue
            if "age" in name.split("_") and column.read_capped_ages():
                continue
            column.refuse_stray_text(always=tolerant)
        column.read_categories(cells[:, index])
    return values


def read_numbers(table: Table, name: str) -> np.ndarray:
    """A column in which any text is a mistake."""
    column = table.cells[name]
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    codes, words = distinct_words(column.to_numpy(object))
    numbers = _numbers(words, table)[codes]
    for row in np.flatnonzero(np.isnan(numbers) & (words[codes] != ""))[:1]:
        raise InputError(f"{table.where(row, name)}: {str(column.iloc[row])!r:.60} is not a number")
    return numbers


def _numbers(words: np.ndarray, table: Table) -> np.ndarray:
    decimal = table.decimal or _decimal_mark(words, table)

    def number(word: str) -> float:
        if decimal == "," and (_COMMA_DECIMAL.fullmatch(word) or _GROUPED["."].fullmatch(word)):
            word = word.replace(".", "").replace(",", ".")
        elif "," in word and (_GROUPED[","].fullmatch(word) or _GROUPED_DECIMAL.fullmatch(word)):
            word = word.replace(",", "")
        try:
            return np.nan if "_" in word else float(word)
        except ValueError:
            if _SPACED.fullmatch(word):
                return float(re.sub(r"[^\d.+-]", "", word.replace(",", ".")))
            return {"true": 1.0, "false": 0.0}.get(word, np.nan)

    return np.fromiter(map(number, words), float, len(words))


def _decimal_mark(words: np.ndarray, table: Table) -> str:
    with_commas = [word for word in words if "," in word]
    candidates = [word for word in with_commas if _COMMA_DECIMAL.fullmatch(word)]
    if any(map(_GROUPED_DECIMAL.fullmatch, with_commas)):
        return "."
    if not all(map(_GROUPED[","].fullmatch, candidates)):
        # A list such as `1,2` among numbers with points is no sign of decimal commas.
        pointed = (word for word in words if re.fullmatch(r"-?\d*\.\d+", word) and not _GROUPED["."].fullmatch(word))
        return "." if sum(1 for _ in pointed) > len(candidates) else ","
    if doubtful := candidates or _points_that_may_group(words):
        raise InputError(
            f"{table.name}: the mark in '{doubtful[0]}' may stand for decimals or for thousands. "
            'Add `decimal: ","` or `decimal: "."` to this file\'s entry in the cohort'
        )
    return "."


def _points_that_may_group(words: np.ndarray) -> list[str]:
    """1.204 and 2.310 among 385 and 962, where no number has another form."""
    if any("." in word and word[-1].isdecimal() and not _GROUPED["."].fullmatch(word) for word in words):
        return []
    grouped = [word for word in words if _GROUPED["."].fullmatch(word)]
    integers = [float(word) for word in words if word.isdecimal()]
    largest = max((float(word.partition(".")[0]) for word in grouped), default=np.inf)
    return grouped if integers and max(integers) < 1000 and np.median(integers) > largest else []


@dataclass
class _Column:
    """A column with words in it. `text` is every cell's word; `is_word` marks those that are not numbers."""

    table: Table
    values: Values
    position: int
    text: np.ndarray
    is_word: np.ndarray

    @property
    def name(self) -> str:
        return self.table.cells.columns[self.position]

    def read_ranks(self, tolerant: bool) -> bool:
        """Reads 'Stage IIIA', 'III', 'G3', 'pT3b' and 3 as 3, if nearly all of the column is written so."""
        matches = {word: _RANK.fullmatch("0" if _IN_SITU.fullmatch(word) else word) for word in set(self.text) - {""}}
        ranks = {word: _ROMAN.get(match[1]) or float(match[1]) for word, match in matches.items() if match}
        others = sorted(set(matches) - set(ranks))
        if not tolerant and np.isin(self.text, others).sum() > 0.05 * (self.text != "").sum():
            return False
        self.values.numbers[:, self.position] = [ranks.get(word, np.nan) for word in self.text]
        if others:
            self._notice(f"not a rank, so read as missing: {listing(others)}")
        return True

    def read_capped_ages(self) -> bool:
        matches = [_CAPPED_AGE.fullmatch(word) for word in self.text[self.is_word]]
        ages = [float(match[1] or match[2]) for match in matches if match]
        # With few different ages, these are the names of age groups.
        if len(ages) < len(matches) or len(set(self.text[~self.is_word])) <= _MOST_NUMBERS_AMONG_LABELS:
            return False
        self.values.numbers[self.is_word, self.position] = ages
        self._notice(f"read as the bound itself: {listing(sorted(set(self.text[self.is_word])))}")
        return True

    def refuse_stray_text(self, always: bool) -> None:
        """Numbers with words among them, or all with a unit or sign attached, are not categories."""
        numbers = self.text[~self.is_word & (self.text != "")]
        mostly_numbers = len(numbers) > self.is_word.sum() or len(set(numbers)) > _MOST_NUMBERS_AMONG_LABELS
        if always or mostly_numbers or all(re.match(r"\W{0,3}\d", word) for word in self.text[self.is_word]):
            row = int(np.argmax(self.is_word))
            raise InputError(
                f"{self.table.where(row, self.name)}: {str(self.table.cells.iloc[row, self.position])!r:.60} is not a "
                f"number. Correct it, leave it empty, or write `categorical: [{self.name}]` if the column holds labels"
            )

    def read_categories(self, cells: np.ndarray) -> None:
        labels = [whole(word) for word in self.text]
        if "+" in labels:  # Then a dash is a negative result, not a gap.
            labels = ["-" if str(cell).strip() == "-" else label for cell, label in zip(cells, labels, strict=True)]
        levels = sorted(set(labels) - {""})
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"{self.table.name}, column '{self.name}': has {len(levels)} different labels ({listing(levels, 3)}); "
                f"the limit is {MAX_LEVELS}. List it under `drop`, or list the columns to use under `columns`"
            )
        code_of = {level: code for code, level in enumerate(levels)}
        self.values.numbers[:, self.position] = [code_of.get(label, np.nan) for label in labels]
        self.values.levels[self.name] = tuple(levels)

    def _notice(self, text: str) -> None:
        self.values.notices.append(f"{self.table.name}, column '{self.name}': {text}")
