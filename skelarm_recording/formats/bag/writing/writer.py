"""Write rosbag2 MCAP, as a bag folder or as one file."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from skelarm_recording.errors import FormatError
from skelarm_recording.files import GrowingFile
from skelarm_recording.formats.bag.layout import METADATA
from skelarm_recording.formats.bag.writing.mcap_writer import McapWriter
from skelarm_recording.messages.topics import MessageLog, Topic
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.drain import FileMessage, drains_of

_DRAIN_BYTES = 1 << 20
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


def silent_topics(recording: Recording) -> dict[str, Topic]:
    """Return the topics that a recording of messages names, and has no message of."""
    log = recording.recorded_log
    topics = recording.metadata.topics
    return {name: topics[name] for name in topics if name not in log.topics} if log else {}


def write_bag(
    topics: Mapping[str, Topic],
    messages: Iterable[FileMessage],
    path: Path,
    final_name: str,
    format: str,
    note: Callable[[], str] = str,
    records: Iterable[bytes] = (),
) -> None:
    """Write messages as a bag with zstd chunks. FormatError if there are none.

    Parameters
    ----------
    topics
        By name. Those with no message are named in the bag too.
    messages
        In the order in which they are stored.
    path, final_name
        Where to write, and the name that it will be moved to, which the bag has to state.
    format
        ``bag`` for a folder, or ``mcap`` for one file.
    note
        Returns our note. It is asked before the first message, and again after the last.
    records
        The metadata records and attachments to keep from another file.
    """
    is_folder = format == 'bag'
    file_name = f'{final_name.lstrip(".")}_0.mcap' if is_folder else final_name
    if is_folder:
        path.mkdir()
    with contextlib.closing(GrowingFile(path / file_name if is_folder else path)) as file:
        writer = McapWriter(file, is_compressed=True)
        if first_note := note():
            writer.write_note(first_note)
        empty = file.size
        for drain in drains_of(topics, messages, _DRAIN_BYTES):
            writer.write(drain.batches, in_order_of_time=False)
        if file.size == empty:
            raise FormatError('there are no messages to put in a bag')
        writer.declare(topics.values())
        for record in records:
            writer.copy_record(record)
        if (last_note := note()) != first_note:
            writer.write_note(last_note)
        description = writer.finish(file_name)
    if is_folder:
        (path / METADATA).write_text(description.to_document(), 'utf-8')
