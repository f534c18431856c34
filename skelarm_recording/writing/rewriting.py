"""Saving any `Recording` as an archive."""

from __future__ import annotations

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.manifest import CAMERA_COLUMNS
from skelarm_recording.messages.batch import OVERHEAD_BYTES, Batch, MessageFlag
from skelarm_recording.messages.codecs import Codecs
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE, Message, MessageLog, Topic
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Camera, Table
from skelarm_recording.sampling.thinning import mark_between_frames
from skelarm_recording.writing.parts.part_writer import BATCH_BYTES
from skelarm_recording.writing.recording_writer import RecordingWriter

_MAX_NOTES = 100


def save_archive(
    recording: Recording,
    path: Path,
    overwrite: bool = False,
    codecs: Codecs = Codecs(),  # noqa: B008
) -> list[str]:
    """Write a ``.lac``, which appears whole or not at all. Return notes on what is left out.

    Parameters
    ----------
    overwrite
        Whether to replace a file at `path`.
    codecs
        The format and quality in which raw images are stored.
    """
    metadata = dataclasses.replace(recording.metadata, topics=dict(recording.metadata.topics))
    writer = RecordingWriter(
        {'lac': path},
        metadata,
        image_format=codecs.image_format,
        jpeg_quality=codecs.jpeg_quality,
        overwrite=overwrite,
        is_durable=False,
    )
    try:
        notes = _write(recording, writer)
        writer.close()
    except BaseException:
        writer.discard()
        raise
    return notes


def _write(recording: Recording, writer: RecordingWriter) -> list[str]:
    notes: list[str] = []
    writer.channel_meta.update(copy.deepcopy(recording.channel_meta))
    for name, shape in recording.grid.shapes.items():
        writer.layout.add(name, tuple(shape))
    for block in recording.grid.blocks(list(recording.grid.shapes)):
        writer.write_block(block)
    log = recording.recorded_log
    topics = log.topics if log else {}
    if log:
        joint_topics = set(recording.channel_meta.get('q', {}).get('topics', ()))
        for batch in _batches(log, joint_topics, notes):
            writer.write_messages(batch)
    for name, table in recording.tables.items():
        if name not in topics:
            _write_table(writer, name, table)
    for name, camera in recording.cameras.items():
        if name not in topics:
            notes += _write_camera(writer, name, camera)
    for name in recording.clouds:
        if name not in topics:
            notes.append(f'the point clouds of {name} are left out: they are not messages')
    writer.flush()
    for name, count in writer.queue.rejected.items():
        notes.append(f'{count} images of {name} are left out: {writer.queue.causes[name]}')
    return list(dict.fromkeys(notes))[:_MAX_NOTES]


def _batches(log: MessageLog, joints: set[str], notes: list[str]) -> Iterator[Batch]:
    """Yield the messages of a log in batches. `joints` are the topics that make up ``q``."""
    messages = log.read(list(log.topics))
    while True:
        taken: defaultdict[str, list[Message]] = defaultdict(list)
        size = 0
        for message in messages:
            try:
                size += len(message.data) + OVERHEAD_BYTES
            except FormatError as error:
                notes.append(f'a message of {message.topic} is left out: {error}')
                continue
            taken[message.topic].append(message)
            if size >= BATCH_BYTES:
                break
        if not taken:
            return
        for name, of_topic in taken.items():
            batch = _batch_of(log.topics[name], of_topic)
            if name in joints and is_standard(batch.topic, JOINT_STATE):
                batch.mark(MessageFlag.MALFORMED, list(batch.columns.errors))
                mark_between_frames(batch, batch.frame)
            yield batch


def _batch_of(topic: Topic, messages: list[Message]) -> Batch:
    batch = Batch.received(topic, [message.data for message in messages], 0, 0)
    for name in ('frame', 'time_ns', 'receive_ns', 'arrival', 'publisher', 'sent_ns', 'sequence'):
        setattr(batch, name, [getattr(message, name) for message in messages])
    return batch


def _write_table(writer: RecordingWriter, name: str, table: Table) -> None:
    for number, row in enumerate(table.rows()):
        cells = dict(zip(table.columns, row, strict=True))
        is_numbered = isinstance(cells.get('frame'), int | np.integer)
        writer.write_record(name, cells.pop('frame') if is_numbered else number, cells)


def _write_camera(writer: RecordingWriter, name: str, camera: Camera) -> list[str]:
    notes = []
    for index, (frame, time) in enumerate(zip(camera.frames, camera.times, strict=True)):
        row = camera.row(index)
        pose = {column: row.get(column) for column in CAMERA_COLUMNS[2:-2]}
        try:
            writer.write_image(name, frame, time, camera[index], camera.semantic(index), pose)
        except FormatError as error:
            notes.append(f'an image of {name} is left out: {error}')
    return notes
