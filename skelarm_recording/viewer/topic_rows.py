"""The last minute of the sampler's frames, as a rolling record of plot channels."""

from __future__ import annotations

import collections
import itertools
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from skelarm_recording.analysis.plotting.channels import ROOT_ROTATION, Channel
from skelarm_recording.analysis.plotting.series import SilenceDetector
from skelarm_recording.analysis.plotting.traces import TraceMaker
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.grid_layout import GridLayout
from skelarm_recording.robot.model import Robot
from skelarm_recording.viewer.fetched_rows import new_epochs, row_range

HISTORY_S = 60.0


class TopicRows:
    """Rows that one thread adds, and that others fetch as from a `PlayRecorder`.

    Attributes
    ----------
    joints
        The joints' names as sent, in the order of ``q``.
    clock_epoch
        Counts the jumps of the clock, from 1. Times of different epochs do not compare. The
        ``epoch`` of `fetch` also changes when the channels do.
    """

    num_envs = 1

    def __init__(self, rate: float, ref_label: str) -> None:
        self._rate = rate
        self._ref_label = ref_label
        self._rows: collections.deque[tuple[np.ndarray, Mapping[str, float]]]
        self._rows = collections.deque(maxlen=round(HISTORY_S * rate))
        self._epochs = new_epochs()
        self._lock = threading.Lock()
        self.clock_epoch = 0
        self.restart()

    def restart(self) -> None:
        """Forget the rows and the channels."""
        with self._lock:
            self._rows.clear()
            self.count = 0
            self.clock_epoch += 1
            self._describe(GridLayout(), Robot())

    def add(
        self, row: np.ndarray, layout: GridLayout, robot: Robot, targets: Mapping[str, float]
    ) -> None:
        """Take the next frame. New channels or another robot make clients fetch all again.

        Parameters
        ----------
        row, layout
            The frame's values, which are changed in place, and which channel each belongs to.
        robot
            Gives the channels their limits.
        targets
            By joint, its commanded position at the frame's time.
        """
        with self._lock:
            if layout.width != self._width or robot is not self._robot:
                self._describe(layout, robot)
            silent = self._silence.silent(self.count / self._rate, row[self._age_columns])
            row[self._aged_columns[silent[self._age_of]]] = np.nan
            self._rows.append((row, targets))
            self.count += 1

    def _describe(self, layout: GridLayout, robot: Robot) -> None:
        stored = {item['name']: item for item in layout.to_list()}
        grid = ArrayFrames(
            channels={name: np.empty((0, *item['shape'])) for name, item in stored.items()},
            meta={name: item['meta'] for name, item in stored.items()},
        )
        self._channels: list[Channel] = []
        self._row_columns: list[int] = []
        self._ref_cols: list[int] = []
        self._ids_by_topic: dict[str, list[str]] = {}
        ages = {}
        for trace in TraceMaker(grid, robot).everything():
            if trace.origin is None:
                continue
            name, column = trace.origin
            if name == 'q' and self._ref_label:
                self._ref_cols.append(len(self._channels))
            if name in ROOT_ROTATION:
                trace.channel['wrap'] = True
            meta = stored[name]['meta']
            topic = meta['topics'][column] if 'topics' in meta else meta.get('topic', '')
            self._ids_by_topic.setdefault(topic, []).append(trace.channel['id'])
            self._channels.append(trace.channel)
            self._row_columns.append(stored[name]['places'][column])
            if trace.age:
                ages[self._row_columns[-1]] = stored[trace.age[0]]['places'][trace.age[1]]
        self._aged_columns = np.array(list(ages), int)
        self._age_columns, self._age_of = np.unique(
            np.array([*ages.values()], int), return_inverse=True
        )
        self._silence = SilenceDetector(len(self._age_columns))
        self.joints: list[str] = grid.meta.get('q', {}).get('names', [])
        self._joint_columns = stored.get('q', {}).get('places', [])
        self._width = layout.width
        self._robot = robot
        self._epoch = next(self._epochs)

    def positions(self) -> dict[str, float]:
        """Return where each joint is in the newest row, if that is known."""
        row = self._rows[-1][0] if self._rows else np.empty(0)
        places = zip(self.joints, self._joint_columns, strict=False)
        return {name: row[at] for name, at in places if at < len(row) and np.isfinite(row[at])}

    def channels_of(self, topic: str) -> list[str]:
        """Return the ids of the first few channels that a topic fills."""
        return self._ids_by_topic.get(topic, [])[:8]

    def fetch(self, env: int = 0, since: int = 0, epoch: int | None = None) -> dict[str, Any]:
        """Return the rows from `since` on, or all of them if `epoch` is not the current one."""
        with self._lock:
            fresh = epoch != self._epoch
            end = self.count
            span = row_range(since, 0, end, len(self._rows), fresh)
            rows = list(itertools.islice(reversed(self._rows), end - span['start']))[::-1]
            result = {'source': 'ros', 'epoch': self._epoch, 'env': 0, 'fps': self._rate, **span}
            result['clock_epoch'] = self.clock_epoch
            channels = self._channels
            columns = self._row_columns
            ref_cols = self._ref_cols
            width = self._width
            joints = self.joints[: len(ref_cols)]
        data = np.full((len(rows), width), np.nan)
        for number, (row, _) in enumerate(rows):
            data[number, : len(row)] = row
        data = data[:, columns]
        listed = [[targets.get(joint, np.nan) for joint in joints] for _, targets in rows]
        ref = np.reshape(listed, (len(rows), len(joints)))
        # A target would otherwise be drawn for ever beside a robot that has stopped.
        ref[np.isnan(data[:, ref_cols[: len(joints)]])] = np.nan
        if fresh:
            result.update(channels=channels, ref_cols=ref_cols, ref_label=self._ref_label)
            result.update(history_s=HISTORY_S)
        return {
            **result,
            'data': data,
            'ref': ref,
            'meta': np.empty((len(rows), 0)),
        }
