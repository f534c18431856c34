"""The note in a bag of ours, which holds the metadata that a bag has no place for."""

from __future__ import annotations

import contextlib
import dataclasses
import json

from skelarm_recording.formats.stored_metadata import (
    FORMAT_VERSION,
    metadata_from_dict,
    metadata_to_dict,
)
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.health import HealthReport, TopicReport
from skelarm_recording.recording.metadata import Metadata

#: The keys of the stored metadata that a note has: any note, that of a recorder, that of a part.
_USER_KEYS = (
    'description',
    'task',
    'skeleton',
    'initial',
    'extra',
    'notes',
    'labels',
    'marks',
    'parameters',
    'system',
    'lossy',
)
_RECORDER_KEYS = (
    'producer',
    'created_at',
    'clock',
    'urdf',
    'health',
    'complete',
    'recording_id',
    'part',
    'began_because',
    'ended_because',
    'start_ns',
    'recorded_as',
    'boot_id',
    'uptime_ns',
    'causes',
    'has_on_saved',
)
_PART_KEYS = ('recording_id', 'part', 'began_because')


def users_note(metadata: Metadata, is_part: bool = False) -> str:
    """Return the note of an exported bag: what the user said, and whether it is incomplete.

    That of one of several parts also has what joins it to the others.
    """
    stored = metadata_to_dict(metadata)
    keys = [key for key in _USER_KEYS if stored[key]]
    if not metadata.complete:
        keys += ['complete', 'ended_because']
    if is_part:
        keys += _PART_KEYS
    if not keys:
        return ''
    return json.dumps({key: stored[key] for key in keys}, default=str)


def recorder_note(metadata: Metadata) -> str:
    """Return the note of a bag that the recorder wrote, which also says how good the run was."""
    stored = metadata_to_dict(metadata)
    return json.dumps({key: stored[key] for key in _USER_KEYS + _RECORDER_KEYS}, default=str)


def read_note(note: str) -> Metadata:
    """Return the metadata in a note, or none if it is empty or malformed."""
    with contextlib.suppress(ValueError, AttributeError, RecursionError):
        stored = json.loads(note)
        known = {key: stored[key] for key in stored.keys() & {*_USER_KEYS, *_RECORDER_KEYS}}
        return metadata_from_dict({'version': FORMAT_VERSION, **known})
    return Metadata()


def recorded_metadata(imported: Metadata, noted: Metadata) -> Metadata:
    """Return the metadata of an imported bag, with what its recorder noted in place of guesses."""
    health = imported.health
    if noted.health.get('topics'):
        # The import may begin its grid at another time than the recorder did.
        health = _with_gaps_moved(noted.health, (noted.start_ns - imported.start_ns) / NS_PER_S)
    return dataclasses.replace(
        imported,
        producer=noted.producer,
        created_at=noted.created_at,
        clock=noted.clock,
        urdf=noted.urdf or imported.urdf,
        health=health,
        complete=noted.complete and imported.complete,
        recording_id=noted.recording_id,
        part=noted.part,
        began_because=noted.began_because,
        ended_because=noted.ended_because,
        recorded_as=noted.recorded_as,
        boot_id=noted.boot_id,
        uptime_ns=noted.uptime_ns,
        causes=noted.causes,
        has_on_saved=noted.has_on_saved,
    )


def _with_gaps_moved(health: HealthReport, seconds: float) -> HealthReport:
    topics = {}
    for name, report in health['topics'].items():
        gaps = [[start + seconds, end + seconds] for start, end in report.get('gaps', ())]
        topics[name] = report | TopicReport(gaps=gaps)
    return health | HealthReport(topics=topics)
