"""Run one function on many recordings: here, in local processes, or on a Dask cluster."""

from __future__ import annotations

import argparse
import queue
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from skelarm_recording.cli.printing import passing_progress
from skelarm_recording.errors import ParameterError, RecordingError, RecordingWarning
from skelarm_recording.extras import require

CONNECT_SECONDS = 10

_Item = TypeVar('_Item')
_Result = TypeVar('_Result')
_caught = threading.local()


class _JobResult(NamedTuple):
    value: Any
    warnings: tuple[str, ...] = ()


class _WarningsByThread:
    """Collects the RecordingWarnings of the threads that run jobs, and shows other warnings."""

    def __init__(self, show: Callable[..., None]) -> None:
        self._show = show

    def __call__(self, message: Any, category: type[Warning], *rest: Any, **named: Any) -> None:
        if issubclass(category, RecordingWarning) and hasattr(_caught, 'texts'):
            _caught.texts.append(str(message))
        else:
            self._show(message, category, *rest, **named)


def add_job_flags(parser: argparse.ArgumentParser) -> None:
    """Add ``--jobs`` and ``--scheduler``."""
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        '-j', '--jobs', type=int, default=1, metavar='N', help='work on N recordings at a time'
    )
    where.add_argument(
        '--scheduler',
        metavar='ADDRESS',
        help='work on this Dask cluster, whose workers see the files under the same paths',
    )


def run_jobs(
    function: Callable[[_Item], _Result], items: Iterable[_Item], arguments: argparse.Namespace
) -> Iterator[tuple[_Item, _Result | RecordingError]]:
    """Yield each item, in order, with its result or its error; no failure stops the rest.

    A `RecordingWarning` given in another process is given again in this one.

    Parameters
    ----------
    function, items
        These must pickle, as must the results.
    arguments
        The parsed flags, with those of `add_job_flags`.
    """
    items = list(items)
    if arguments.jobs < 1:
        raise ParameterError(f'--jobs must be at least 1, not {arguments.jobs}')
    if arguments.scheduler:
        outcomes = _on_cluster(function, items, arguments.scheduler)
    elif arguments.jobs > 1 and len(items) > 1:
        outcomes = _in_processes(function, items, min(arguments.jobs, len(items)))
    else:
        outcomes = (_JobResult(_attempt(function, item)) for item in items)
    for outcome, item in zip(outcomes, items, strict=True):
        for text in outcome.warnings:
            warnings.warn(text, RecordingWarning, stacklevel=2)
        yield item, outcome.value


def run_jobs_with_progress(
    arguments: argparse.Namespace,
    label: str,
    function: Callable[[Path], _Result],
    paths: list[Path],
) -> Iterator[tuple[Path, _Result | RecordingError]]:
    """Do as `run_jobs`, with a bar called `label` if standard error is a terminal."""
    return passing_progress(run_jobs(function, paths, arguments), len(paths), label)


def _attempt(function: Callable[[Any], Any], item: Any) -> Any:
    try:
        return function(item)
    except RecordingError as error:
        return error
    except OSError as error:
        return RecordingError(f'{item}: {error}')
    except Exception as error:
        return RecordingError(f'{item}: unexpected {type(error).__name__}: {error}')


def _attempt_in_worker(function: Callable[[Any], Any], item: Any) -> _JobResult:
    # `catch_warnings` would mix up the threads of a Dask worker.
    if not isinstance(warnings.showwarning, _WarningsByThread):
        warnings.showwarning = _WarningsByThread(warnings.showwarning)
    warnings.simplefilter('always', RecordingWarning)
    _caught.texts = []
    try:
        value = _attempt(function, item)
        return _JobResult(value, tuple(_caught.texts))
    finally:
        del _caught.texts


def _attempt_in_pool(function: Callable[[Any], Any], item: Any) -> _JobResult:
    # Ctrl-C reaches every process. A busy one must clean up; an idle one must print nothing.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return _attempt_in_worker(function, item)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _died(item: Any) -> _JobResult:
    return _JobResult(RecordingError(f'{item}: the process working on it died (out of memory?)'))


def _in_processes(
    function: Callable[[Any], Any], items: list[Any], jobs: int
) -> Iterator[_JobResult]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    from concurrent.futures.process import BrokenProcessPool

    # Each thread waits on a pool of one, as a process that dies fails all the work of its pool.
    def new_pool() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context('spawn'))

    def run_in_idle_pool(item: Any) -> _JobResult:
        pool = idle_pools.get()
        try:
            return pool.submit(_attempt_in_pool, function, item).result()
        except BrokenProcessPool:
            pool.shutdown()
            pool = new_pool()
            return _died(item)
        except KeyboardInterrupt:
            threads.shutdown(wait=False, cancel_futures=True)
            raise
        finally:
            idle_pools.put(pool)

    idle_pools: queue.SimpleQueue[ProcessPoolExecutor] = queue.SimpleQueue()
    for _ in range(jobs):
        idle_pools.put(new_pool())
    try:
        with ThreadPoolExecutor(jobs) as threads:
            yield from threads.map(run_in_idle_pool, items)
    finally:
        while not idle_pools.empty():
            idle_pools.get().shutdown()


def _on_cluster(
    function: Callable[[Any], Any], items: list[Any], address: str
) -> Iterator[_JobResult]:
    from concurrent.futures import CancelledError

    distributed = require('distributed', 'cluster', '--scheduler')
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ParameterError(f'--scheduler {address}: cannot connect ({error})') from error
    with client:
        if not client.nthreads():
            warnings.warn(f'{address} has no workers yet; waiting', RecordingWarning, stacklevel=2)
        futures = [
            client.submit(
                _attempt_in_worker,
                function,
                # The workers have working directories of their own.
                item.absolute() if isinstance(item, Path) else item,
                pure=False,
            )
            for item in items
        ]
        for item, future in zip(items, futures, strict=True):
            try:
                yield future.result()
            except distributed.KilledWorker:
                yield _died(item)
            except (CancelledError, Exception) as error:
                yield _JobResult(RecordingError(f'{item}: the cluster failed ({error!r})'))
