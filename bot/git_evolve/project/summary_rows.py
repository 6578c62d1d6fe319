"""The rows of a table that describe its other rows: units below the header, totals at the end."""

import re
from collections.abc import Sequence
from statistics import fmean

Cells = Sequence[str]

_BRACKETED = re.compile(r"[(\[][^,\"']{1,20}[)\]]")
_UNIT = re.compile(
    r"(?i)[-\u2013\u2014%#$€£¥]|(?:in )?(?:units?|text|str|string|int|integer|float|number|bool|"
    r"boolean|date|count|points|percent|tokens|usd|eur|gbp|dollars|euros|[kcm]?[mgl]|m?s|sec|min|h|"
    r"seconds|minutes|hours|days|years|km/h|m/s|°[cf]|pcs)"
)
_TOTAL = re.compile(
    r"(?i)\W*(?:(?:grand|sub|overall)[- ]?)?(?:totals?|totale?|totaal|sum|summe|gesamt|somme|"
    r"average|avg|mean|overall|合計|合计|总计|итого)(?: \(?\d+(?: \w+)?\)?| (?:tasks|rows))?\W*"
)
_FIGURE = re.compile(r"[-+]?[$€£]?\d[\d.,\s]*[%€]?|=[A-Z]+\(.*\)")
_MOST_TOTALS = 3


def summary_rows(rows: Sequence[Cells]) -> dict[int, str]:
    """What each one holds, by its index. A row that could be a task is none."""
    rows = [[cell.strip() for cell in row] for row in rows]
    found = {0: "units"} if len(rows) > 2 and _is_units(rows[0], rows[1:]) else {}
    first = len(found)
    for end in range(max(len(rows) - _MOST_TOTALS, first + 2), len(rows)):
        if all(_is_total(row, rows[first:end]) for row in rows[end:]):
            return found | dict.fromkeys(range(end, len(rows)), "totals")
    return found


def _columns(row: Cells, others: Sequence[Cells]) -> list[tuple[str, list[str]]]:
    """Each cell, with the filled cells of its column."""
    return [(cell, [r[n] for r in others if r[n:] and r[n]]) for n, cell in enumerate(row)]


def _is_units(row: Cells, below: Sequence[Cells]) -> bool:
    if not all(len(cell) < 25 for cell in row):
        return False
    signs = []
    for cell, column in _columns(row, below):
        if not cell:
            continue
        is_over_figures = bool(column) and all(map(_FIGURE.fullmatch, column))
        if _FIGURE.fullmatch(cell) or not (is_over_figures or _is_unit(cell)):
            return False
        # In a suite about units, the other rows hold them too.
        signs.append(is_over_figures or not (any(map(_is_unit, column)) or _fits(cell, column)))
    return any(signs) and (len(row) > 1 or bool(_BRACKETED.fullmatch(row[0])))


def _is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell) or _BRACKETED.fullmatch(cell))


def _is_total(row: Cells, above: Sequence[Cells]) -> bool:
    words = [cell for cell in row if cell and cell != "-" and not _FIGURE.fullmatch(cell)]
    if not all(map(_TOTAL.fullmatch, words)):
        return False
    columns = _columns(row, above)
    has_gap = any(cell in ("", "-") and len(column) == len(above) for cell, column in columns)
    has_gap = has_gap or len(row) < len(above[0])
    adds_up = any(_sums_up(cell, column) for cell, column in columns)
    adds_up = adds_up or (bool(words) and str(len(above)) in row[1:])
    is_labelled = any(cell in words and not _fits(cell, column) for cell, column in columns)
    return (has_gap or adds_up) if is_labelled else (has_gap and adds_up)


def _fits(cell: str, column: Sequence[str]) -> bool:
    """Whether it is a word among words that are written alike, as `mean` is below `zebra`."""
    words = (other for other in column if other.isalpha() and len(other) > 1)
    return cell.isalpha() and any(word[0].isupper() == cell[0].isupper() for word in words)


def _sums_up(cell: str, column: Sequence[str]) -> bool:
    """Whether it is the column's sum or mean, or a formula."""
    if cell.startswith("="):
        return True
    separators = ({",": ""}, {".": "", ",": "."})
    for marks in (str.maketrans(dict.fromkeys("$€£% \xa0", "") | each) for each in separators):
        try:
            total, *figures = (float(text.translate(marks)) for text in (cell, *column))
        except ValueError:
            continue
        if figures and min(abs(total - sum(figures)), abs(total - fmean(figures))) < 0.051:
            return True
    return False
