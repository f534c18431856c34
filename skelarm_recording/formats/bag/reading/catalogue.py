"""The topics of a bag, gathered from the connections of its files."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.qos import merged_qos
from skelarm_recording.formats.bag.reading.chunk_slices import LEFT_OUT
from skelarm_recording.formats.bag.reading.definitions import Definitions, type_of
from skelarm_recording.formats.bag.reading.ros1_messages import Ros1Converter
from skelarm_recording.formats.bag.storage.base import Connection, Storage
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.selection import matches
from skelarm_recording.sampling.latched import STATIC_TOPICS

_ROS_SERIALISATIONS = ('cdr', 'ros1')


def _name_of(connection: Connection) -> str:
    return '/' + connection.topic.lstrip('/')


def _topic_of(connection: Connection, definition: str = '') -> Topic:
    return Topic(
        _name_of(connection),
        type_of(connection),
        definition,
        connection.reliable,
        connection.latched,
        connection.qos,
        connection.type_hash,
    )


class TopicCatalogue:
    """Takes the connections of one file after another. `Bag` describes most of its attributes.

    Attributes
    ----------
    converters
        For each topic of a ROS 1 bag, what turns its messages into CDR.
    """

    def __init__(self, msg_paths: Sequence[Path]) -> None:
        self.topics: dict[str, Topic] = {}
        self.names: list[str] = []
        self.silent: dict[str, Topic] = {}
        self.undefined: dict[str, str] = {}
        self.remarks: list[str] = []
        self.converters: dict[str, Ros1Converter] = {}
        self._definitions = Definitions(msg_paths)

    def add_definitions(self, storage: Storage) -> None:
        """Take the definitions in a file, before its connections."""
        self._definitions.add_embedded(storage.connections.values())

    def add(self, connection: Connection, distro: str) -> int:
        """Take a connection with messages. Return its index in `names`, or `LEFT_OUT`."""
        name = self._register(connection, distro)
        if not name:
            return LEFT_OUT
        if name not in self.names:
            self.names.append(name)
        return self.names.index(name)

    def _register(self, connection: Connection, distro: str) -> str:
        """Register a connection, and return its topic's name, or nothing if it is left out."""
        topic = _topic_of(connection)
        name = topic.name
        # Scripts write bags with no QoS, and these topics are of no use unless they are latched.
        if not connection.qos and matches(name, STATIC_TOPICS):
            topic = dataclasses.replace(topic, latched=True)
        known = self.topics.get(name)
        if connection.serialization not in _ROS_SERIALISATIONS:
            return self._leave_out(name, f'it is {connection.serialization}, not a ROS message')
        if known and known.type != topic.type:
            return self._leave_out(f'{name} of type {topic.type}', f'it began as {known.type}')
        if known:
            self.topics[name] = dataclasses.replace(
                known,
                reliable=known.reliable and topic.reliable,
                latched=known.latched and topic.latched,
                qos=merged_qos(known.qos, topic.qos),
            )
            return name
        try:
            topic = dataclasses.replace(topic, definition=self._definitions.of(connection, distro))
            if connection.serialization == 'ros1':
                self.converters[name] = Ros1Converter(connection, topic)
                self.remarks += self.converters[name].notes
        except FormatError as error:
            if connection.serialization == 'ros1':
                return self._leave_out(name, str(error))
            self.undefined[name] = str(error)
        self.topics[name] = topic
        return name

    def add_silent(self, storage: Storage) -> None:
        """Note the topics that have had no message in a file or in those before it."""
        for connection in storage.connections.values():
            name = _name_of(connection)
            if name in self.topics:
                self.silent.pop(name, None)
            elif connection.serialization in _ROS_SERIALISATIONS:
                definition = ''
                with contextlib.suppress(FormatError):  # There is nothing to decode.
                    definition = self._definitions.of(connection, storage.distro)
                self.silent.setdefault(name, _topic_of(connection, definition))

    def _leave_out(self, name: str, reason: str) -> str:
        remark = f'{name} is left out: {reason}'
        if remark not in self.remarks:
            self.remarks.append(remark)
        return ''
