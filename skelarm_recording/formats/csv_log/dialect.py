"""Find a text table's encoding, separator and header, and read its rows."""

from __future__ import annotations

import collections
import csv
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.csv_log.cells import is_comment, is_gap, is_number
from skelarm_recording.formats.csv_log.clock import time_rank
from skelarm_recording.formats.csv_log.dates import is_time_of_day
from skelarm_recording.formats.csv_log.units import to_si
from skelarm_recording.formats.formulas import unescape_formula
from skelarm_recording.text import text_encoding

MAX_COLUMNS = 20_000
MAX_LINE_CHARS = 1 << 20
#: The rows that the separator, the decimal mark and the kind of each column are judged by.
SAMPLE_ROWS = 200
SAMPLE_BYTES = 1 << 18
#: In order of preference, as a decimal comma or a name with a space splits a line too.
_SEPARATORS = ('\t', ';', '|', ',', ' ')
_UNIT_CELL = re.compile(
    r'[\[(].*[\])]|([mnu\u00b5]?s|sec|rad|deg|\u00b0|[mc]?m|N[ *.]?m?|[AVW%-])(/s.*)?|'
)

#: A row's line number and cells. A named tuple for each row would slow the reading.
NumberedRow = tuple[int, list[str]]


class _Trial(NamedTuple):
    """A file's first lines, split at one separator: how well that fits, and where data begin."""

    separator: str
    score: float = 0.0
    above: Sequence[NumberedRow] = ()
    data: Sequence[NumberedRow] = ()


class Dialect(NamedTuple):
    """A file's encoding, separator and header. `names` are ``1``, ``2``... with no header."""

    path: Path
    encoding: str
    separator: str
    names: list[str]
    header: list[str]
    first_line: int
    sample: list[list[str]]

    def rows(self) -> Iterator[NumberedRow]:
        """Yield the rows of data, without blank ones, comments and repeats of the header."""
        lines = _lines(self.path, self.encoding)
        for line, cells in _split(lines, self.separator, self.first_line):
            if cells != self.header and not is_comment(cells):
                yield line, cells


def find_dialect(path: Path, min_columns: int = 2) -> Dialect:
    """Detect the dialect from the first lines of a file."""
    encoding = _encoding(path)
    head: list[str] = []
    size = 0
    for line in itertools.islice(_lines(path, encoding), 2 * SAMPLE_ROWS):
        head.append(line)
        size += len(line)
        if size > SAMPLE_BYTES and len(head) > 10:
            break
    trials = [_try_separator(head, separator) for separator in _SEPARATORS]
    if min_columns == 1:
        trials.append(_try_separator(head, ';', min_columns=1))
    best = max(trials, key=lambda trial: trial.score)
    if not best.score:
        raise FormatError('no rows of numbers were found')
    data = [cells for _, cells in best.data]
    width = statistics.mode(map(len, data))
    if width > MAX_COLUMNS:
        raise FormatError(f'it has {width} columns, and the limit is {MAX_COLUMNS}')
    header, names = _header([cells for _, cells in best.above], data, best.separator)
    sample = [cells for cells in data if cells != header and not is_comment(cells)]
    first_line, _ = best.data[0]
    return Dialect(path, encoding, best.separator, names, header, first_line, sample)


def _encoding(path: Path) -> str:
    with path.open('rb') as file:
        head = file.read(SAMPLE_BYTES)
    # A full sample must end between characters. Two ASCII bytes do, in UTF-8, UTF-16 or UTF-32.
    while len(head) > SAMPLE_BYTES - 1024 and not head[-2:].isascii():
        head = head[:-4]
    return text_encoding(head)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    # A bad byte after the sample spoils its own cell, which is then reported as no number.
    with path.open(encoding=encoding, errors='replace') as file:
        while line := file.readline(MAX_LINE_CHARS + 1):
            if len(line) > MAX_LINE_CHARS:
                raise FormatError(f'a line is over {MAX_LINE_CHARS} characters long')
            # NULs come of a power cut or of unmarked UTF-16. Some editors end a file with Ctrl-Z.
            yield line.replace('\0', '').strip('\ufeff\x1a')


def _split(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[NumberedRow]:
    lines = itertools.islice(lines, first_line - 1, None)
    if separator == ' ':
        lines = (line.replace('\t', ' ').strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = first_line
    try:
        for cells in reader:
            if cells and (cells[0].strip() or ''.join(cells).strip()):
                yield number, cells
            number = first_line + reader.line_num
    except csv.Error as error:
        raise FormatError(f'line {number}: {error}') from error


def _try_separator(head: list[str], separator: str, min_columns: int = 2) -> _Trial:
    try:
        rows = list(_split(head, separator))
    except FormatError:
        return _Trial(separator)
    numeric = [c for _, c in rows if len(c) >= min_columns and any(map(_is_value, c))]
    if not numeric:
        return _Trial(separator)
    width, count = collections.Counter(map(len, numeric)).most_common(1)[0]
    # Titles may hold numbers too, but not where the data below has them.
    full = [cells for cells in numeric if len(cells) == width]
    latest = full[-min(5, (len(full) + 1) // 2) :]
    valued = [i for i in range(width) if all(_is_value(cells[i]) for cells in latest)]

    def share_of_values(cells: list[str]) -> float:
        found = [cells[i] for i in valued if i < len(cells) and not is_gap(cells[i])]
        if not found or is_comment(cells) or any(map(time_rank, found)):
            return 0
        return sum(map(_is_value, found)) / len(found)

    table = [cells for _, cells in rows]
    starts = (i for i, c in enumerate(table) if len(c) == width and share_of_values(c) > 0.5)
    start = next(starts, None)
    if start is None:
        return _Trial(separator)
    while start and share_of_values(table[start - 1]) >= 0.5:
        start -= 1
    # Decimal commas fit a comma as well as they fit the true separator, but the header does not.
    score = float(count)
    if any(len(cells) >= width for cells in table[:start]):
        score += SAMPLE_ROWS * count / len(rows)
    return _Trial(separator, score, rows[:start], rows[start:])


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_time_of_day(cell)


def _header(
    above: list[list[str]], data: list[list[str]], separator: str
) -> tuple[list[str], list[str]]:
    """Return the header's cells as written, and the names of the columns."""
    width = max(i + 1 for cells in data[:SAMPLE_ROWS] for i, c in enumerate(cells) if c.strip())
    least = min(2, len(data[0]))
    named = [
        cells
        for cells in above
        if sum(map(bool, cells)) >= least and set(''.join(cells)) - {*'-=: '}
    ]
    if not named:
        return [], [str(number + 1) for number in range(width)]
    header = named[-1]
    units = []
    if len(named) > 1 and all(_UNIT_CELL.fullmatch(c.strip()) or to_si(c) for c in header):
        header, units = named[-2:]
    names = [unescape_formula(cell.strip()) for cell in header]
    names[0] = names[0].lstrip('#% ')
    if separator == ' ' and not names[0]:
        del names[0]
    if separator == ' ' and len(names) != len(data[0]):
        raise FormatError(
            f'its header has {len(names)} words for {len(data[0])} columns: '
            'put quotes around names that have spaces'
        )
    for index, unit in enumerate(units[: len(names)]):
        if unit := unit.strip('[]() -'):
            names[index] += f' [{unit}]'
    return header, names
