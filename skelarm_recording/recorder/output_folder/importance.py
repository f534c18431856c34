"""How much each recording matters, and so the order in which they are given up."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skelarm_recording.recorder.output_folder.inventory import OwnRecording
from skelarm_recording.recording import causes


class Importance(enum.IntEnum):
    """From the least. A run counts as an incident."""

    SHUTDOWN = 0
    REPEAT = 1
    CRASH = 2
    INCIDENT = 3

    @property
    def is_nuisance(self) -> bool:
        """Whether nothing new has happened."""
        return self <= Importance.REPEAT


_BELOW_AN_INCIDENT = {
    causes.SHUTDOWN: Importance.SHUTDOWN,
    causes.REPEAT: Importance.REPEAT,
    causes.CRASH: Importance.CRASH,
}


class _Source(NamedTuple):
    """What incidents are counted against: the kind of a cause, and its node or condition."""

    kind: str
    name: str


_PEOPLE = _Source(causes.MARK, '')
_RUNS = _Source('', '')


def importance_of(recording: OwnRecording) -> Importance:
    """Return that of its most important cause."""
    kinds = [cause['kind'] for cause in recording.metadata.causes]
    levels = (_BELOW_AN_INCIDENT.get(kind, Importance.INCIDENT) for kind in kinds)
    return max(levels, default=Importance.INCIDENT)


def least_important_first(
    oldest_first: Sequence[OwnRecording], reserved_bytes: float
) -> Iterator[OwnRecording]:
    """Yield the recordings in the order in which to delete them, without those that must stay.

    Parameters
    ----------
    reserved_bytes
        People's marks go after all other incidents while they take no more than this.
    """
    staying = _newest(oldest_first)
    shares = _Shares(oldest_first, reserved_bytes)
    for awaits_on_saved in (False, True):
        for importance in Importance:
            group = [
                recording
                for recording in oldest_first
                if recording.awaits_on_saved == awaits_on_saved
                and importance_of(recording) == importance
                and recording not in staying
            ]
            if importance == Importance.INCIDENT:
                yield from shares.largest_share_first(group)
            else:
                yield from group


def _newest(oldest_first: Sequence[OwnRecording]) -> list[OwnRecording]:
    """Return the newest incident, and the newest of all unless that is a nuisance beside it."""
    incidents = [each for each in oldest_first if importance_of(each) == Importance.INCIDENT]
    if incidents and importance_of(oldest_first[-1]).is_nuisance:
        return incidents[-1:]
    return [*incidents[-1:], *oldest_first[-1:]]


class _Shares:
    """The bytes of incidents by source, so that a node with endless new errors loses its own."""

    def __init__(self, recordings: Sequence[OwnRecording], reserved_bytes: float) -> None:
        self._sources = {recording: _sources_of(recording) for recording in recordings}
        self._bytes: Counter[_Source] = Counter({_PEOPLE: -round(reserved_bytes)})
        for recording, sources in self._sources.items():
            for source in sources:
                self._bytes[source] += recording.size

    def largest_share_first(self, oldest_first: Sequence[OwnRecording]) -> Iterator[OwnRecording]:
        """Yield each time the oldest of the source that takes most, once the last is deleted."""
        left = list(oldest_first)
        while left:
            chosen = max(left, key=self._share)
            left.remove(chosen)
            yield chosen
            for source in self._sources[chosen]:
                self._bytes[source] -= chosen.size

    def _share(self, recording: OwnRecording) -> int:
        """Return that of its smallest source: an incident amid noise is still an incident."""
        return min(self._bytes[source] for source in self._sources[recording])


def _sources_of(recording: OwnRecording) -> set[_Source]:
    if not recording.metadata.causes:
        return {_RUNS}
    return {
        _Source(cause['kind'], cause['source'])
        for cause in recording.metadata.causes
        if cause['kind'] not in _BELOW_AN_INCIDENT
    }
