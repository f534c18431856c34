"""What the server needs of the thing that it shows, and the routes of a live run."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from skelarm_recording.errors import ParameterError
from skelarm_recording.viewer.deferred import Deferred
from skelarm_recording.viewer.fetched_rows import encode_rows
from skelarm_recording.viewer.holds import Routes, Tabs
from skelarm_recording.viewer.query import Query, Reply, json_reply
from skelarm_recording.viewer.scene import LiveScene, unavailable

Handler = Callable[[Query], Reply]


def source_key(identity: object) -> str:
    """Return a word by which a page knows its source again, when the viewer has restarted."""
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


class ViewedRun(Protocol):
    """What a viewer shows. `routes` has the ``/api/`` handlers, which run on worker threads."""

    routes: dict[str, Handler]

    def close(self) -> None: ...


class OpeningRun:
    """Stands for a run that is still being opened, so that the page can load meanwhile."""

    def __init__(self, run: Deferred[ViewedRun], routes: Iterable[str]) -> None:
        self._run = run.future
        self.routes: dict[str, Handler] = {
            name: functools.partial(self._forward, name) for name in routes
        }

    def _forward(self, name: str, query: Query) -> Reply:
        if (handler := self._run.result().routes.get(name)) is None:
            raise ParameterError(f'this viewer has no {name}')
        return handler(query)

    def close(self) -> None:
        """Close the run, if it has opened."""
        if self._run.done() and not self._run.exception():
            self._run.result().close()


class LiveRecord(Protocol):
    """A rolling record of rows: a `PlayRecorder` or a `TopicRows`."""

    num_envs: int
    count: int

    def fetch(self, env: int, since: int, epoch: int | None) -> dict[str, Any]:
        """Return an environment's rows from `since` on, as `PlayRecorder.fetch` does."""


class LiveRun:
    """Serves a rolling record.

    Parameters
    ----------
    status
        Returns the cameras, health and findings to show too.
    routes
        Those of the panes.
    held_routes
        Returns `routes` as they would answer now, whatever arrives later.
    """

    def __init__(
        self,
        record: LiveRecord,
        title: str,
        status: Callable[[], Mapping[str, Any]] = dict,
        routes: Routes | None = None,
        scene: LiveScene | None = None,
        held_routes: Callable[[], Routes] | None = None,
    ) -> None:
        pane_routes = routes or {}
        self._record = record
        self._title = title
        self._status = status
        self._has_scene = scene is not None
        self._held_routes = held_routes or (lambda: pane_routes)
        self._tabs = Tabs(pane_routes, scene)
        self.routes: dict[str, Handler] = {
            'run': self._describe,
            'rows': self._rows,
            'hold': self._hold,
            'release': self._release,
            **{name: functools.partial(self._for_pane, name) for name in pane_routes},
        }
        if scene:
            self.routes['scene'] = lambda query: self._tabs.of(query).scene(query)

    def close(self) -> None:
        """Do nothing, since the caller owns the record."""

    def _for_pane(self, route: str, query: Query) -> Reply:
        return self._tabs.of(query).routes[route](query)

    def _hold(self, query: Query) -> Reply:
        """Keep a tab's panes as they are, and send the epoch that they are of."""
        self._tabs.of(query).hold(self._held_routes())
        return json_reply({'clock_epoch': getattr(self._record, 'clock_epoch', None)})

    def _release(self, query: Query) -> Reply:
        self._tabs.of(query).release()
        return Reply(b'')

    def _describe(self, _: Query) -> Reply:
        record = self._record
        status = {'health': {}, 'cameras': [], 'notes': [], **self._status()}
        side = {
            'title': self._title,
            'shift': 0,
            'topics': {},
            'scene': {'lack': unavailable()} if self._has_scene else None,
            **{name: status[name] for name in ('health', 'cameras', 'notes')},
        }
        channels = getattr(record, 'channels', None)
        return json_reply(
            {
                'live': True,
                'title': self._title,
                'source': source_key([self._title, record.num_envs, channels]),
                'envs': record.num_envs,
                # Rows go on with the wall clock when a robot has stopped.
                'heard': status.get('heard', record.count),
                'clock_epoch': status.get('clock_epoch'),
                'findings': status.get('findings', []),
                'coverage': status.get('coverage', []),
                'sides': [side],
                'routes': list(self.routes),
            }
        )

    def _rows(self, query: Query) -> Reply:
        env = query.integer('env', 0, self._record.num_envs - 1, '0')
        since = query.integer('since', 0, 2**53, '0')
        epoch = query.integer('epoch', 0, 2**53, '0')
        return Reply(encode_rows(self._record.fetch(env, since, epoch or None)))
