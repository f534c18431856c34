"""Dates and times of day, as people and spreadsheets spell them."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from skelarm_recording.errors import FormatError

DAY_S = 86_400
_MONTHS = ('jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec')
_MONTH = f'(?:{"|".join(_MONTHS)})[a-z]*'
_DATE = (
    r'(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?'
    r'(?P<date>\d{8}|[3-6]\d{4}|\d{1,4}[-/._]\d\d?[-/._]\d{1,4}'
    rf'|(?:\d{{1,4}}(?:st|nd|rd|th)?[-/. ]*{_MONTH}|{_MONTH}[-/. ]*\d\d?(?:st|nd|rd|th|\b))'
    r'[-/., ]*\d{1,4})'
)
_DAY = re.compile(rf'{_DATE}(?:[T ]0?0:00(?::00(?:\.0+)?)?)?', re.ASCII | re.IGNORECASE)
_DATE_TIME = re.compile(
    rf'(?:{_DATE}[T _,]+)?(\d{{1,3}}):(\d\d)(?::(\d\d(?:[.,]\d+|:\d{{3}})?))?'
    r'(?:[ \u202f]?([ap])\.?m\.?)? ?(?:Z|UTC|GMT)?(?:([+-])(\d\d):?(\d\d)?)?',
    re.ASCII | re.IGNORECASE,
)
DATE_ORDERS = ('dmy', 'mdy', 'ymd')
_UNIX_DAY_0 = date(1970, 1, 1)
#: 1 January 1970, as a spreadsheet numbers days.
_SPREADSHEET_UNIX_DAY_0 = 25_569


class DateAndTime(NamedTuple):
    """A date as it is written, which may be empty, and the seconds since it began in UTC."""

    date: str
    seconds: Decimal


def split_date_time(cell: str) -> DateAndTime | None:
    """Return the date and the time of day in a cell, or None if it has no time of day."""
    found = _DATE_TIME.fullmatch(cell.strip())
    if found is None:
        return None
    day, hours, minutes, seconds, half, sign, zone_hours, zone_minutes = found.groups('')
    if not (seconds or day or half):
        return None  # 12:30 alone may be minutes and seconds.
    hour = int(hours)
    if half:
        hour %= 12
    if half.lower() == 'p':
        hour += 12
    minutes_ahead_of_utc = 60 * int(zone_hours or 0) + int(zone_minutes or 0)
    if sign == '-':
        minutes_ahead_of_utc = -minutes_ahead_of_utc
    whole_minutes = 60 * hour + int(minutes) - minutes_ahead_of_utc
    rest = Decimal(seconds.replace(',', '.').replace(':', '.') or 0)
    return DateAndTime(day, 60 * whole_minutes + rest)


def is_time_of_day(cell: str) -> bool:
    """Return whether a cell is a time of day, with or without a date."""
    return ':' in cell and split_date_time(cell) is not None


def date_in(cell: str) -> str:
    """Return the date of a cell that holds a date alone, and else nothing."""
    found = _DAY.fullmatch(cell.strip())
    return found['date'] if found else ''


@functools.lru_cache(maxsize=64)
def day_number(text: str, order: str) -> int | None:
    """Return days since 1970, or None. `order`, like ``dmy``, counts where the text is unclear."""
    if len(text) == 5 and text.isdecimal():
        return int(text) - _SPREADSHEET_UNIX_DAY_0
    parts = re.findall(rf'\d+|{_MONTH}', text.lower())
    if len(parts) == 1:
        parts = [text[:4], text[4:6], text[6:]]
    if parts[0].isalpha():
        order = 'mdy'
    elif len(parts[0]) == 4:
        order = 'ymd'
    elif parts[1].isalpha():
        order = 'dmy'
    # strptime would read the names of months in the program's locale, and not in English.
    numbers = [str(_MONTHS.index(part[:3]) + 1) if part.isalpha() else part for part in parts]
    pattern = ' '.join(f'%{letter}' for letter in order)
    if len(parts[order.index('y')]) == 4:
        pattern = pattern.replace('%y', '%Y')
    try:
        return (datetime.strptime(' '.join(numbers), pattern).date() - _UNIX_DAY_0).days
    except ValueError:
        return None


def _has_next_day(days: Iterable[int]) -> bool:
    return any(later == earlier + 1 for earlier, later in itertools.pairwise(days))


def date_order(title: str, first: str, dates: Iterable[str]) -> tuple[str, list[str]]:
    """Return the order of day, month and year, and a remark if it is a guess.

    The file's `dates` are read only if the column's `title` and the `first` date leave it open.
    """
    if stated := re.search(r'(?<![a-z])(d+\W*m+|m+\W*d+|yy+\W*m+)', title.lower()):
        return next(order for order in DATE_ORDERS if order[0] == stated[0][0]), []
    has_one_reading = len({day_number(first, order) for order in DATE_ORDERS}) == 1
    if has_one_reading and not re.match(r'\d\d?\W\d', first):
        return DATE_ORDERS[0], []
    texts = list(dict.fromkeys(filter(None, dates)))
    readings: dict[tuple[int, ...], str] = {}
    for order in DATE_ORDERS:
        days = tuple(day for text in texts if (day := day_number(text, order)) is not None)
        if len(days) == len(texts):
            readings.setdefault(days, order)
    rising = [days for days in readings if list(days) == sorted(days)] or list(readings)
    likely = [days for days in rising if _has_next_day(days)] or rising
    if not likely:
        raise FormatError(f'its dates, from {first!r} on, fit no one order of day and month')
    order = readings[likely[0]]
    if len(likely) == 1 or ('.' in first and order == 'dmy'):
        return order, []
    doubt = f'the date {first!r} may be day first or month first'
    if readings[likely[1]] == 'ymd':
        doubt = f'the date {first!r} may have its year first or last'
    advice = f'put (DD/MM/YY), (MM/DD/YY) or (YY/MM/DD) after the name of the column {title!r}'
    if len(texts) > 1:
        raise FormatError(f'{doubt}: {advice}')
    taken = _UNIX_DAY_0 + timedelta(days=likely[0][0])
    return order, [f'{doubt}, and is read as {taken}: to settle it, {advice}']
