"""Check the rows of a CSV log, and parse their times and numbers."""

from __future__ import annotations

import itertools
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.csv_log.cells import is_gap, is_text, value_of
from skelarm_recording.formats.csv_log.clock import TimeColumns
from skelarm_recording.formats.csv_log.dates import DAY_S
from skelarm_recording.formats.csv_log.dialect import Dialect
from skelarm_recording.formats.csv_log.long_format import find_long_format
from skelarm_recording.formats.formulas import unescape_formula

#: How many rows without a time may end a file: totals, or a logger's closing message.
MAX_FOOTER_ROWS = 5
#: A row is merely out of order if it is late by at most so many usual steps, or so many seconds.
MAX_LATE_STEPS = 10
MAX_LATE_S = Decimal('0.1')


class RowReader:
    """Sorts the columns into `numeric` and `textual`, and reads the rows that have a time."""

    def __init__(
        self, dialect: Dialect, clock: TimeColumns, mark: str, joint_columns: Sequence[str]
    ) -> None:
        self.dialect = dialect
        self.clock = clock
        self._mark = mark
        self.remarks: list[str] = []
        self.cut_off = False
        self.numeric: list[int] = []
        self.textual: list[int] = []
        self._width = len(dialect.names)
        sample = [row for row in dialect.sample if len(row) > max(clock.columns, default=0)]
        sample = [row for row in sample if clock.read(row) is not None]
        #: The lines of the rows that are out of order: how many, and the first.
        self.late_rows = 0
        self.first_late_line = 0
        self._max_late_s = _max_lateness(map(clock.read, sample))
        for index in sorted(set(range(self._width)) - set(clock.columns)):
            cells = [row[index] for row in sample if index < len(row) and not is_gap(row[index])]
            words = sum(map(is_text, cells))
            if 2 * words > len(cells):
                self.textual.append(index)
            else:
                self.numeric.append(index)
        if not self.numeric:
            raise FormatError('it has no column of numbers beside the time')
        # Some programs leave out the empty cells at the end of a row.
        self._ragged = any(len(row) < self._width for row in sample[:-1])
        shares_times = bool(clock.columns) and 2 * len(set(map(clock.read, sample))) <= len(sample)
        self.long = find_long_format(
            {index: dialect.names[index] for index in self.numeric},
            {index: dialect.names[index] for index in self.textual},
            sample,
            shares_times,
            joint_columns,
        )
        if self.long:
            self.numeric = list(self.long.titles)
            if self.textual == [self.long.column]:
                self.textual = []

    def joint_names(self) -> dict[str, str]:
        """Return the joints' names by number, from columns like ``field.name0``."""
        names = {}
        for index in self.textual:
            if found := re.fullmatch(r'(?:.*[./])?name[._\[]?(\d+)\]?', self.dialect.names[index]):
                seen = {cells[index].strip() for _, _, cells in self.rows()}
                if len(seen) > 1:
                    raise FormatError(
                        f'{found[0]} changes from row to row, so a column is not one joint: '
                        'convert the bag that it came from'
                    )
                names[found[1]] = seen.pop()
        return names

    def rows(self) -> Iterator[tuple[int, Decimal, list[str]]]:
        """Yield each row's line number, time and cells."""
        width = self._width
        read = self.clock.read
        rate = Decimal(self.clock.rate)
        wraps = self.clock.wraps
        previous = Decimal(0)
        footer: list[str] = []
        for number, (line, cells) in enumerate(self.dialect.rows()):
            count = len(cells)
            if count != width:
                if ''.join(cells[width:]).strip():
                    hint = ' (decimal commas?)' if self.dialect.separator == ',' else ''
                    raise FormatError(f'line {line} has {count} cells for {width} columns{hint}')
                cells = [*cells, *[''] * (width - count)]
            time = number / rate if rate else read(cells)
            if wraps and time is not None:
                # Past 24 hours it is a stopwatch, and not a time of day.
                wraps = time <= DAY_S
                if wraps:
                    time += DAY_S * max(0, round((previous - time) / DAY_S))
                previous = time
            if time is None:
                text = ' '.join(cells[index] for index in self.clock.columns).strip()[:40]
                footer.append(f'line {line} has {text!r} where the time should be')
            elif count < width and not self._ragged:
                footer.append(f'line {line} has {count} cells for {width} columns')
                self.cut_off = True
            elif not footer:
                yield line, time, cells
                continue
            else:
                raise FormatError(footer[0])
            if len(footer) > MAX_FOOTER_ROWS:
                raise FormatError(footer[0])
        self.remarks = [f'{remark}, and is left out' for remark in footer]

    def numbers(self) -> Iterator[tuple[Decimal, list[float], str]]:
        """Yield each row's time, its numbers, and its joint if there is a row per joint."""
        numeric = self.numeric
        earliest = dict[str, Decimal]()
        latest = dict[str, Decimal]()
        fast: Callable[[str], float] = float if self._mark == '.' else _with_comma
        for line, time, cells in self.rows():
            joint = unescape_formula(cells[self.long.column].strip()) if self.long else ''
            if self.long and not joint:
                raise FormatError(f'line {line} names no joint')
            if joint not in latest:
                earliest[joint] = time
                latest[joint] = time
            elif time < latest[joint]:
                self._count_late_row(line, time, earliest[joint], latest[joint])
            else:
                latest[joint] = time
            try:
                values = [fast(cells[index] or 'nan') for index in numeric]
            except ValueError:
                values = [self._value(line, index, cells[index]) for index in numeric]
            yield time, values, joint

    def _count_late_row(self, line: int, time: Decimal, first: Decimal, latest: Decimal) -> None:
        """Refuse a row that begins another run, as sorting would shuffle the two together."""
        if latest - time > self._max_late_s or time <= first < latest:
            raise FormatError(f'time goes back at line {line}: sort or split the file there')
        self.late_rows += 1
        self.first_late_line = self.first_late_line or line

    def _value(self, line: int, index: int, cell: str) -> float:
        value = value_of(cell, self._mark)
        if value is None:
            name = self.dialect.names[index]
            raise FormatError(f'line {line}: {cell[:40]!r} in column {name!r} is not a number')
        return value


def _max_lateness(times: Iterable[Decimal | None]) -> Decimal:
    """Return by how many seconds a row may be out of order, given the times of some rows."""
    ordered = sorted({time for time in times if time is not None})
    steps = [later - earlier for earlier, later in itertools.pairwise(ordered)]
    if len(steps) < 2:
        return MAX_LATE_S
    return max(MAX_LATE_S, MAX_LATE_STEPS * statistics.median_low(steps))


def _with_comma(cell: str) -> float:
    if '.' in cell:
        raise ValueError(cell)
    return float(cell.replace(',', '.'))
