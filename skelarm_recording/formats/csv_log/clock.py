"""Find the column of a CSV file that holds time, and its unit."""

from __future__ import annotations

import itertools
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.formats.csv_log.cells import plain_number
from skelarm_recording.formats.csv_log.dates import (
    DATE_ORDERS,
    DAY_S,
    date_in,
    date_order,
    day_number,
    is_time_of_day,
    split_date_time,
)

UNITS = {'s': Decimal(1), 'ms': Decimal('1e-3'), 'us': Decimal('1e-6'), 'ns': Decimal('1e-9')}

_UNIT_WORDS = {
    word: unit
    for unit, words in {
        's': 's sec secs second seconds',
        'ms': 'ms msec millis millisec millisecond milliseconds',
        'us': 'us \u00b5s \u03bcs usec micros microsec microsecond microseconds',
        'ns': 'ns nsec nanos nanosec nanosecond nanoseconds',
    }.items()
    for word in words.split()
}
_TIME_WORDS = {'t', 'time', 'times', 'timestamp', 'timestamps', 'stamp', 'ts', 'elapsed'}
_TIME_WORDS |= {'datetime', 'date', 'clock', 'zeit', 'temps', 'tiempo'}
_DATE_WORDS = {'date', 'day', 'datum', 'fecha'}
#: Seconds since 1970 of the years 2001 to 2096: a range that gives away a stamp's unit.
_FIRST_UNIX_S = 10**9
_LAST_UNIX_S = 4 * 10**9
#: The same years as a spreadsheet counts them, in days.
_FIRST_DAY = 36_892
_LAST_DAY = 71_589


class TimeColumns(NamedTuple):
    """The columns that hold time, and a function from a row to seconds, or None.

    With no columns, rows are spaced by `rate`. A clock that `wraps` is a time of day.
    """

    columns: tuple[int, ...]
    read: Callable[[Sequence[str]], Decimal | None]
    rate: float = 0.0
    wraps: bool = False
    remarks: Sequence[str] = ()


def find_time_columns(
    names: list[str],
    sample: list[list[str]],
    rows: Iterable[list[str]],
    mark: str,
    column: str = '',
    unit: str = '',
    rate: float = 0.0,
) -> TimeColumns:
    """Choose the time column, or raise an error that names the flag which settles it.

    Parameters
    ----------
    names, sample
        The names of the columns, and the cells of the first rows.
    rows
        The cells of all rows, which are read only to tell days from months.
    mark
        The decimal mark.
    column, unit
        The time column, by name or number from 1, and one of `UNITS`; or empty to detect them.
    rate
        The rows a second, if there is no time column.
    """
    if not column and (stamp := _two_column_stamp(names, mark)):
        return stamp
    index = _named(names, column) if column else _likeliest_time_column(names, sample)
    if index is None:
        if not rate:
            raise FormatError(
                f'none of its columns ({_listed(names)}) is named as time is: '
                'convert it with --time-column NAME, '
                'or with --rate HZ if its rows are evenly spaced'
            )
        remark = f'it has no time column, so its rows are taken to be at {rate:g} Hz'
        return TimeColumns((), lambda _: Decimal(0), rate, remarks=[remark])
    cells = [row[index].strip() for row in sample if index < len(row)]
    if timed := [row for row in sample if index < len(row) and is_time_of_day(row[index])]:
        return _calendar_clock(names, timed, rows, index)
    values = [Decimal(text) for cell in cells if (text := plain_number(cell, mark))]
    if not values:
        raise FormatError(f'the time column {names[index]!r} holds no times')
    if not unit and index == 0 and _is_export(names, cells):
        unit = 's'
    return TimeColumns((index,), _reader(index, mark, UNITS[unit or _unit(names[index], values)]))


def _is_export(names: list[str], times: list[str]) -> bool:
    """Return whether the file is laid out as ours are, whose rows may be seconds apart."""
    ours = any(name.startswith(('q.', 'age.')) or name == 'mission_time' for name in names)
    return ours and names[0] == 'time' and times[:1] == ['0.0']


def name_words(name: str) -> list[str]:
    """Return the words of a column's name, in lower case."""
    return re.findall(r'[^\W_]+', re.sub(r'(?<=[a-z])(?=[A-Z])', ' ', name).lower())


def _named(names: list[str], column: str) -> int:
    if column in names:
        return names.index(column)
    for index, name in enumerate(names):
        if name_words(column) in (name_words(name), name_words(re.sub(r'[\[(].*', '', name))):
            return index
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return int(column) - 1
    raise ParameterError(f'--time-column {column}: its columns are {_listed(names)}')


def _listed(names: list[str]) -> str:
    return ', '.join(name[:40] for name in names[:8]) + (', ...' if len(names) > 8 else '')


def time_rank(name: str) -> int:
    """Return 2 for a name like ``Time (ms)``, 1 for one like ``robot_time``, and else 0."""
    words = name_words(name)
    rest = [word for word in words if word not in _UNIT_WORDS]
    if words and set(rest) <= _TIME_WORDS and (rest or len(words[0]) > 2):
        return 2
    return 1 if set(rest) & (_TIME_WORDS - {'t', 'ts'}) else 0


