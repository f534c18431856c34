"""A folder as the list of its runs, any of which the page may open."""

from __future__ import annotations

import collections
import contextlib
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.analysis.listing.runs import describe_runs, runs_in
from skelarm_recording.convert.protection import files_of
from skelarm_recording.errors import ParameterError
from skelarm_recording.viewer.file_run import FileRun
from skelarm_recording.viewer.query import Query, Reply, json_reply
from skelarm_recording.viewer.runs import Handler, source_key

MAX_OPEN_RUNS = 4

#: Opens a run, and the run to compare it with, if any.
Opener = Callable[[Path, Path | None], contextlib.AbstractContextManager[FileRun]]


def holds_runs(path: Path) -> bool:
    """Return whether a path is a folder with runs in it, and not itself one run."""
    return path.is_dir() and any(run != path for run in runs_in([path]))


class _OpenRun(NamedTuple):
    """A run, what closes it, and the state of its files when it was opened."""

    run: FileRun
    closer: contextlib.ExitStack
    edition: str


class FolderOfRuns:
    """Serves the list. A request that names a ``run``, and one to ``compare``, goes to those.

    A page that is ``opening`` gets a run as its files are now. Other pages of that run then see
    another ``X-Edition``, and load again.
    """

    def __init__(self, folder: Path, open_run: Opener) -> None:
        self._folder = folder
        self._open_run = open_run
        self._paths: dict[str, Path] = {}
        self._opened: collections.OrderedDict[tuple[str, str], _OpenRun]
        self._opened = collections.OrderedDict()
        self._lock = threading.Lock()
        self.routes: dict[str, Handler] = {
            **{name: functools.partial(self._forward, name) for name in FileRun.ROUTES},
            'runs': self._list,
        }

    def close(self) -> None:
        """Close the runs that were opened."""
        while self._opened:
            _, opened = self._opened.popitem()
            opened.closer.close()

    def _find(self) -> dict[str, Path]:
        paths = runs_in([self._folder])
        self._paths = {str(path.relative_to(self._folder)): path for path in paths}
        return self._paths

    def _list(self, _: Query) -> Reply:
        paths = self._find()
        rows = zip(paths, describe_runs(paths.values()), strict=True)
        return json_reply([{**row, 'path': name} for name, row in rows])

    def _path_of(self, name: str) -> Path:
        """Look a name up in the list, so that no request names a path on disk."""
        if (path := self._paths.get(name) or self._find().get(name)) is None:
            raise ParameterError(f'the folder has no run {name[:80]!r}')
        return path

    def _forward(self, route: str, query: Query) -> Reply:
        if route == 'run' and not query.text('run', ''):
            folder = self._folder.resolve()
            return json_reply({'folder': True, 'title': folder.name, 'source': source_key(folder)})
        opened = self._run_for(query)
        reply = opened.run.routes[route](query)
        return reply._replace(headers={**(reply.headers or {}), 'X-Edition': opened.edition})

    def _run_for(self, query: Query) -> _OpenRun:
        name = query.text('run')
        compare = query.text('compare', '')
        key = name, compare
        with self._lock:
            if key not in self._opened or 'opening' in query:
                second = self._path_of(compare) if compare else None
                self._reopen_if_changed(key, self._path_of(name), second)
            self._opened.move_to_end(key)
            if len(self._opened) > MAX_OPEN_RUNS:
                _, least_recent = self._opened.popitem(last=False)
                least_recent.closer.close()
            return self._opened[key]

    def _reopen_if_changed(self, key: tuple[str, str], path: Path, compare: Path | None) -> None:
        edition = source_key([_file_states(each) for each in (path, compare) if each])
        if key in self._opened:
            if self._opened[key].edition == edition:
                return
            self._opened.pop(key).closer.close()
        with contextlib.ExitStack() as stack:
            run = stack.enter_context(self._open_run(path, compare))
            stack.callback(run.close)
            self._opened[key] = _OpenRun(run, stack.pop_all(), edition)


def _file_states(run: Path) -> list[tuple[int, int, int]]:
    """Return what changes when any of a run's files is written or replaced."""
    states = []
    for file in sorted(files_of(run)):
        with contextlib.suppress(OSError):  # The prefix of parts is itself no file.
            status = file.stat()
            states.append((status.st_ino, status.st_size, status.st_mtime_ns))
    return states
