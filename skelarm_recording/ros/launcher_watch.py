"""Ending a node with the ``ros2 launch`` that started it.

On SIGTERM or SIGKILL, launch exits without a word to its nodes. A recorder would run on for ever.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

#: Our launch files put their process id here, as launch may be gone before a node has loaded.
LAUNCHER_PID = 'SKELARM_RECORDING_LAUNCHER_PID'
_POLL_S = 0.2


@contextlib.contextmanager
def stopped_with_launcher(stop: threading.Event) -> Iterator[None]:
    """Set `stop` when launch has ended. Any other parent may end, as a shell does after nohup."""
    launcher = _find_launcher()
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_POLL_S):
            if not _command_of(launcher):
                stop.set()
                return

    if launcher:
        threading.Thread(target=watch, name='launcher', daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _find_launcher() -> int:
    """Return the process id of launch, or 0."""
    if not _command_of(os.getpid()):  # The system has no /proc.
        return 0
    if (given := os.environ.get(LAUNCHER_PID, '')).isdigit():
        return int(given)
    words = [os.path.basename(word) for word in _command_of(os.getppid())]
    return os.getppid() if ['ros2', 'launch'] in (words[:2], words[1:3]) else 0


def _command_of(pid: int) -> list[str]:
    """Return the command line of a process: none once it has ended, even if it is not reaped."""
    try:
        text = Path(f'/proc/{pid}/cmdline').read_text(errors='replace')
    except (FileNotFoundError, ProcessLookupError):
        return []
    return text.split('\0') if text else []
