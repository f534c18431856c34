"""A stretch of a ring's time, and the drains that a snapshot of it is made from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.log.entry import Entry
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.causes import Cause
from skelarm_recording.sampling.drain import Drain, one_reading
from skelarm_recording.sampling.events import SystemState
from skelarm_recording.sampling.latched import LatchedCache
from skelarm_recording.sampling.trim import Trim


@dataclass
class Window:
    """A stretch of a ring's elapsed time.

    Attributes
    ----------
    because
        How it began and ended, in words.
    ring
        The name of the ring's folder.
    """

    start_ns: int
    end_ns: int
    because: str
    ring: str = ''
    causes: list[Cause] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            'start_ns': self.start_ns,
            'end_ns': self.end_ns,
            'because': self.because,
            'ring': self.ring,
            'causes': self.causes,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Window:
        """Read the stored form. FormatError if it lacks a key."""
        try:
            return cls(
                start_ns=stored['start_ns'],
                end_ns=stored['end_ns'],
                because=stored['because'],
                ring=stored.get('ring', ''),
                causes=stored.get('causes', []),
            )
        except KeyError as error:
            raise FormatError(f'its window has no {error}') from error


def drains_within(
    window: Window, entries: Iterable[Entry], note_lack: Callable[[str], None]
) -> Iterator[Drain]:
    """Yield the initial state at a window's start, and then the drains within it.

    Parameters
    ----------
    entries
        Those of the ring, oldest first.
    note_lack
        Is given a sentence if the ring does not reach back to the window's start.
    """
    latched = LatchedCache()
    state = SystemState()
    began_ns: int | None = None
    has_begun = False
    for entry in _with_times(entries):
        if began_ns is None:
            began_ns = entry.elapsed_ns
            missing_ns = began_ns - max(window.start_ns, 0)
            if missing_ns > 0:
                note_lack(f'the black box had no room for its first {missing_ns / NS_PER_S:.1f} s')
        if entry.is_opening and has_begun:
            yield Drain(losses=entry.drain.losses)
            continue
        before = entry.drain
        within = None
        offset_ns = (entry.now_ns or 0) - entry.elapsed_ns
        first_ns = max(window.start_ns, began_ns) + offset_ns
        if entry.elapsed_ns >= window.start_ns and not entry.is_opening:
            trim = Trim(last_ns=window.end_ns + offset_ns)
            if not has_begun and window.start_ns > began_ns:
                trim = Trim(first_ns, trim.last_ns)
            before, within = trim.divide(before)
        for batch in before.batches:
            latched.remember(batch)
        for event in before.events:
            state.apply(event)
        if within and not has_begun:
            has_begun = True
            yield Drain(latched.messages(first_ns), one_reading(first_ns), events=state.events())
        if within:
            yield within
        if entry.elapsed_ns > window.end_ns:
            return


def _with_times(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yield the entries. Messages from before the clock's first reading get that, or else 0."""
    entries = iter(entries)
    early = []
    for entry in entries:
        early.append(entry)
        if entry.drain.clock.size and not entry.is_opening:
            break
    readings = (int(entry.drain.clock[1, 0]) for entry in early if entry.drain.clock.size)
    first_ns = next(readings, 0)
    for entry in early:
        if entry.now_ns is None:
            entry.now_ns = first_ns
        for batch in entry.drain.batches:
            is_early = batch.receive_ns == 0
            batch.time_ns[is_early] = first_ns
            batch.receive_ns[is_early] = first_ns
    yield from early
    yield from entries
