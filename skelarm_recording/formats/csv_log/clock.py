"""Find the column of a CSV file that holds time, and its unit."""

from __future__ import annotations

import itertools
import re
import statistics
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.formats.csv_log.cells import plain_number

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
_MOMENT = re.compile(
    r'(?:(\d{4})[-/.](\d\d?)[-/.](\d\d?)[T _]+)?(\d{1,3}):(\d\d):(\d\d(?:[.,]\d+)?)'
    r' ?(?:Z|UTC|([+-])(\d\d):?(\d\d)?)?',
    re.ASCII,
)
_OTHER_DATE = re.compile(r'\d\d?[-/.]\d\d?[-/.]\d{2,4},? +\d\d?:\d\d.*')
#: Seconds since 1970 of the years 2001 to 2096: a range that gives away a stamp's unit.
_EPOCH = (10**9, 4 * 10**9)
#: The same years as a spreadsheet counts them, in days.
_DAYS = (36_892, 71_589)
_ASK = 'convert it with'


class Clock(NamedTuple):
    """The columns that hold time, and a function from a row to seconds, or None."""

    columns: tuple[int, ...]
    read: Callable[[Sequence[str]], Decimal | None]


def is_moment(cell: str) -> bool:
    """Return whether a cell is a time of day, with or without a date."""
    return ':' in cell and any(form.fullmatch(cell.strip()) for form in (_MOMENT, _OTHER_DATE))


def find_clock(
    names: list[str], sample: list[list[str]], mark: str, column: str = '', unit: str = ''
) -> Clock:
    """Choose the time column, or raise an error that names the flag which settles it."""
    if not column and (pair := _split_stamp(names)):
        seconds, nanoseconds = (_reader(i, mark, UNITS[u]) for i, u in pair)

        def both(cells: Sequence[str]) -> Decimal | None:
            whole, part = seconds(cells), nanoseconds(cells)
            return None if whole is None or part is None else whole + part

        return Clock(tuple(index for index, _ in pair), both)
    index = _named(names, column) if column else _likeliest(names, sample)
    cells = [row[index].strip() for row in sample if index < len(row)]
    if other := next(filter(_OTHER_DATE.fullmatch, cells), ''):
        raise FormatError(
            f'the time {other!r} may be day first or month first: save it as YYYY-MM-DD HH:MM:SS'
        )
    if any(map(is_moment, cells)):
        return Clock((index,), lambda row: _moment(row[index]))
    values = [Decimal(text) for cell in cells if (text := plain_number(cell, mark))]
    if not values:
        raise FormatError(f'the time column {names[index]!r} holds no times')
    if not unit and index == 0 and _is_export(names, cells):
        unit = 's'
    return Clock((index,), _reader(index, mark, UNITS[unit or _unit(names[index], values)]))


def _is_export(names: list[str], times: list[str]) -> bool:
    """Return whether the file is laid out as ours are, whose rows may be seconds apart."""
    ours = any(name.startswith(('q.', 'age.')) or name == 'mission_time' for name in names)
    return ours and names[0] == 'time' and times[:1] == ['0.0']


def _words(name: str) -> list[str]:
    return re.findall(r'[^\W_]+', re.sub(r'(?<=[a-z])(?=[A-Z])', ' ', name).lower())


def _named(names: list[str], column: str) -> int:
    if column in names:
        return names.index(column)
    for index, name in enumerate(names):
        if _words(column) in (_words(name), _words(re.sub(r'[\[(].*', '', name))):
            return index
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return int(column) - 1
    raise ParameterError(f'--time-column {column}: its columns are {_listed(names)}')


def _listed(names: list[str]) -> str:
    return ', '.join(name[:40] for name in names[:8]) + (', ...' if len(names) > 8 else '')


