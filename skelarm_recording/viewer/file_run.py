"""The viewer's ``/api/`` routes for a finished run."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.analysis.findings import Findings, find
from skelarm_recording.analysis.plotting.rows import encode_rows
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.plotting.series import usual_step
from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.series.lines import plot_window
from skelarm_recording.viewer.cameras import RecordedCamera, camera_of
from skelarm_recording.viewer.deferred import Deferred
from skelarm_recording.viewer.events import finding_rows, logs_reply
from skelarm_recording.viewer.message_fields import message_at
from skelarm_recording.viewer.query import Query, Reply, json_reply
from skelarm_recording.viewer.run_lines import PARTIAL_REPLY_AFTER_S, RunLines
from skelarm_recording.viewer.runs import Handler
from skelarm_recording.viewer.scene import LiveScene, RecordedScene, Scene, unavailable

MAX_CHANNELS = 256
MAX_WIDTH = 4096


class FileRun:
    """Serves a recording or a clip. Nothing is read, or searched, until the page asks for it.

    `robot_file` is the file of the run's model, beside which its meshes are looked for.
    """

    ROUTES = ('run', 'lines', 'window', 'findings', 'logs', 'message', 'image', 'pixel')

    def __init__(self, run: PlottedRun, robot_file: Path | None = None) -> None:
        self._run, self._lines = run, RunLines(run)
        compare = run.second.recording if run.second else None
        folder = robot_file.parent if robot_file else None
        self._scene = Scene(RecordedScene(run.recording, run.robot, compare, folder))
        self._searches = [
            Deferred(functools.partial(find, own.recording, own.robot, own.command_topic))
            for own in (side.run for side in self._lines.sides)
        ]
        cameras = run.recording.cameras
        self._cameras = {name: RecordedCamera(own) for name, own in cameras.items() if len(own)}
        self.routes: dict[str, Handler] = {
            'run': self._describe,
            'lines': self._lines_in_view,
            'window': self._window,
            'findings': self._findings,
            'logs': self._logs,
            'message': self._message,
            'image': lambda query: camera_of(query, self._cameras).image(query),
            'pixel': lambda query: camera_of(query, self._cameras).pixel(query),
        }

    def scene_for(self, query: Query) -> Scene:
        """Return the scene."""
        return self._scene

    def close(self) -> None:
        """Stop reading."""
        self._scene.close()
        self._lines.close()

    def _describe(self, _: Query) -> Reply:
        run, recording = self._run, self._run.recording
        metadata, (first, last) = recording.metadata, run.span
        if run.is_outline:
            frames, seconds = recording.extent()
            step = seconds / max(frames - 1, 1)
        else:
            frames = len(run.times)
            step = usual_step(run.times) or last - first
        topics, second = recording.topics if recording.recorded_log else {}, run.second
        is_drawn = (
            LiveScene.wants(name, own.type)
            for name, own in topics.items()
            if own.type != JOINT_STATE
        )
        has_scene = run.robot.urdf or run.robot.skeleton or any(is_drawn)
        return json_reply(
            {
                'live': False,
                'title': run.title,
                'about': metadata.task or metadata.description,
                'frames': frames,
                'duration': last - first,
                'span': self._lines.span,
                'step': step,
                'channels': run.channels,
                'ref_label': run.ref_label,
                'marks': run.marks,
                'cameras': [{'name': name} for name in self._cameras],
                'topics': {name: own.type for name, own in topics.items()},
                'scene': {'lack': unavailable()} if has_scene else None,
                **_health(run),
                'second': second and {**_health(second), 'shift': self._shift(1)},
                'routes': list(self.routes),
            }
        )

    def _shift(self, place: int) -> float:
        return self._lines.shift(self._lines.sides[place])

    def _lines_in_view(self, query: Query) -> Reply:
        """Send lines one after another, then references: times in ``meta``, values in ``data``.

        A listed channel is asked for by its place, which keeps the address short.
        """
        listed = {str(place): own['id'] for place, own in enumerate(self._run.channels)}
        ids = [listed.get(word, word) for word in query.texts('ids', MAX_CHANNELS)]
        found = self._lines.lines(ids, *_view(query))
        lines = found.own + found.references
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

    def _window(self, query: Query) -> Reply:
        """Send channels at the frames, with their references resampled to those."""
        indices = query.indices('channels', len(self._run.channels), MAX_CHANNELS)
        view = _view(query)
        with self._lines.frames() as run:
            places = {described['id']: place for place, described in enumerate(run.channels)}
            indices = [places[self._run.channels[index]['id']] for index in indices]
            lines, fraction_read = run.lines(indices, PARTIAL_REPLY_AFTER_S)
            times, breaks = run.times, run.breaks
        window = plot_window(times, breaks, *view)
        references = {i: line[1] for i, line in enumerate(lines) if line[1] is not None}

        def matrix(columns: list[np.ndarray]) -> np.ndarray:
            points = [window.points(values) for values in columns]
            return np.reshape(points, (len(columns), len(window.times))).T

        result = {
            'start': 0,
            'end': len(window.times),
            'read': fraction_read,
            'span': times[[0, -1]].tolist() if len(times) else None,
            'ref_cols': list(references),
            'data': matrix([values for values, _ in lines]),
            'ref': matrix(list(references.values())),
            'meta': window.times[:, None],
        }
        return Reply(encode_rows(result))

    def _findings(self, _: Query) -> Reply:
        """Send the findings of each run, or nothing while they are searched for."""
        runs = []
        for place, search in enumerate(self._searches):
            if (found := search.result(PARTIAL_REPLY_AFTER_S)) is None:
                return Reply(b'')
            runs.append(self._listed(found, place))
        return json_reply(runs)

    def _listed(self, found: Findings, place: int) -> dict[str, Any]:
        rows, ids = finding_rows(found.items, self._shift(place)), self._lines.sides[0].ids
        for row in rows:
            row['channels'] = [ids[name] for name in row['channels'] if name in ids]
        return {
            'title': self._lines.sides[place].run.title,
            'count': len(found.items),
            'findings': rows,
            'coverage': found.coverage,
        }

    def _logs(self, query: Query) -> Reply:
        if (found := self._searches[0].result(PARTIAL_REPLY_AFTER_S)) is None:
            return Reply(b'')
        absent = 'The file holds no messages of /rosout or /diagnostics.'
        return logs_reply(query, found.logs, 'No lines.' if found.is_checked('error') else absent)

    def _message(self, query: Query) -> Reply:
        topic, time = query.text('topic'), query.number('time')
        return json_reply(message_at(self._run.recording, topic, min(max(time, -1e9), 1e9)))


def _view(query: Query) -> tuple[float, float, int]:
    start, end = query.number('start'), query.number('end')
    if end < start:
        raise ParameterError('end is before start')
    return start, end, query.integer('width', 1, MAX_WIDTH)


def _health(run: PlottedRun) -> dict[str, Any]:
    recording = run.recording
    notes = [*recording.warnings, *run.notes]
    if not recording.metadata.complete and not recording.warnings:
        notes.append('the recording is incomplete')
    return {'title': run.title, 'health': recording.metadata.health, 'notes': notes}
