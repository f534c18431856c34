"""The names of a file that holds no messages, such as a state log or CSV, read from its frames."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from skelarm_recording.recording.frames import JOINT_CHANNELS
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.ages import is_new_sample
from skelarm_recording.series.conditions import Name
from skelarm_recording.series.run_series import ChannelColumn, frame_columns
from skelarm_recording.series.samples import Samples


class FrameSamples:
    """Finds names among the columns of ``to_dataframe``, with dots for slashes."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    @functools.cached_property
    def _columns(self) -> dict[str, ChannelColumn]:
        return frame_columns(self._recording.grid, self._recording.grid.shapes)

    @property
    def names(self) -> list[str]:
        """All that it knows."""
        return list(map(_dotted, self._columns))

    def columns_of(self, name: Name) -> dict[str, ChannelColumn]:
        """Return the one column that a name stands for, or all those of a channel."""
        wanted = _dotted('.'.join(map(str, name)))
        for text, column in self._columns.items():
            if _dotted(text) == wanted:
                return {text: column}
        return {
            text: column
            for text, column in self._columns.items()
            if _dotted(column.channel) == wanted
        }

    def age_of(self, name: Name) -> ChannelColumn | None:
        """Return the column that tells how old a name's message is, if it has only one topic."""
        first, *others = self.columns_of(name).values()
        if any(column.topic != first.topic for column in others):
            return None
        if first.channel in JOINT_CHANNELS:
            wanted = 'q_age', first.place
        else:
            topics = list(self._recording.grid.meta.get('age', {}).get('columns', ()))
            wanted = 'age', topics.index(first.topic) if first.topic in topics else -1
        return next(
            (
                column
                for column in self._columns.values()
                if (column.channel, column.place) == wanted
            ),
            None,
        )

    def read(self, names: Sequence[Name], age: ChannelColumn | None = None) -> Iterator[Samples]:
        """Yield the frames; or with `age`, each message that they show, at its own time."""
        columns = {name: self.columns_of(name) for name in names}
        elements = {name: list(each) for name, each in columns.items()}
        channels = {column.channel for each in columns.values() for column in each.values()}
        if age:
            channels.add(age.channel)
        previous = -math.inf
        for block in self._recording.grid.blocks(sorted(channels)):
            flat = {
                name: values.reshape(len(block.times), -1)
                for name, values in block.channels.items()
            }
            times = block.times
            is_new = np.ones(len(block.times), bool)
            if age:
                times = times - flat[age.channel][:, age.place]
                is_new = is_new_sample(times, previous)
                previous = times[-1]
            values = {}
            for name, each in columns.items():
                channel = next(iter(each.values())).channel
                values[name] = flat[channel][:, [column.place for column in each.values()]][is_new]
            if is_new.any():
                yield Samples(times[is_new], values, elements)


def _dotted(text: str) -> str:
    return '.'.join(filter(None, text.replace('/', '.').split('.')))
