"""Write rosbag2 MCAP, as a bag folder or as one file."""

from __future__ import annotations

import contextlib
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from skelarm_recording.errors import FormatError
from skelarm_recording.files import GrowingFile
from skelarm_recording.formats.bag.layout import METADATA
from skelarm_recording.formats.bag.mcap_writer import McapWriter
from skelarm_recording.messages.topics import MessageLog, Topic
from skelarm_recording.sampling.chunk import FileMessage, chunks_of

_CHUNK_BYTES = 1 << 20
_MAX_NOTES = 100


def serialised(log: MessageLog, notes: list[str]) -> Iterator[FileMessage]:
    """Yield a log's messages as CDR, adding to `notes` why any has to be left out."""
    for message in log.read(list(log.topics)):
        try:
            data = message.data
        except FormatError as error:
            if len(notes) < _MAX_NOTES:
                notes.append(f'a message of {message.topic} is left out: {error}')
        else:
            yield message.topic, message.receive_ns, data, message.sent_ns, message.sequence


def write_bag(
    topics: Mapping[str, Topic],
    messages: Iterable[FileMessage],
    path: Path,
    final_name: str,
    format: str,
    note: str = '',
) -> None:
    """Write a ``bag`` folder or one ``mcap`` file at `path`, which will be named `final_name`."""
    is_folder = format == 'bag'
    file_name = f'{final_name.lstrip(".")}_0.mcap' if is_folder else final_name
    if is_folder:
        path.mkdir()
    with contextlib.closing(GrowingFile(path / file_name if is_folder else path)) as file:
        writer = McapWriter(file, is_compressed=True)
        if note:
            writer.write_note(note)
        empty = file.size
        for chunk in chunks_of(topics, messages, _CHUNK_BYTES):
            writer.write(chunk.batches, in_order_of_time=False)
        if file.size == empty:
            raise FormatError('there are no messages to put in a bag')
        text = writer.finish(file_name)
    if is_folder:
        document = 'rosbag2_bagfile_information:\n' + textwrap.indent(text, '  ')
        (path / METADATA).write_text(document, 'utf-8')
