"""The channels of a segment: one for the notes, and one for each publisher of each topic."""

from __future__ import annotations

import struct
from typing import NamedTuple

from skelarm_recording.formats.mcap.records import (
    RECORD_HEAD,
    TYPE_HASH,
    Op,
    channel_record,
    schema_record,
    sized_fields,
    text_mapping,
)
from skelarm_recording.messages.batch import MessageFlag
from skelarm_recording.messages.topics import Topic

NOTES_CHANNEL = 0
NOTES_RECORD = channel_record(NOTES_CHANNEL, 0, 'skelarm_recording/notes', 'json', {})
#: The type of a topic whose messages are lines of CSV, as the Python recorders log them.
CSV_LINES = 'text/csv'
#: The flags that a message has before it is logged.
LOGGED_FLAGS = MessageFlag.STATIC | MessageFlag.THINNED | MessageFlag.ENCODED
_IMAGE_FILE = 'cdr+image-file'
_PACKED_CLOUD = 'cdr+packed-cloud'


class Channel(NamedTuple):
    """What all messages of a channel have in common."""

    topic: Topic
    publisher: int
    flags: int

    def to_record(self, number: int, schema: int) -> bytes:
        """Return the record that defines it."""
        topic = self.topic
        if topic.type == CSV_LINES:
            encoding = CSV_LINES
        elif self.flags & MessageFlag.ENCODED:
            encoding = _IMAGE_FILE if topic.is_image else _PACKED_CLOUD
        else:
            encoding = 'cdr'
        about = {
            'offered_qos_profiles': topic.qos,
            'reliable': str(topic.reliable).lower(),
            'latched': str(topic.latched).lower(),
            'publisher': str(self.publisher),
            'thinned': str(bool(self.flags & MessageFlag.THINNED)).lower(),
            'static': str(bool(self.flags & MessageFlag.STATIC)).lower(),
        }
        if topic.type_hash:
            about[TYPE_HASH] = topic.type_hash
        return channel_record(number, schema, topic.name, encoding, about)


def type_record(number: int, topic: Topic) -> bytes:
    """Return the record that defines a topic's type."""
    encoding = '' if topic.type == CSV_LINES else 'ros2msg'
    return schema_record(number, topic.type, encoding, topic.definition)


class ChannelTable:
    """The channels that a reader of a segment has met, by number."""

    def __init__(self) -> None:
        self.channels: dict[int, Channel] = {}
        self._types: dict[int, tuple[str, str]] = {}

    def add(self, record: bytes) -> None:
        """Take the record of a schema or a channel."""
        number, schema = struct.unpack_from('<HH', record, RECORD_HEAD.size)
        if record[0] == Op.SCHEMA:
            kind, _, definition = map(bytes.decode, sized_fields(record, RECORD_HEAD.size + 2))
            self._types[number] = kind, definition
        elif schema in self._types and number not in self.channels:
            name, encoding, pairs = sized_fields(record, RECORD_HEAD.size + 4)
            about = text_mapping(pairs)
            topic = Topic(
                name.decode(),
                *self._types[schema],
                reliable=about['reliable'] == 'true',
                latched=about['latched'] == 'true',
                qos=about['offered_qos_profiles'],
                type_hash=about.get(TYPE_HASH, ''),
            )
            flags = 0
            if about['static'] == 'true':
                flags |= int(MessageFlag.STATIC)
            if about['thinned'] == 'true':
                flags |= int(MessageFlag.THINNED)
            if encoding.decode() in (_IMAGE_FILE, _PACKED_CLOUD):
                flags |= int(MessageFlag.ENCODED)
            self.channels[number] = Channel(topic, int(about['publisher']), flags)
