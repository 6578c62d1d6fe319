"""CSV and TSV, as spreadsheets and people write them."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from string import ascii_uppercase
from typing import NamedTuple

from git_evolve.errors import ConfigError
from git_evolve.records import counted

_SEPARATORS = ",;\t"
_LOOKED_AT = 12
"""The number of opening rows in which the header is looked for."""
_COMPARED = 1000
_USUAL_NAME = re.compile(
    r"(?i)(?<![a-z])(?:id|question|input|prompt|text|query|answer|output|expected|label|target)s?"
    r"(?![a-z])"
)
_TOTAL = re.compile(
    r"(?i)\W*(?:(?:grand|sub|overall)[- ]?)?(?:totals?|totale?|totaal|sum|summe|gesamt|somme|"
    r"average|avg|mean|overall|合計|合计|总计|итого)(?: \(?\d+(?: \w+)?\)?| (?:tasks|rows))?\W*"
)
_UNNAMED = re.compile(r"(?i)[-\u2013\u2014#]?|[(\[][\w /%]+[)\]]|text|str|string|units?")
"""How a row of units or totals starts, where a task has its id or its question."""
_LONGEST_NAME = 8
"""The most words in a column's name. A form may use its questions as names."""


class _Line(NamedTuple):
    number: int
    cells: list[str]
    after_gap: bool

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def has_id(self) -> bool:
        return any(cell.strip().lower() == "id" for cell in self.cells)


