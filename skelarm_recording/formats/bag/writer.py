"""Write rosbag2 MCAP, as a bag folder or as one file."""

from __future__ import annotations

import collections
import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require
from skelarm_recording.formats.bag.codec import codec_of
from skelarm_recording.formats.bag.layout import METADATA
from skelarm_recording.formats.bag.mcap_file import NOTE
from skelarm_recording.formats.bag.reader import RawMessage
from skelarm_recording.messages.topics import MessageLog, Topic

#: The last version that Humble reads. Later releases read it too.
METADATA_VERSION = 5
_FOR_EVER = '\n    sec: 9223372036\n    nsec: 854775807'


def serialised(log: MessageLog, notes: list[str]) -> Iterator[RawMessage]:
    """Yield a log's messages as CDR, adding to `notes` each topic that has to be left out."""
    encoders = {}
    for name, topic in log.topics.items():
        try:
            encoders[name] = codec_of(topic).encode
        except FormatError as error:
            notes.append(f'{name} is left out: {error}')
    for message in log.read(list(encoders)):
        yield message.topic, message.receive_ns, encoders[message.topic](message.values)


def write_bag(
    topics: Mapping[str, Topic],
    messages: Iterable[RawMessage],
    path: Path,
    final_name: str,
    format: str,
    note: str = '',
) -> None:
    """Write a ``bag`` folder or one ``mcap`` file at `path`, which will be named `final_name`."""
    mcap = require('mcap.writer', 'bag', 'Writing a bag')
    folder = format == 'bag'
    file_name = f'{final_name.lstrip(".")}_0.mcap' if folder else final_name
    if folder:
        path.mkdir()
    counts: collections.Counter[str] = collections.Counter()
    first_ns, last_ns = 2**63, 0
    with (path / file_name if folder else path).open('wb') as file:
        writer = mcap.Writer(file)
        writer.start(profile='ros2', library='skelarm_recording')
        if note:
            writer.add_metadata(NOTE, {'metadata': note})
        schemas: dict[tuple[str, str], int] = {}
        channels: dict[str, int] = {}
        for name, time_ns, data in messages:
            if name not in channels:
                topic = topics[name]
                if (kind := (topic.type, topic.definition)) not in schemas:
                    defined = topic.definition or topic.type.endswith('/Empty')
                    schemas[kind] = writer.register_schema(
                        topic.type, 'ros2msg' if defined else '', topic.definition.encode()
                    )
                channels[name] = writer.register_channel(
                    name, 'cdr', schemas[kind], {'offered_qos_profiles': _qos(topic)}
                )
            if time_ns < 0:
                raise FormatError(f'a bag cannot hold {name} at a negative time ({time_ns} ns)')
            writer.add_message(channels[name], time_ns, data, time_ns)
            counts[name] += 1
            first_ns, last_ns = min(first_ns, time_ns), max(last_ns, time_ns)
        if not counts:
            raise FormatError('there are no messages to put in a bag')
        text = _metadata(topics, counts, file_name, first_ns, last_ns - first_ns)
        # From Jazzy on, rosbag2 takes the version, and so the spelling of QoS, from this record.
        writer.add_metadata('rosbag2', {'serialized_metadata': text})
        writer.finish()
    if folder:
        document = 'rosbag2_bagfile_information:\n' + textwrap.indent(text, '  ')
        (path / METADATA).write_text(document, 'utf-8')


def _qos(topic: Topic) -> str:
    """Return the offered QoS with numbers for names, as versions before 9 have it."""
    policies = {
        'history': ' 1',
        'depth': ' 10',
        'reliability': ' 1' if topic.reliable else ' 2',
        'durability': ' 1' if topic.latched else ' 2',
        'deadline': _FOR_EVER,
        'lifespan': _FOR_EVER,
        'liveliness': ' 1',
        'liveliness_lease_duration': _FOR_EVER,
        'avoid_ros_namespace_conventions': ' false',
    }
    return '- ' + '\n  '.join(f'{key}:{value}' for key, value in policies.items())


def _metadata(
    topics: Mapping[str, Topic],
    counts: Mapping[str, int],
    file_name: str,
    start_ns: int,
    duration_ns: int,
) -> str:
    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)  # A JSON string is a YAML string.

    extent = [
        'starting_time:',
        f'  nanoseconds_since_epoch: {start_ns}',
        'duration:',
        f'  nanoseconds: {duration_ns}',
        f'message_count: {sum(counts.values())}',
    ]
    lines = [f'version: {METADATA_VERSION}', 'storage_identifier: mcap', *extent]
    lines.append('topics_with_message_count:')
    for name, count in counts.items():
        lines += [
            '  - topic_metadata:',
            f'      name: {quoted(name)}',
            f'      type: {quoted(topics[name].type)}',
            '      serialization_format: cdr',
            f'      offered_qos_profiles: {quoted(_qos(topics[name]))}',
            f'    message_count: {count}',
        ]
    lines += ['compression_format: ""', 'compression_mode: ""']
    lines += ['relative_file_paths:', f'  - {quoted(file_name)}']
    lines += ['files:', f'  - path: {quoted(file_name)}', *(f'    {line}' for line in extent)]
    return '\n'.join(lines) + '\n'
