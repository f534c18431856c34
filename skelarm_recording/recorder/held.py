"""The values that the next frame will hold, and the messages on their way there."""

from __future__ import annotations

import copy
import operator
from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.values import Values
from skelarm_recording.recorder.sources import Payload, Source
from skelarm_recording.sampling.columns import Columns
from skelarm_recording.sampling.health import TopicHealth

Health = defaultdict[str, TopicHealth]


@dataclass(slots=True)
class Entry:
    """A message in the sampler. `payload` is None once it is known to be of no use.

    It is `counted` when the health report has it, and `stored` when it needs no more storing.
    """

    time_ns: int
    arrival: int
    source: Source
    receive_ns: int
    payload: Payload | None
    counted: bool = False
    stored: bool = False

    def values(self, health: Health) -> Values | None:
        """Deserialise it once. If that fails, count it as bad and return None."""
        try:
            self.payload = values = (
                None if self.payload is None else self.source.read(self.payload)
            )
        except FormatError as error:
            self.payload = values = None
            health[self.source.name].reject(error)
        return values


in_time = operator.attrgetter('time_ns', 'arrival')


class Held:
    """A row of the latest values, and the messages `chosen` to update it.

    A topic has one chosen message, and a joint topic one for each list of names.
    """

    def __init__(self, sources: Collection[Source], tolerance: float) -> None:
        self.columns = Columns(sources)
        self.chosen: dict[Hashable, Entry] = {}
        self.row = np.full(2, np.nan)
        self._tolerance = tolerance
        self._times: dict[Hashable, int] = {}
        self._kept_positions = np.empty(0)

    def copy(self) -> Held:
        """Return a copy that shares only the columns."""
        twin = copy.copy(self)
        twin.chosen = {key: copy.copy(entry) for key, entry in self.chosen.items()}
        twin.row, twin._times = self.row.copy(), dict(self._times)
        return twin

    def choose(self, key: Hashable, entry: Entry) -> Entry | None:
        """Let a message compete for the next frame, and return the one that has lost."""
        rival = self.chosen.get(key)
        if rival is not None and rival.time_ns > entry.time_ns:
            return entry
        self.chosen[key] = entry
        return rival

    def update(self, start_ns: int, health: Health) -> list[Entry]:
        """Write the chosen messages into the row, unless it holds newer ones, and return them."""
        chosen, self.chosen = sorted(self.chosen.items(), key=lambda item: in_time(item[1])), {}
        for key, entry in chosen:
            if entry.time_ns >= self._times.get(key, entry.time_ns):
                values = {} if entry.source.is_bulky else entry.values(health)
                if values is None:
                    continue
                self._times[key], stamp = entry.time_ns, entry.time_ns - start_ns
                try:
                    self.row = self.columns.hold(self.row, entry.source, values, stamp)
                except FormatError as error:
                    health[entry.source.name].reject(error)
        return [entry for _, entry in chosen]

    def has_moved(self) -> bool:
        """Return whether a joint has left where it was when this last returned true."""
        now = self.row[[place for place in self.columns.positions if place < len(self.row)]]
        before = self._kept_positions
        if len(now) == len(before):
            changed = (np.abs(now - before) > self._tolerance) | (
                np.isnan(now) != np.isnan(before)
            )
            if not changed.any():
                return False
        self._kept_positions = now
        return True
