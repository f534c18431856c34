"""What the verbs show in a terminal: progress bars, and text that came from a file."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from skelarm_recording.text import printable

_Item = TypeVar('_Item')


def progress(iterable: Iterable[_Item], total: int | None, label: str) -> Iterator[_Item]:
    """Yield the items, drawing how many of `total` are done if standard error is a terminal."""
    from tqdm import tqdm

    return iter(tqdm(iterable, label, total, unit='', dynamic_ncols=True, disable=None))


def passing_progress(iterable: Iterable[_Item], total: int, label: str) -> Iterator[_Item]:
    """Do as `progress`, but with no bar left behind, nor in the way of what the caller prints."""
    if total < 2 or not sys.stderr.isatty():
        yield from iterable
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, unit='', dynamic_ncols=True, leave=False) as bar:
        for item in iterable:
            bar.update()
            bar.clear()
            yield item
            sys.stdout.flush()
            bar.refresh()


def print_lines(lines: Iterable[str]) -> None:
    """Print lines with their control characters spelt out, so that none steers the terminal."""
    for line in lines:
        print(printable(line))
