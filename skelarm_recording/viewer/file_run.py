"""The viewer's ``/api/`` routes for a finished run."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.analysis.findings.search import Findings
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.plotting.series import usual_step
from skelarm_recording.errors import ParameterError
from skelarm_recording.viewer.events import finding_rows
from skelarm_recording.viewer.fetched_rows import encode_rows
from skelarm_recording.viewer.query import Query, Reply, json_reply
from skelarm_recording.viewer.run_lines import PARTIAL_REPLY_AFTER_S, RunLines
from skelarm_recording.viewer.run_panes import RunPanes
from skelarm_recording.viewer.runs import Handler, source_key

MAX_CHANNELS = 256
MAX_WIDTH = 4096


class FileRun:
    """Serves a recording or a clip. Nothing is read, or searched, until the page asks for it.

    A request for a pane is for the run that its ``side`` names: 0, or 1 for the compared run.
    `robot_file` is the file of the run's model, beside which its meshes are looked for.
    """

    ROUTES = ('run', 'lines', 'last', 'expression', 'findings', *RunPanes.ROUTES)

    def __init__(self, run: PlottedRun, robot_file: Path | None = None) -> None:
        self._run = run
        self._lines = RunLines(run)
        folder = robot_file.parent if robot_file else None
        if run.second is None:
            self._sides = [RunPanes(run, None, folder)]
        else:
            self._sides = [
                RunPanes(run, run.second.recording, folder),
                RunPanes(run.second, run.recording, folder),
            ]
        self.routes: dict[str, Handler] = {
            'run': self._describe,
            'lines': self._lines_in_view,
            'last': self._last_values,
            'expression': self._expression,
            'findings': self._findings,
            **{name: functools.partial(self._for_pane, name) for name in RunPanes.ROUTES},
        }

    def close(self) -> None:
        """Stop reading."""
        self._lines.close()

    def _side(self, query: Query) -> RunPanes:
        return self._sides[query.integer('side', 0, len(self._sides) - 1, '0')]

    def _for_pane(self, route: str, query: Query) -> Reply:
        return self._side(query).routes[route](query)

    def _describe(self, _: Query) -> Reply:
        run = self._run
        metadata = run.recording.metadata
        first, last = run.span
        if run.is_outline:
            frames, seconds = run.recording.extent()
            step = seconds / max(frames - 1, 1)
        else:
            frames = len(run.times)
            step = usual_step(run.times) or last - first
        sides = [
            {**side.describe(), 'shift': self._shift(place)}
            for place, side in enumerate(self._sides)
        ]
        return json_reply(
            {
                'live': False,
                'title': run.title,
                'source': source_key([_identity(side.run) for side in self._lines.sides]),
                'about': metadata.task or metadata.description,
                'frames': frames,
                'duration': last - first,
                'span': self._lines.span,
                'step': step,
                'channels': run.channels,
                'ref_label': run.ref_label,
                'marks': run.marks,
                'sides': sides,
                'routes': list(self.routes),
            }
        )

    def _shift(self, place: int) -> float:
        return self._lines.shift(self._lines.sides[place])

    def _ids(self, query: Query) -> list[str]:
        """A listed channel is asked for by its place, which keeps the address short."""
        listed = {str(place): channel['id'] for place, channel in enumerate(self._run.channels)}
        return [listed.get(word, word) for word in query.texts('ids', MAX_CHANNELS)]

    def _lines_in_view(self, query: Query) -> Reply:
        """Send lines one after another, then references: times in ``meta``, values in ``data``."""
        found = self._lines.lines(self._ids(query), *_view(query))
        lines = found.measured + found.references
        times = np.concatenate([line.times for line in lines])
        result = {
            'start': 0,
            'end': len(times),
            'read': found.fraction_read,
            'span': self._lines.span,
            'lines': [(len(line.times), line.is_held) for line in lines],
            'data': np.concatenate([line.values for line in lines])[:, None],
            'ref': np.empty((len(times), 0)),
            'meta': times[:, None],
        }
        return Reply(encode_rows(result))

    def _last_values(self, query: Query) -> Reply:
        """Send each line's last sample up to ``time``, or each reference's."""
        time = query.number('time')
        is_reference = bool(query.integer('reference', 0, 1, '0'))
        return json_reply([self._lines.last(id, time, is_reference) for id in self._ids(query)])

    def _expression(self, query: Query) -> Reply:
        """Send what the expression ``text`` gives on each run."""
        return json_reply([each.describe(query.text('text')) for each in self._lines.expressions])

    def _findings(self, _: Query) -> Reply:
        """Send the findings of each run, or nothing while they are searched for."""
        runs = []
        for place, side in enumerate(self._sides):
            if (found := side.search.result(PARTIAL_REPLY_AFTER_S)) is None:
                return Reply(b'')
            runs.append(self._listed(found, place))
        return json_reply(runs)

    def _listed(self, found: Findings, place: int) -> dict[str, Any]:
        rows = finding_rows(found.items, self._shift(place))
        ids = self._lines.sides[0].ids
        for row in rows:
            row['channels'] = [ids[name] for name in row['channels'] if name in ids]
        return {
            'title': self._lines.sides[place].run.title,
            'count': len(found.items),
            'findings': rows,
            'coverage': found.coverage,
        }


def _view(query: Query) -> tuple[float, float, int]:
    start = query.number('start')
    end = query.number('end')
    if end < start:
        raise ParameterError('end is before start')
    return start, end, query.integer('width', 1, MAX_WIDTH)


def _identity(run: PlottedRun) -> object:
    """A run that is in no file is known by its channels."""
    path = run.recording.path
    return os.path.realpath(path) if path else [run.title, run.channels]
