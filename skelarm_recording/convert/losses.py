"""Notes on what a source holds and its target does not."""

from __future__ import annotations

from collections.abc import Collection

from skelarm_recording.formats.csv_log.units import to_si
from skelarm_recording.formats.registry import FORMATS
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.health_problems import problems_of


def incomplete_mark_notes(metadata: Metadata, format: str) -> list[str]:
    """Say so, if the source is incomplete and the target's mark of that is easily missed."""
    mark = FORMATS[format].incomplete_mark
    if metadata.complete or not mark:
        return []
    cause = f' ({metadata.ended_because})' if metadata.ended_because else ''
    return [f'it is incomplete{cause}, and is marked so in {mark}']


def not_in_log_notes(recording: Recording, topics: Collection[str]) -> list[str]:
    """Say what a recording holds that its message log does not."""
    left = [name for name in (*recording.tables, *recording.clouds) if name not in topics]
    notes = [f'left out, as they are not ROS messages: {", ".join(left)}'] if left else []
    if recording.recorded_log is None and recording.metadata.topics:
        notes.append('its messages are rebuilt from frames; the archive has them as received')
    if recording.recorded_log is None and (units := _not_in_si(recording)):
        notes.append(f'left out: the units of {", ".join(units)}, whose numbers are not converted')
    return notes


def _not_in_si(recording: Recording) -> list[str]:
    """Name the channels with a unit that a reader of ROS messages would not assume."""
    named = []
    for name, meta in recording.channel_meta.items():
        each = meta.get('units', meta.get('unit', ''))
        units = dict.fromkeys(map(str, each if isinstance(each, list) else [each]))
        odd = [u for u in units if u not in ('', 's') and (to_si(u) or ('', 0))[1] != 1]
        if odd:
            named.append(f'{name} ({", ".join(odd)})')
    return named


def not_stored_notes(part: Recording, format: str) -> list[str]:
    """Say which messages an imported bag lacks."""
    reports = part.metadata.health.get('topics', {})
    notes = [
        sentence
        for (_, kind), sentence in problems_of(reports)
        if kind in ('bad', 'unnamed', 'miscounted')
    ]
    if format == 'lac':
        return notes
    topics = part.metadata.topics
    joints = set(part.channel_meta.get('q', {}).get('topics', ()))
    bulky = [name for name, t in topics.items() if t.is_bulky]
    others = [name for name in topics if name not in {*bulky, *joints}]
    if bulky:
        notes.append(f'left out: the images and point clouds of {", ".join(bulky)}')
    if others:
        notes.append(
            f'left out: text, long lists and messages between frames of {", ".join(others)}'
        )
    return notes
