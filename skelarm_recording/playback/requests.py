"""Service calls, which ROS's introspection has recorded as events on a topic for each service."""

from __future__ import annotations

import contextlib

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Message, Topic

_TOPIC_ENDING = '/_service_event'
#: The ``event_type`` of a request, in ``service_msgs/ServiceEventInfo``, by who reported it.
REQUEST_EVENTS = {'client': 0, 'server': 1}
#: That field is the first, so it follows the four bytes of the CDR header.
_EVENT_TYPE = slice(4, 5)


def service_of(topic: Topic) -> str:
    """Return the service whose events a topic has, or '' for any other topic."""
    has_events = topic.name.endswith(_TOPIC_ENDING) and topic.type.endswith('_Event')
    return topic.name.removesuffix(_TOPIC_ENDING) if has_events else ''


def is_request(event: Message, source: str) -> bool:
    """Return whether an event is a request, as the ``client`` or the ``server`` reported it."""
    with contextlib.suppress(FormatError):
        return event.data[_EVENT_TYPE] == bytes([REQUEST_EVENTS[source]])
    return True  # Sending it fails, and is reported.
