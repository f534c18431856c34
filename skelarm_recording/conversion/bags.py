"""Bags as recordings, by way of the recorder's own sampler."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

from skelarm_recording.conversion.bag_log import BagLog, window
from skelarm_recording.conversion.options import Reading
from skelarm_recording.conversion.selecting import require_matches
from skelarm_recording.conversion.watching import Watch, unwatched
from skelarm_recording.errors import FormatError, RecordingWarning
from skelarm_recording.formats.bag.note import read_note, recorded_metadata
from skelarm_recording.formats.bag.reader import Bag, EmptyBagError, RawMessage
from skelarm_recording.formats.lac.reader import read_lac
from skelarm_recording.formats.naming import ENDINGS
from skelarm_recording.formats.sklog import read_sklog
from skelarm_recording.messages.topics import JOINT_STATE, Topic
from skelarm_recording.model.joined import join_parts
from skelarm_recording.model.recording import Recording
from skelarm_recording.model.selection import matches
from skelarm_recording.recorder.importing import import_messages
from skelarm_recording.recorder.settings import RecorderSettings
from skelarm_recording.sampling.health import troubles


def open_bag(path: Path) -> Recording:
    """Import a bag into a temporary archive, with a frame for each joint message, and open it."""
    try:
        source = BagSource(path, Reading())
    except EmptyBagError as error:
        if not (metadata := read_note(error.note)).recording_id:
            raise
        return Recording(None, metadata, path=Path(path), format='bag')
    with contextlib.ExitStack() as stack, source:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix='skelarm-bag-')))
        parts = [stack.enter_context(read_lac(part)) for part in source.sample('lac', folder)]
        recording = parts[0] if len(parts) == 1 else join_parts(parts, path)
        recording.path, recording.format = Path(path), 'bag'
        recording.warnings += source.notes()
        if source.metadata.recording_id:  # Our recorder wrote it, and knows what is not in it.
            recording.metadata = recorded_metadata(recording.metadata, source.metadata)
        recording.on_close.append(stack.pop_all().close)
    return recording


def open_bag_messages(path: Path) -> Recording:
    """Open a bag at once, for its messages alone: the recording has no frames."""
    source = BagSource(path, Reading())
    with contextlib.ExitStack() as stack:
        stack.enter_context(source)
        log = BagLog(source.bag)
        metadata = dataclasses.replace(source.metadata, topics=source.readable())
        passing = [name for name, topic in log.topics.items() if not topic.latched]
        metadata.start_ns = next((m.receive_ns for m in log.read(passing)), 0)
        problems = source.notes()
        if len(source.bag.spans) > 1:
            problems.append(f'{path}: its clock is reset, and only the time before that is read')
        for text in problems:
            warnings.warn(text, RecordingWarning, stacklevel=2)
        close = stack.pop_all().close
    return Recording(
        None, metadata, log=log, path=Path(path), format='bag', warnings=problems, on_close=[close]
    )


class BagSource:
    """The topics and the window of a bag that the user asked for."""

    def __init__(self, path: Path, reading: Reading, watch: Watch = unwatched) -> None:
        self.bag = Bag(path, reading.msg_paths)
        self._reading, self._watch = reading, watch
        self._unread: list[str] = []
        patterns = reading.cut.topics
        self.topics = {
            name: topic
            for name, topic in self.bag.topics.items()
            if not patterns or matches(name, patterns)
        }
        self.metadata = read_note(self.bag.note)
        self.metadata.complete &= not self.bag.damage

    def __enter__(self) -> BagSource:
        return self

    def __exit__(self, *exception: object) -> None:
        self.bag.close()

    def notes(self) -> list[str]:
        """Say what could not be read so far."""
        return list(dict.fromkeys([*self.bag.damage, *self.bag.remarks, *self._unread]))

    def readable(self) -> dict[str, Topic]:
        """Return the chosen topics whose definitions are known, and note the others."""
        undefined = self.bag.undefined
        self._unread = [f'{n} is left out: {undefined[n]}' for n in self.topics if n in undefined]
        if self.topics and len(self._unread) == len(self.topics):
            raise FormatError(f'{self.bag.path}: {"; ".join(self._unread)}')
        return {name: topic for name, topic in self.topics.items() if name not in undefined}

    def messages(self, topics: dict[str, Topic]) -> Iterator[RawMessage]:
        """Return the serialised messages of the window."""
        cut = self._reading.cut
        require_matches(self.bag.path, cut.topics, self.bag.topics)
        total = None if cut.trims else sum(self.bag.counts[name] for name in topics)
        stretches = window(self.bag, topics, cut)
        return self._watch(itertools.chain(*stretches, self._ended()), total, 'reading messages')

    def _ended(self) -> Iterator[RawMessage]:
        # The damage within a chunk shows only when it is read, and before the files are closed.
        self.metadata.complete &= not self.bag.damage
        yield from ()

    def sample(self, format: str, folder: Path) -> list[Path]:
        """Write the window as ``lac`` or ``sklog``, in one part for each jump of the clock."""
        topics, defaults = self.readable(), RecorderSettings()
        joint_topics = self._reading.joint_topics or defaults.joint_topics
        of_joints = [name for name, topic in self.bag.topics.items() if topic.type == JOINT_STATE]
        require_matches(self.bag.path, self._reading.joint_topics, of_joints)
        paced = any(name in topics and matches(name, joint_topics) for name in of_joints)
        settings = RecorderSettings(
            rate=self._reading.cut.rate or (0.0 if paced else defaults.rate),
            all=True,
            joint_topics=joint_topics,
            max_size=0,
        )
        messages = self.messages(topics)
        paths = import_messages(
            {format: folder / f'bag{ENDINGS[format]}'},
            topics.values(),
            messages,
            settings,
            thin_joints=True,
            metadata=self.metadata,
        )
        if not paths:
            raise FormatError(f'{self.bag.path}: the chosen topics have no messages in that time')
        for path in paths:
            with (read_lac if format == 'lac' else read_sklog)(path) as part:
                self._unread += _not_stored(part, format)
        return paths


def _not_stored(part: Recording, format: str) -> list[str]:
    """Say which messages a part lacks, other than those that a rate was asked to leave out."""
    reports = part.metadata.health.get('topics', {})
    notes = [sentence for (_, kind), sentence in troubles(reports) if kind == 'bad']
    if format == 'lac':
        return notes
    topics = part.metadata.topics
    joints = set(part.channel_meta.get('q', {}).get('topics', ()))
    bulky = [name for name, t in topics.items() if t.is_bulky]
    others = [name for name in topics if name not in {*bulky, *joints}]
    if bulky:
        notes.append(f'left out: the images and point clouds of {", ".join(bulky)}')
    if others:
        notes.append(
            f'left out: text, long lists and messages between frames of {", ".join(others)}'
        )
    return notes
