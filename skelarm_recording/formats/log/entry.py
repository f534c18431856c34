"""An entry of the log, and its *note*: the JSON that holds all of it but the messages."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.formats.log.stored_events import event_to_dict, events_from_list
from skelarm_recording.messages.batch import Batch
from skelarm_recording.sampling.drain import Drain

#: The version of the notes and of the channels' metadata.
LOG_VERSION = 1

Note = dict[str, Any]


class StoredEntry(NamedTuple):
    """An entry as one chunk of a segment holds it, or as a segment and its sibling do together."""

    note: Note
    batches: list[Batch]


@dataclass
class Position:
    """How far a log had come: its entries, and its messages by topic."""

    entries: int = 0
    totals: dict[str, int] = field(default_factory=dict)


@dataclass
class Entry:
    """A drain, as a log holds it.

    Attributes
    ----------
    elapsed_ns, now_ns
        In a ring, the time of its end: on a clock that never jumps, and on the recorder's,
        if that has been read.
    is_opening
        In a ring, whether it only repeats the initial state as its segment began.
    position
        That of the log once it had this entry. The log sets it.
    """

    drain: Drain
    elapsed_ns: int = 0
    now_ns: int | None = None
    is_opening: bool = False
    position: Position = field(default_factory=Position)

    @property
    def number(self) -> int:
        """Its place in the log, from 1."""
        return self.position.entries

    @property
    def counts(self) -> Counter[str]:
        """What it adds to the totals."""
        counts: Counter[str] = Counter()
        if not self.is_opening:
            for batch in self.drain.batches:
                counts[batch.topic.name] += len(batch)
        return counts

    def to_note(self) -> Note:
        """Return the stored form, without the messages."""
        drain = self.drain
        return {
            **self.to_sibling_note(),
            'totals': self.position.totals,
            'command': drain.command,
            'losses': drain.losses,
            'events': [event_to_dict(event) for event in drain.events],
            'is_opening': self.is_opening,
        }

    def to_sibling_note(self) -> Note:
        """Return what its images and clouds need, should the rest be lost."""
        drain = self.drain
        return {
            'entry': self.number,
            'clock': drain.clock.tolist(),
            'wall_step_ns': drain.wall_step_ns,
            'is_backlog': drain.is_backlog,
            'elapsed_ns': self.elapsed_ns,
            'now_ns': self.now_ns,
        }

    @classmethod
    def from_note(cls, note: Note, batches: list[Batch]) -> Entry:
        """Read the stored form, or a sibling's."""
        drain = Drain(
            batches,
            np.array(note['clock'], np.int64).reshape(2, -1),
            is_backlog=note['is_backlog'],
            command=note.get('command', ''),
            events=events_from_list(note.get('events', [])),
            wall_step_ns=note['wall_step_ns'],
        )
        for topic, counts in note.get('losses', {}).items():
            drain.losses[topic] = Counter(counts)
        position = Position(note['entry'], note.get('totals', {}))
        return cls(
            drain, note['elapsed_ns'], note['now_ns'], note.get('is_opening', False), position
        )
