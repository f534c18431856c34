"""The note in a bag of ours, which holds the metadata that a bag has no place for."""

from __future__ import annotations

import contextlib
import dataclasses
import json

from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.metadata import Metadata

_USER_FIELDS: tuple[str, ...] = ('description', 'task', 'skeleton', 'initial', 'extra', 'notes')
_USER_FIELDS += ('labels', 'marks', 'parameters', 'system', 'lossy')
_RECORDER_FIELDS = (
    *('producer', 'created_at', 'clock', 'urdf', 'health', 'complete'),
    *('recording_id', 'part', 'began_because', 'ended_because', 'start_ns', 'recorded_as'),
    *('boot_id', 'uptime_ns', 'causes', 'has_on_saved'),
)
_PART_FIELDS = ('recording_id', 'part', 'began_because')


def users_note(metadata: Metadata, is_part: bool = False) -> str:
    """Return the note of an exported bag: what the user said, and whether it is incomplete.

    That of one of several parts also has what joins it to the others.
    """
    fields = {name: getattr(metadata, name) for name in _USER_FIELDS if getattr(metadata, name)}
    if not metadata.complete:
        fields.update(complete=False, ended_because=metadata.ended_because)
    if is_part:
        fields.update({key: getattr(metadata, key) for key in _PART_FIELDS})
    return json.dumps(fields, default=str) if fields else ''


def recorder_note(metadata: Metadata) -> str:
    """Return the note of a bag that the recorder wrote, which also says how good the run was."""
    fields = {name: getattr(metadata, name) for name in (*_USER_FIELDS, *_RECORDER_FIELDS)}
    return json.dumps(fields, default=str)


def read_note(note: str) -> Metadata:
    """Return the metadata in a note, or none if it is empty or malformed."""
    with contextlib.suppress(ValueError, AttributeError, RecursionError):
        fields = json.loads(note)
        known = {key: fields[key] for key in fields.keys() & {*_USER_FIELDS, *_RECORDER_FIELDS}}
        return Metadata.from_dict(Metadata().to_dict() | known)
    return Metadata()


def recorded_metadata(imported: Metadata, noted: Metadata) -> Metadata:
    """Return the metadata of an imported bag, with what its recorder noted in place of guesses."""
    fields = {name: getattr(noted, name) for name in _RECORDER_FIELDS if name != 'start_ns'}
    # The import may begin its grid at another time than the recorder did.
    shift = (noted.start_ns - imported.start_ns) / NS_PER_S
    topics = {
        name: {
            **report,
            'gaps': [[time + shift for time in gap] for gap in report.get('gaps', ())],
        }
        for name, report in noted.health.get('topics', {}).items()
    }
    fields['health'] = {**noted.health, 'topics': topics} if topics else imported.health
    fields['urdf'] = noted.urdf or imported.urdf
    fields['complete'] = noted.complete and imported.complete
    return dataclasses.replace(imported, **fields)
