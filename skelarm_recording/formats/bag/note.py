"""The note in a bag of ours, which holds the metadata that a bag has no place for."""

from __future__ import annotations

import contextlib
import dataclasses
import json

from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.metadata import Metadata

_SAID_BY_USER = ('description', 'task', 'skeleton', 'initial', 'extra', 'notes')
_SAID_BY_RECORDER = (
    *('producer', 'created_at', 'clock', 'urdf', 'health', 'complete'),
    *('recording_id', 'part', 'began_because', 'ended_because', 'start_ns'),
)


def users_note(metadata: Metadata) -> str:
    """Return the note of an exported bag: what the user said about the recording."""
    said = {name: getattr(metadata, name) for name in _SAID_BY_USER if getattr(metadata, name)}
    return json.dumps(said, default=str) if said else ''


def recorder_note(metadata: Metadata) -> str:
    """Return the note of a bag that the recorder wrote, which also says how good the run was."""
    said = {name: getattr(metadata, name) for name in (*_SAID_BY_USER, *_SAID_BY_RECORDER)}
    return json.dumps(said, default=str)


def read_note(note: str) -> Metadata:
    """Return the metadata in a note, or none if it is empty or malformed."""
    with contextlib.suppress(ValueError, AttributeError, RecursionError):
        said = json.loads(note)
        known = {key: said[key] for key in said.keys() & {*_SAID_BY_USER, *_SAID_BY_RECORDER}}
        return Metadata.from_dict(Metadata().to_dict() | known)
    return Metadata()


def recorded_metadata(imported: Metadata, noted: Metadata) -> Metadata:
    """Return the metadata of an imported bag, with what its recorder noted in place of guesses."""
    said = {name: getattr(noted, name) for name in _SAID_BY_RECORDER if name != 'start_ns'}
    # The import may begin its grid at another time than the recorder did.
    shift = (noted.start_ns - imported.start_ns) / NS_PER_S
    topics = {
        name: {
            **report,
            'gaps': [[time + shift for time in gap] for gap in report.get('gaps', ())],
        }
        for name, report in noted.health.get('topics', {}).items()
    }
    said['health'] = {**noted.health, 'topics': topics} if topics else imported.health
    said['urdf'] = noted.urdf or imported.urdf
    return dataclasses.replace(imported, **said)
