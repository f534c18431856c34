"""The text of one CSV cell: numbers as each country writes them, and gaps."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

_GAPS = {'', '-', '--', '\u2013', '\u2014', 'na', 'n/a', '#n/a', 'nan', '-nan', 'null', 'none'}
_WORDS = {
    **dict.fromkeys(_GAPS, math.nan),
    **dict.fromkeys(('inf', '+inf', 'infinity'), math.inf),
    **dict.fromkeys(('-inf', '-infinity'), -math.inf),
    'true': 1.0,
    'false': 0.0,
}
_NEARLY_A_NUMBER = re.compile(r'[(+-]?[\d.,]*\d(?:[eE][+-]?\d+)?[)%-]?')
#: By decimal mark, the signs that may stand between thousands.
_THOUSANDS_MARKS = {'.': ",' \u00a0\u202f\u2019", ',': ".' \u00a0\u202f\u2019"}
_NUMBERS = {
    mark: re.compile(
        rf'[+-]?(?:[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|\d+|(?=[{mark}]\d))'
        rf'(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?',
        re.ASCII,
    )
    for mark, thousands in _THOUSANDS_MARKS.items()
}
_SPELLING = {
    mark: str.maketrans(mark, '.', thousands) for mark, thousands in _THOUSANDS_MARKS.items()
}


def plain_number(cell: str, mark: str) -> str | None:
    """Spell a number with decimal mark `mark` as Python does, or return None for other text."""
    text = cell.strip().replace('\u2212', '-')
    return text.translate(_SPELLING[mark]) if _NUMBERS[mark].fullmatch(text) else None


def value_of(cell: str, mark: str) -> float | None:
    """Return a cell's value, NaN for a gap, or None for text."""
    text = plain_number(cell, mark)
    if text is None and 'e' in cell.lower():
        # Spreadsheets leave the point in numbers with an exponent, which have no thousands.
        text = plain_number(cell, '.')
    if text is None:
        return _WORDS.get(cell.strip().lower())
    return float(text)


def is_gap(cell: str) -> bool:
    """Return whether a cell says that there is no value."""
    return cell.strip().lower() in _GAPS


def is_text(cell: str) -> bool:
    """Return whether a cell is words, and not a number, nor one misspelt like ``(1.5)``."""
    text = cell.strip().lower()
    return not (text in _WORDS or is_number(text) or _NEARLY_A_NUMBER.fullmatch(text))


def is_comment(cells: list[str]) -> bool:
    """Return whether a row begins with ``#``, other than as a spreadsheet's error does."""
    return cells[0].startswith('#') and not re.fullmatch(r'#[A-Z/0]+[!?]|#N/A', cells[0])


def is_number(cell: str) -> bool:
    """Return whether a cell is a number under either decimal mark."""
    return any(plain_number(cell, mark) for mark in '.,')


def decimal_mark(cells: Iterable[str]) -> str:
    """Return the mark that most cells can only be read with.

    Raises
    ------
    ValueError
        With a cell like ``1,234``, if that is all there is to go by.
    """
    votes = {'.': 0, ',': 0}
    doubtful = ''
    for cell in cells:
        if '.' in cell or ',' in cell:
            fitting = [mark for mark in votes if plain_number(cell, mark)]
            if len(fitting) == 1:
                votes[fitting[0]] += 1
            elif fitting and ',' in cell:
                doubtful = doubtful or cell
    if doubtful and not any(votes.values()):
        raise ValueError(doubtful.strip())
    return max(votes, key=votes.__getitem__)
