"""A progress bar on standard error."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

_Item = TypeVar('_Item')
BAR_WIDTH = 24
REDRAW_S = 0.1


def progress(iterable: Iterable[_Item], total: int | None, label: str) -> Iterator[_Item]:
    """Yield the items, drawing how many of `total` are done if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from iterable
        return
    done, start = 0, time.monotonic()
    drawn = start
    _draw(label, done, total, 0.0)
    try:
        for item in iterable:
            yield item
            done += 1
            if (now := time.monotonic()) - drawn >= REDRAW_S:
                _draw(label, done, total, now - start)
                drawn = now
    finally:
        _draw(label, done, total, time.monotonic() - start)
        print(file=sys.stderr)


def _draw(label: str, done: int, total: int | None, elapsed_s: float) -> None:
    status = str(done)
    if total:
        filled = BAR_WIDTH * min(done, total) // total
        status = f'[{"#" * filled:-<{BAR_WIDTH}}] {done}/{total}'
        if 0 < done < total:
            status += f', {elapsed_s * (total - done) / done:.0f} s left'
    # A line that wraps cannot be redrawn, so a long label loses its start.
    line = f'{label} {status}'[-max(shutil.get_terminal_size().columns - 1, len(status)) :]
    print(f'\r{line}\x1b[K', end='', file=sys.stderr, flush=True)
