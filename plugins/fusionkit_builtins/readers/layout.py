"""Finding the header among a table's first rows."""

from collections import Counter

from fusionkit import InputError

SAMPLE_ROWS = 30
# A row's line number, and its cells.
Row = tuple[int, list[str]]


def regularity(sample: list[Row]) -> tuple[int, int]:
    """How many rows have the commonest length (or, like R's header, one cell less), and that length."""
    lengths = Counter(len(cells) for _, cells in sample if len(cells) > 1)
    width = max(lengths, key=lambda length: (lengths[length], length), default=0)
    return lengths[width] + min(lengths[width - 1], 1), width


def find_header(sample: list[Row]) -> Row:
    _, width = regularity(sample)
    if not width:
        raise InputError("is not a table: it needs a header and rows, split by commas, tabs or semicolons")
    # One full row that starts with # is a header; several are comments.
    if sum(cells[0].startswith("#") and len(cells) == width for _, cells in sample) > 1:
        sample = [row for row in sample if not row[1][0].startswith("#")]
    for index, (line, cells) in enumerate(sample):
        below = [row for _, row in sample[index + 1 :]]
        if len(cells) == width - 1 and below and not cells[0].startswith("#") and _is_short_header(below):
            # Either each row ends in a separator, or R left the row names without a name.
            cells = ["", *cells] if any(row[-1].strip() for row in below) else [*cells, ""]
        while len(cells) > width and not cells[-1].strip():
            cells = cells[:-1]
        named, filled = [cell for cell in cells[1:] if cell.strip()], sum(map(bool, below[0] if below else []))
        is_title = not named or (2 * len(named) < width - 1 and 2 * filled > width + len(named))
        if len(cells) == width and not is_title:
            if all(map(is_number, named)) and any(float(cell.replace(",", ".")) % 1 for cell in named):
                raise InputError(f"line {line} should be a header, but holds numbers; add a row of column names")
            return line, [cell.strip() for cell in cells]
        if len(cells) > width and len(named) >= width and not cells[0].startswith("#") and not _is_names(below):
            raise InputError(f"the header in line {line} has {len(cells)} names, but most rows have {width} values")
    raise InputError(f"no header with {width} names was found above the rows")


def _is_short_header(below: list[list[str]]) -> bool:
    """False if the real header comes next. Then this row is a note that happens to be one cell shorter."""
    return len(below[0]) == max(map(len, below)) and not _is_names(below[:2], above_numbers=True)


def _is_names(rows: list[list[str]], above_numbers: bool = False) -> bool:
    """Whether the first of the rows has no numbers, and optionally a later one has."""
    has_numbers = [any(is_number(cell) or cell.strip() in ("", "NA") for cell in row[1:]) for row in rows[:2]]
    return bool(rows) and not has_numbers[0] and (not above_numbers or any(has_numbers))


def is_number(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return True
