"""Keys and a progress line, where a node runs in a terminal."""

from __future__ import annotations

import contextlib
import os
import re
import select
import sys
import termios
import threading
import tty
from collections.abc import Callable, Mapping
from typing import Any

HELP = 'space: pause or resume   right: next message   up, down: rate'
_KEY = re.compile(rb'\x1b[\[O][0-9;]*.|.', re.S)
_NAMES = {' ': 'space', '\x1bA': 'up', '\x1bB': 'down', '\x1bC': 'right'}
_REFRESH_S = 0.1
_BAR_WIDTH = 24
_ERASE = '\x1b[K'


def progress_line(position: float, length: float, rate: float, paused: bool) -> str:
    """Return a line such as ``[######------]  5.00 / 10.00 s  1x  paused``.

    `position` and `length` are in seconds, and a `rate` of 0 is full speed.
    """
    done = round(_BAR_WIDTH * position / length) if length else _BAR_WIDTH
    speed = f'{rate:g}x' if rate else 'full speed'
    state = 'paused' if paused else 'playing'
    return f'[{"#" * done:-<{_BAR_WIDTH}}] {position:6.2f} / {length:.2f} s  {speed}  {state}'


def stepped_rate(rate: float, direction: int) -> float:
    """Return the rate a tenth of real time up or down. Down never reaches 0, full speed."""
    if not rate:
        return 0.0 if direction > 0 else 1.0
    stepped = round(rate + direction / 10, 6)
    return stepped if stepped > 0 else rate


class Terminal:
    """While open, calls the action of each key pressed and keeps a status line up to date.

    Streams that are not terminals are left alone, as are all while the job is in the background.
    """

    def __init__(
        self, keys: Mapping[str, Callable[[], object]], status: Callable[[], str], help: str = HELP
    ) -> None:
        self._keys = keys
        self._status = status
        self._help = help
        self._input = _terminal_of(sys.stdin) if keys else None
        self._output = _terminal_of(sys.stderr)
        self._saved: list[Any] | None = None
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._serve, name='terminal', daemon=True)

    def __enter__(self) -> Terminal:
        if _in_foreground(self._input):
            print(self._help, file=sys.stderr)
        if self._input is not None or self._output is not None:
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        if self._thread.is_alive():
            self._thread.join()
        with contextlib.suppress(OSError, termios.error):
            if self._saved and self._input is not None and _in_foreground(self._input):
                termios.tcsetattr(self._input, termios.TCSAFLUSH, self._saved)
            self._draw('')

    def _serve(self) -> None:
        with contextlib.suppress(OSError, termios.error):  # The terminal was closed.
            while not self._done.is_set():
                if self._input is not None and _in_foreground(self._input):
                    self._read_keys(self._input)
                else:
                    self._done.wait(_REFRESH_S)
                self._draw(self._status())

    def _read_keys(self, descriptor: int) -> None:
        # Checked each time, because a shell resets the mode when the job is suspended.
        mode = termios.tcgetattr(descriptor)
        if mode[tty.LFLAG] & (termios.ICANON | termios.ECHO):
            self._saved = self._saved or mode
            tty.setcbreak(descriptor, termios.TCSANOW)
        if select.select([descriptor], [], [], _REFRESH_S)[0] and _in_foreground(descriptor):
            typed = os.read(descriptor, 1024)
            if not typed:
                raise OSError('end of input')
            for key in _KEY.findall(typed):
                if len(key) > 1:  # Of an escape sequence, only the last byte tells the key.
                    key = key[:1] + key[-1:]
                name = key.decode('latin-1')
                if action := self._keys.get(_NAMES.get(name, name)):
                    action()

    def _draw(self, line: str) -> None:
        if self._output is not None and _in_foreground(self._output):
            width = os.get_terminal_size(self._output).columns or 80
            # The cursor goes back to the margin, so that a log message replaces the line.
            os.write(self._output, f'{line[: width - 1]}{_ERASE}\r'.encode())


def _terminal_of(stream: Any) -> int | None:
    return stream.fileno() if stream is not None and stream.isatty() else None


def _in_foreground(descriptor: int | None) -> bool:
    """Return whether the terminal may be used: the system stops a background job that does."""
    if descriptor is None:
        return False
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        # Only a controlling terminal has jobs. A terminal emulated by launch has no width.
        return os.isatty(descriptor) and os.get_terminal_size(descriptor).columns > 0
