"""Slow work that starts when a request first needs it, and that no request waits out."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent import futures
from typing import Generic, TypeVar

from skelarm_recording.memory import release_freed_memory

_Result = TypeVar('_Result')


class Deferred(Generic[_Result]):
    """Calls `work` once, on a thread that does not keep Python from exiting."""

    def __init__(self, work: Callable[[], _Result]) -> None:
        self._work = work
        self._unstarted = threading.Lock()
        self.future: futures.Future[_Result] = futures.Future()

    def result(self, timeout_s: float | None) -> _Result | None:
        """Return the result or raise its error. Return None if it is not ready in time."""
        if self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._run, name='viewer', daemon=True).start()
        is_done = futures.wait([self.future], timeout_s).done
        return self.future.result() if is_done else None

    def _run(self) -> None:
        try:
            self.future.set_result(self._work())
        except Exception as error:
            self.future.set_exception(error)
        release_freed_memory()