def time_rank(name: str) -> int:
    """Return 2 for a name like ``Time (ms)``, 1 for one like ``robot_time``, and else 0."""
    words = _words(name)
    rest = [word for word in words if word not in _UNIT_WORDS]
    if words and set(rest) <= _TIME_WORDS and (rest or len(words[0]) > 2):
        return 2
    return int(bool(set(rest) & (_TIME_WORDS - {'t', 'ts'})))


def _split_stamp(names: list[str]) -> tuple[tuple[int, str], ...]:
    """Find a stamp in two columns, like ``stamp.sec`` and ``stamp.nanosec``."""
    words = [_words(name) for name in names]
    pairs = [
        ((index, 's'), (index + 1, 'ns'))
        for index, (first, second) in enumerate(itertools.pairwise(words))
        if first[-1:] in (['sec'], ['secs'])
        and second[-1:] in (['nanosec'], ['nsec'], ['nsecs'])
        and first[:-1] == second[:-1]
    ]
    if len(pairs) != 1:
        return ()
    others = names[: pairs[0][0][0]] + names[pairs[0][1][0] + 1 :]
    return () if 2 in map(time_rank, others) else pairs[0]


def _likeliest(names: list[str], sample: list[list[str]]) -> int:
    row = sample[len(sample) // 2]
    ranks = [
        max(time_rank(name), is_moment(cell)) * bool(is_moment(cell) or 'date' not in _words(name))
        for name, cell in zip(names, itertools.chain(row, itertools.repeat('')), strict=False)
    ]
    best = [index for index, rank in enumerate(ranks) if rank == max(ranks) > 0]
    best = [index for index in best if names[index].lower() == 'time'] or best
    if len(best) == 1:
        return best[0]
    if best:
        found = f'time may be in any of {_listed([names[index] for index in best])}'
    else:
        found = f'none of its columns ({_listed(names)}) is named as time is'
    raise FormatError(f'{found}: {_ASK} --time-column NAME')


def _unit(name: str, values: list[Decimal]) -> str:
    stated = {_UNIT_WORDS[word] for word in _words(name) if word in _UNIT_WORDS}
    if len(stated) == 1:
        return stated.pop()
    steps = [later - earlier for earlier, later in itertools.pairwise(values) if later > earlier]
    step = statistics.median(steps) if steps else 0
    if not re.search(r'[\[(]|\b(min|minutes|h|hours|ticks)\b', ' '.join([name, *_words(name)])):
        for unit, seconds in UNITS.items():
            # A step of days means nanoseconds since a simulation began, not seconds since 1970.
            if _EPOCH[0] <= values[0] * seconds < _EPOCH[1] and step * seconds < 1000:
                return unit
        spreadsheet_days = _DAYS[0] <= values[0] < _DAYS[1] and 0 < step < Decimal('1e-4')
        if step < 1 and not spreadsheet_days:
            return 's'
    raise FormatError(
        f'{name!r} goes up by {step:f} a row, in a unit that is not known: '
        f'{_ASK} --time-unit s, ms, us or ns'
    )


def _reader(index: int, mark: str, seconds: Decimal) -> Callable[[Sequence[str]], Decimal | None]:
    # Decimal, because a float cannot hold nanoseconds since 1970.
    def read(cells: Sequence[str]) -> Decimal | None:
        text = plain_number(cells[index], mark)
        return None if text is None or abs(float(text)) > 1e19 else Decimal(text) * seconds

    return read


def _moment(cell: str) -> Decimal | None:
    """Return seconds since 1970, taking no zone for UTC, or since midnight if there is no date."""
    found = _MOMENT.fullmatch(cell.strip())
    if found is None:
        return None
    year, month, day, hours, minutes, seconds, sign, zone_hours, zone_minutes = found.groups()
    offset = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    try:
        zone = timezone(-offset if sign == '-' else offset)
        midnight = (
            datetime(int(year), int(month), int(day), tzinfo=zone).timestamp() if year else 0
        )
    except ValueError:
        return None
    whole = int(midnight) + 3600 * int(hours) + 60 * int(minutes)
    return whole + Decimal(seconds.replace(',', '.'))
