"""Work on other threads that still gets done while Python exits."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Result = TypeVar('_Result')


def in_background(pool: ThreadPoolExecutor, work: Callable[[], _Result]) -> Future[_Result]:
    """Start `work`. Once the main thread has returned, pools refuse, so it is then done here."""
    try:
        return pool.submit(work)
    except RuntimeError:
        future: Future[_Result] = Future()
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)
    return future
