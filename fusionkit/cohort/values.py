"""A table's cells as numbers: measurements, stages and grades, and codes for categories."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fusionkit.cohort.tables import Table
from fusionkit.errors import InputError, listing

MAX_LEVELS = 100
_MISSING = re.compile(
    r"|na|n/a|n\.a\.|<na>|-?nan|nat|null|unknown|missing|not reported|not available|[.?]|'?-+|#n/a|#[a-z/0]+[!?]|\[.*\]"
)
_COMMA_DECIMAL = re.compile(r"[+-]?(\d{1,3}(\.\d{3})+|\d*),\d+(e[+-]?\d+)?")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_GROUPED_DECIMAL = re.compile(r"[+-]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})")
_RANK = re.compile(r"(?:(?:figo |ajcc )?stage|grade|g|[pc]?[tnm])?[\s_:-]*(0|iv|i{1,3}|[1-4]|x)(?:[abcs]\d?|\.0)?")
_ROMAN = {"i": 1.0, "ii": 2.0, "iii": 3.0, "iv": 4.0, "x": np.nan}


@dataclass
class Values:
    """`numbers` has a table's shape. A categorical column holds positions in its `levels`."""

    numbers: np.ndarray
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def read_values(table: Table, categorical: Collection[str] = (), ordinal: bool = False) -> Values:
    """Reads every column. `ordinal` treats all as stages, whatever their names."""
    forced = {table.column(name) for name in categorical}
    names = table.cells.columns
    is_text = np.array([dtype.kind not in "biuf" for dtype in table.cells.dtypes], bool) | names.isin(forced)
    if not is_text.any():
        return Values(table.cells.to_numpy(float, na_value=np.nan))
    values = Values(np.empty(table.cells.shape))
    values.numbers[:, ~is_text] = table.cells.loc[:, ~is_text].to_numpy(float, na_value=np.nan)
    codes, words = distinct_words(table.cells.loc[:, is_text].to_numpy(object))
    numbers = _numbers(words, table)
    values.numbers[:, is_text] = numbers[codes]
    is_word = (np.isnan(numbers) & (words != ""))[codes]
    for index in np.flatnonzero(is_word.any(0) | names[is_text].isin(forced)):
        position = int(np.flatnonzero(is_text)[index])
        name, text = names[position], words[codes[:, index]]
        if name not in forced:
            if (ordinal or re.search("stage|grad", name.casefold())) and _read_ranks(values, position, text, table):
                continue
            if not any(value.isalpha() for value in text) or 2 * is_word[:, index].sum() < (text != "").sum():
                _refuse_stray_text(table, name, is_word[:, index], text)
        _read_categories(values, position, text, table)
    return values


def distinct_words(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cells as positions in a list of trimmed lower-case words, where "" is any spelling of a missing value."""
    codes, distinct = pd.factorize(cells.ravel())
    trimmed = (str(value).strip().casefold().replace("\N{MINUS SIGN}", "-") for value in [*distinct, ""])
    return codes.reshape(cells.shape), np.array(["" if _MISSING.fullmatch(word) else word for word in trimmed], object)


def read_numbers(table: Table, name: str) -> np.ndarray:
    """A column in which any text is a mistake."""
    codes, words = distinct_words(table.cells[name].to_numpy(object))
    numbers = _numbers(words, table)[codes]
    for row in np.flatnonzero(np.isnan(numbers) & (words[codes] != ""))[:1]:
        raise InputError(f"{table.where(row, name)}: '{table.cells[name].iloc[row]}' is not a number")
    return numbers


def _numbers(words: np.ndarray, table: Table) -> np.ndarray:
    decimal = table.decimal or _decimal_mark([word for word in words if "," in word], table)

    def number(word: str) -> float:
        if decimal == "," and (_COMMA_DECIMAL.fullmatch(word) or _GROUPED["."].fullmatch(word)):
            word = word.replace(".", "").replace(",", ".")
        elif "," in word and (_GROUPED[","].fullmatch(word) or _GROUPED_DECIMAL.fullmatch(word)):
            word = word.replace(",", "")
        try:
            return np.nan if "_" in word else float(word)
        except ValueError:
            return {"true": 1.0, "false": 0.0}.get(word, np.nan)

    return np.fromiter(map(number, words), float, len(words))


def _decimal_mark(with_commas: list[str], table: Table) -> str:
    candidates = [word for word in with_commas if _COMMA_DECIMAL.fullmatch(word)]
    if not candidates or any(map(_GROUPED_DECIMAL.fullmatch, with_commas)):
        return "."
    if all(map(_GROUPED[","].fullmatch, candidates)):
        raise InputError(
            f"{table.name}: the comma in '{candidates[0]}' may mark decimals or thousands. "
            'Add `decimal: ","` or `decimal: "."` to this file\'s entry in the cohort'
        )
    return ","


def _read_ranks(values: Values, position: int, text: np.ndarray, table: Table) -> bool:
    """Reads 'Stage IIIA', 'III', 'G3' and 3 as 3, if nearly all of the column is written so."""
    matches = {word: _RANK.fullmatch(word) for word in set(text) - {""}}
    ranks = {word: _ROMAN.get(match[1]) or float(match[1]) for word, match in matches.items() if match}
    others = sorted(set(matches) - set(ranks))
    if np.isin(text, others).sum() > 0.05 * (text != "").sum():
        return False
    values.numbers[:, position] = [ranks.get(word, np.nan) for word in text]
    if others:
        name = table.cells.columns[position]
        values.notices.append(f"{table.name}, column '{name}': not a rank, so read as missing: {listing(others)}")
    return True


def _refuse_stray_text(table: Table, name: str, is_word: np.ndarray, text: np.ndarray) -> None:
    """Numbers with a few words among them, or all with a unit or sign attached, are not categories."""
    if 2 * is_word.sum() < (text != "").sum() or all(re.match(r"[<>$~(]?\s*-?\d", word) for word in text[is_word]):
        row = int(np.argmax(is_word))
        raise InputError(
            f"{table.where(row, name)}: '{table.cells[name].iloc[row]}' is not a number. Correct it, leave it "
            f"empty, or write `categorical: [{name}]` if the column holds labels"
        )


def _read_categories(values: Values, position: int, text: np.ndarray, table: Table) -> None:
    name = table.cells.columns[position]
    labels = [re.sub(r"^(-?\d+)\.0$", r"\1", word) for word in text]
    levels = sorted(set(labels) - {""})
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{table.name}, column '{name}': has {len(levels)} different labels ({listing(levels, 3)}); the limit is "
            f"{MAX_LEVELS}. List the columns to use under `columns`"
        )
    code_of = {level: code for code, level in enumerate(levels)}
    values.numbers[:, position] = [code_of.get(label, np.nan) for label in labels]
    values.levels[name] = tuple(levels)
