"""Printing text that came from a file."""

from __future__ import annotations

from collections.abc import Iterable


def print_lines(lines: Iterable[str]) -> None:
    """Print lines with their control characters spelt out, so that none steers the terminal."""
    for line in lines:
        print(''.join(char if char.isprintable() else repr(char)[1:-1] for char in line))
