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
from skelarm_recording.series.run_series import Column, frame_columns
from skelarm_recording.series.samples import Samples


class FrameSamples:
    """Finds names among the columns of ``to_dataframe``, with dots for slashes."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    @functools.cached_property
    def _columns(self) -> dict[str, Column]:
        return frame_columns(self._recording.grid, self._recording.grid.shapes)

    @property
    def names(self) -> list[str]:
        """All that it knows."""
        return list(map(_dotted, self._columns))

    def columns_of(self, name: Name) -> dict[str, Column]:
        """Return the one column that a name stands for, or all those of a channel."""
        wanted = _dotted('.'.join(map(str, name)))
        for text, column in self._columns.items():
            if _dotted(text) == wanted:
                return {text: column}
        return {text: own for text, own in self._columns.items() if _dotted(own.channel) == wanted}

    def age_of(self, name: Name) -> Column | None:
        """Return the column that tells how old a name's message is, if it has only one topic."""
        first, *others = self.columns_of(name).values()
        if any(column.topic != first.topic for column in others):
            return None
        if first.channel in JOINT_CHANNELS:
            wanted = 'q_age', first.place
        else:
            topics = list(self._recording.grid.meta.get('age', {}).get('columns', ()))
            wanted = 'age', topics.index(first.topic) if first.topic in topics else -1
        return next((own for own in self._columns.values() if own[:2] == wanted), None)

    def read(self, names: Sequence[Name], age: Column | None = None) -> Iterator[Samples]:
        """Yield the frames; or with `age`, each message that they show, at its own time."""
        columns = {name: self.columns_of(name) for name in names}
        elements = {name: list(own) for name, own in columns.items()}
        channels = {own.channel for each in columns.values() for own in each.values()}
        channels.update([age.channel] if age else [])
        previous = -math.inf
        for block in self._recording.grid.blocks(sorted(channels)):
            flat = {
                name: own.reshape(len(block.times), -1) for name, own in block.channels.items()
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
                values[name] = flat[channel][:, [own.place for own in each.values()]][is_new]
            if is_new.any():
                yield Samples(times[is_new], values, elements)


def _dotted(text: str) -> str:
    return '.'.join(filter(None, text.replace('/', '.').split('.')))