def _two_column_stamp(names: list[str], mark: str) -> TimeColumns | None:
    """Find a stamp like ``stamp.sec`` and ``stamp.nanosec``, if no other column is a time."""
    words = [name_words(name) for name in names]
    starts = [
        index
        for index, (first, second) in enumerate(itertools.pairwise(words))
        if first[-1:] in (['sec'], ['secs'])
        and second[-1:] in (['nanosec'], ['nsec'], ['nsecs'])
        and first[:-1] == second[:-1]
    ]
    if len(starts) != 1:
        return None
    index = starts[0]
    if any(time_rank(name) == 2 for name in names[:index] + names[index + 2 :]):
        return None
    read_seconds = _reader(index, mark, UNITS['s'])
    read_nanoseconds = _reader(index + 1, mark, UNITS['ns'])

    def read(cells: Sequence[str]) -> Decimal | None:
        whole = read_seconds(cells)
        fraction = read_nanoseconds(cells)
        return None if whole is None or fraction is None else whole + fraction

    return TimeColumns((index, index + 1), read)


def _likeliest_time_column(names: list[str], sample: list[list[str]]) -> int | None:
    row = sample[len(sample) // 2]
    ranks = []
    for name, cell in zip(names, itertools.chain(row, itertools.repeat('')), strict=False):
        if is_time_of_day(cell):
            ranks.append(max(time_rank(name), 1))
        else:
            ranks.append(0 if 'date' in name_words(name) else time_rank(name))
    best = [index for index, rank in enumerate(ranks) if rank == max(ranks) > 0]
    best = [index for index in best if names[index].lower() == 'time'] or best
    days = [index for index, cell in enumerate(row) if is_time_of_day(cell) and date_in(cell)]
    best = [index for index in best if index not in days] or best
    if len(best) > 1:
        found = _listed([names[index] for index in best])
        raise FormatError(f'time may be in any of {found}: convert it with --time-column NAME')
    return best[0] if best else None


def _unit(name: str, values: list[Decimal]) -> str:
    stated = {_UNIT_WORDS[word] for word in name_words(name) if word in _UNIT_WORDS}
    if len(stated) == 1:
        return stated.pop()
    steps = [later - earlier for earlier, later in itertools.pairwise(values) if later > earlier]
    step = statistics.median(steps) if steps else 0
    spellings = ' '.join([name, *name_words(name)])
    names_another_unit = re.search(r'[\[(]|\b(min|minutes|h|hours|ticks)\b', spellings)
    if not names_another_unit:
        for unit, seconds in UNITS.items():
            # A step of days means nanoseconds since a simulation began, not seconds since 1970.
            if _FIRST_UNIX_S <= values[0] * seconds < _LAST_UNIX_S and step * seconds < 1000:
                return unit
        spreadsheet_days = _FIRST_DAY <= values[0] < _LAST_DAY and 0 < step < Decimal('1e-4')
        if step < 1 and not spreadsheet_days:
            return 's'
    raise FormatError(
        f'{name!r} goes up by {step:f} a row, in a unit that is not known: '
        f'convert it with --time-unit s, ms, us or ns'
    )


def _reader(index: int, mark: str, seconds: Decimal) -> Callable[[Sequence[str]], Decimal | None]:
    # Decimal, because a float cannot hold nanoseconds since 1970.
    def read(cells: Sequence[str]) -> Decimal | None:
        text = plain_number(cells[index], mark)
        return None if text is None or abs(float(text)) > 1e19 else Decimal(text) * seconds

    return read


def _calendar_clock(
    names: list[str], timed: list[list[str]], rows: Iterable[list[str]], index: int
) -> TimeColumns:
    """Read a time of day, with the date that is in its cell or in a column of its own."""

    def date_with_time(row: Sequence[str]) -> str:
        moment = split_date_time(row[index])
        return moment.date if moment else ''

    def time_of_day(row: Sequence[str]) -> Decimal | None:
        moment = split_date_time(row[index])
        return moment.seconds if moment else None

    dated = index if date_with_time(timed[0]) else _date_column(names, timed, index)
    if dated is None:
        return TimeColumns((index,), time_of_day, wraps=True)

    def date_of(row: Sequence[str]) -> str:
        return date_with_time(row) if dated == index else date_in(row[dated])

    dates = (date_of(row) for row in rows if len(row) > max(index, dated))
    order, remarks = date_order(names[dated], date_of(timed[0]), dates)

    def read(row: Sequence[str]) -> Decimal | None:
        moment = split_date_time(row[index])
        if moment is None or not (text := moment.date or date_of(row)):
            return None
        day = day_number(text, order)
        return None if day is None else day * DAY_S + moment.seconds

    return TimeColumns(tuple(sorted({index, dated})), read, remarks=remarks)


def _date_column(names: list[str], timed: list[list[str]], time: int) -> int | None:
    """Find the column of dates that is named so, or else stands beside the time."""
    for index in sorted(range(len(names)), key=lambda index: abs(index - time)):
        cells = [row[index].strip() for row in timed if index < len(row)]
        if not cells or not all(map(date_in, cells)):
            continue
        words = name_words(names[index])
        is_named = bool(_DATE_WORDS.intersection(words[:1]))
        # 20260304 may be a count, and 1.2.30 a version.
        is_plainly_date = 'date' in words or (len(cells[0]) > 7 and not cells[0].isdecimal())
        exists = any(day_number(date_in(cells[0]), order) for order in DATE_ORDERS)
        if exists and (is_named or (abs(index - time) == 1 and is_plainly_date)):
            return index
    return None