def read_table(name: str, text: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields each row below the header, with its file and line."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    options = _SEPARATORS
    if name.lower().endswith(".tsv") and not _is_misnamed(name, text):
        options = "\t"
    if declared := re.match(r'"?sep=([^"\r\n])"?(?=[\r\n])', text):
        options, text = declared[1], text[declared.end() :]
    separator = max(options, key=lambda option: _fit(name, text, option))
    titles = _titles(_opening(name, text, separator))
    if not (lines := list(_lines(name, text, separator))[titles:]):
        return
    first, *rows = lines
    header = _header(f"{name}:{first.number}", first.cells, rows, separator)
    for row in rows[:1] + rows[-1:]:
        if _is_summary(row, [other for other in rows if other is not row]):
            raise ConfigError(
                f"{name}:{row.number}: looks like a row of units or totals. Delete it or, if it "
                "is a task, move it between two other tasks."
            )
    for number, cells, _ in rows:
        if len(cells) < len(header) or any(cell.strip() for cell in cells[len(header) :]):
            raise ConfigError(
                f"{name}:{number}: has {counted(len(cells), 'cell')}, but the header on line "
                f"{first.number} names {len(header)}. Give every cell; quote cells that hold "
                f"{separator!r}."
            )
        if cells == first.cells:
            raise ConfigError(f"{name}:{number}: repeats the header. Delete this row.")
        yield f"{name}:{number}", dict(zip(header, cells, strict=False))


def _header(place: str, cells: Sequence[str], rows: Sequence[_Line], separator: str) -> list[str]:
    header = [cell.strip() for cell in cells]
    while not header[-1]:
        header.pop()
    if any("\0" in cell for cell in header):
        raise ConfigError(f"{place}: holds a null character. Save the file as UTF-8.")
    if _is_a_task(header, [row.cells for row in rows[:_COMPARED]]):
        raise ConfigError(
            f"{place}: looks like a task, so the file has no header. Add a line above it that "
            f"names the columns, such as: {separator.join(_usual_names(header))}"
        )
    if not header[0] and all(row.cells[0].isdecimal() for row in rows):
        header[0] = "index"  # as pandas saves its row numbers
    if not all(header) or len(set(header)) < len(header):
        raise ConfigError(f"{place}: the header must give each column a name of its own.")
    return header


def _is_summary(row: _Line, others: Sequence[_Line]) -> bool:
    """Whether a first or last row may hold units or totals, which would be run as a task."""
    cells = [cell.strip() for cell in row.cells]
    if len(others) < 2 or any(map(_is_sentence, cells)):
        return False
    for index, cell in enumerate(cells):
        column = [other.cells[index].strip() for other in others if other.cells[index:]]
        if column.count(cell) > 1 or not column:
            continue
        is_among_words = all(re.fullmatch("[a-z]+", word) for word in (cell, *column))
        if _TOTAL.fullmatch(cell) and not is_among_words:
            return True
        if not cell and all(map(_is_sentence, column)):
            return True
        is_above_numbers = _shape(cell) != "0" and set(map(_shape, column)) == {"0"}
        if index == 0 and (is_above_numbers or (_UNNAMED.fullmatch(cell) and not is_among_words)):
            return True
    return False


def _is_a_task(first: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether more cells of the first row are like those below them than are like names."""
    if list(first) == [str(number) for number in range(len(first))]:
        return False  # as pandas saves columns that have no names
    columns = ([row[n].strip() for row in rows if row[n:]] for n in range(len(first)))
    # The option in the column `A` may well be `A`.
    cells = [*("" if re.fullmatch("[A-Z]", cell) else cell for cell in first[:-1]), first[-1]]
    return sum(map(_likeness, cells, columns)) > 0


def _likeness(cell: str, column: Sequence[str]) -> int:
    """Above 0 if the cell is like the values of its column, and below 0 if it is like a name."""
    if not (cell and (column := list(filter(None, column)))):
        return 0

    def most(test: Callable[[str], object]) -> bool:
        return 2 * sum(map(bool, map(test, column))) > len(column)

    if _USUAL_NAME.search(cell) and len(cell.split()) <= _LONGEST_NAME:
        return -2 if " " not in cell and most(_is_sentence) else -1
    if re.search(r"\d", cell) and most(lambda value: _shape(value) == _shape(cell)):
        return 1
    if _is_sentence(cell) and most(_is_sentence):
        return 1
    if cell in column:
        return 1
    # One word above sentences, or words above figures.
    is_apart = " " not in cell and most(_is_sentence)
    return -2 if is_apart or not any(re.search(r"[^\W\d]", value) for value in column) else 0


def _shape(cell: str) -> str:
    return re.sub(r"-?\d[\d.,]*", "0", cell)


def _is_sentence(cell: str) -> bool:
    return len(cell.split()) >= (3 if cell.endswith(("?", ".")) else 4)


def _usual_names(cells: Sequence[str]) -> list[str]:
    between = max(len(cells) - 2, 0)
    if between > 1 and cells[-1] in list(ascii_uppercase[:between]):
        return ["question", *ascii_uppercase[:between], "answer"]
    return ["question", *(f"column{n + 2}" for n in range(between)), "answer"][: len(cells)]


def _is_misnamed(name: str, text: str) -> bool:
    """Whether a .tsv file has no tab, and a header with an id between other separators."""
    return "\t" not in text and any(_fit(name, text, option)[0] for option in _SEPARATORS)


def _lines(name: str, text: str, separator: str) -> Iterator[_Line]:
    source = io.StringIO(text, newline="")
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    after_gap, start = False, 1
    try:
        for cells in reader:
            line = _Line(start, cells, after_gap)
            after_gap, start = not line.filled, reader.line_num + 1
            if line.filled:
                yield line
    except csv.Error as error:
        raise ConfigError(f"{name}:{start}: {error}. Check the quotes.") from None


def _opening(name: str, text: str, separator: str) -> list[_Line]:
    lines: list[_Line] = []
    try:
        for line in islice(_lines(name, text[:1_000_000], separator), _LOOKED_AT):
            lines.append(line)
    except ConfigError:
        pass  # either the wrong separator, or a fault that reading the rows will name
    return lines


def _titles(lines: list[_Line]) -> int:
    """Counts the rows that stand above the header."""
    if not lines or lines[0].has_id:
        return 0
    for index, line in enumerate(lines[:-1]):
        # A row of data may hold the word id, but is neither wider than its header nor set apart.
        is_wider = all(above.filled < line.filled for above in lines[:index])
        if index and line.has_id and (is_wider or line.after_gap):
            return index
    index = next((i for i, line in enumerate(lines) if line.filled > 1), 0)
    # One cell above a table is its title; above one ragged row, it is the header.
    table = lines[index:]
    is_table = len(table) > 1 and all(len(line.cells) >= table[0].filled for line in table)
    return index if is_table else 0


def _fit(name: str, text: str, separator: str) -> tuple[bool, int]:
    """Ranks a separator by the header that it gives, so that commas in prose do not count."""
    lines = _opening(name, text, separator)
    header = lines[_titles(lines)] if lines else _Line(0, [], False)
    return header.has_id and header.filled > 1, header.filled
