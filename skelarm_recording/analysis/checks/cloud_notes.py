"""What cannot be read of a recording's point clouds."""

from __future__ import annotations

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.clouds.points import cloud_to_array, unread_fields
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import POINT_CLOUD
from skelarm_recording.recording.recording import Recording


def cloud_notes(recording: Recording) -> list[str]:
    """Return a sentence for each topic whose first cloud with points is not read in full."""
    topics = recording.recorded_log.topics if recording.recorded_log else {}
    names = [name for name, topic in topics.items() if is_standard(topic, POINT_CLOUD)]
    return [f'{name}: {fault}' for name in names if (fault := _first_fault(recording, name))]


def _first_fault(recording: Recording, name: str) -> str:
    for message in recording.messages(name):
        try:
            cloud = message.values
        except FormatError:
            continue  # The health report counts it.
        if not cloud['width'] * cloud['height']:
            continue
        try:
            cloud_to_array(cloud)
        except FormatError as error:
            return f'the points of its first cloud cannot be read: {error}'
        if unread := unread_fields(cloud):
            return f'these fields of its points are not read: {", ".join(unread)}'
        break
    return ''
