"""Cells and names as comparable words."""

import re
import unicodedata

import numpy as np
import pandas as pd

_MISSING = re.compile(
    r"|na|n/a|n\.a\.|<na>|-?nan|nat|null|unknown|missing|not[ _](reported|available|applicable|collected|evaluated)"
    r"|[.?]|'?-+|[\N{EN DASH}\N{EM DASH}]|#n/a|#[a-z/0]+[!?]|\[[a-z ]*\]"
)
_BETWEEN_WORDS = re.compile(r"[\W_]+")
_INVISIBLE = dict.fromkeys(map(ord, "\0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"))


def plain(text: str) -> str:
    """Trimmed, in lower case, and with one spelling for each character."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE).replace("\N{MINUS SIGN}", "-")
    return text.strip().casefold()


def whole(word: str) -> str:
    """`male.` as `male`, and `3.0` as `3`: a spreadsheet or pandas writes a code so in a column that has gaps."""
    return re.sub(r"^(-?\d+)[.,]0+(e\+00)?$", r"\1", word).removesuffix(".")


def loose_id(identifier: str) -> str:
    """What stays the same when a program changes case, writes dots for dashes, drops leading zeros or, as R does,
    puts an X before a digit.
    """
    key = re.sub(r"^x(?=\d)", "", re.sub(r"[\s._\N{EN DASH}-]+", "-", whole(plain(identifier))))
    return (key.lstrip("0") or "0") if key.isdecimal() else key


def loose_name(name: str) -> str:
    return _BETWEEN_WORDS.sub("_", plain(name)).strip("_")


def distinct_words(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cells as positions in a list of `plain` words, where "" is any spelling of a missing value."""
    try:
        codes, distinct = pd.factorize(cells.ravel())
    except TypeError:  # Cells that hold lists or arrays.
        codes, distinct = pd.factorize(np.array([str(cell) for cell in cells.ravel()], object))
    words = (_spelled(value) if isinstance(value, float) else plain(str(value)) for value in [*distinct, ""])
    return codes.reshape(cells.shape), np.array(["" if _MISSING.fullmatch(word) else word for word in words], object)


def _spelled(number: float) -> str:
    """A cell that is already a number must not look like 1.204 typed for a thousand, nor hide that others do."""
    text = str(number)
    return text + "0" if text[-4:-3] == "." and "e" not in text else text.removesuffix(".0")


def column_words(column: pd.Series) -> np.ndarray:
    """One word a cell, for comparing labels."""
    codes, words = distinct_words(column.to_numpy(object))
    return np.array([whole(word) for word in words], object)[codes]


def id_texts(values: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    texts = [str(int(value) if isinstance(value, float) and value.is_integer() else value) for value in distinct]
    return np.array([*(text.translate(_INVISIBLE).strip() for text in texts), ""], object)[codes]
