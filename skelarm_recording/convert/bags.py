"""A bag as the source of a conversion, with the options applied: topics, window and codecs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from skelarm_recording.convert.losses import not_stored_notes
from skelarm_recording.convert.options import ReadOptions
from skelarm_recording.convert.progress import Progress, no_progress
from skelarm_recording.convert.selecting import require_matches
from skelarm_recording.convert.transcoding import Transcoder
from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.reading.clocks import epochs_of
from skelarm_recording.formats.bag.reading.epoch_log import EpochLog
from skelarm_recording.formats.bag.reading.reader import Bag
from skelarm_recording.formats.bag.reading.window import read_window, unlatched_extent_ns
from skelarm_recording.formats.lac.reader import read_lac
from skelarm_recording.formats.mcap.side_records import left_out_record_notes
from skelarm_recording.formats.naming import ENDINGS
from skelarm_recording.formats.sklog import read_sklog
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.recording.health import LOSS_KINDS
from skelarm_recording.recording.selection import matches
from skelarm_recording.sampling.drain import FileMessage
from skelarm_recording.sampling.health_problems import problems_of
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings


class BagSource:
    """The chosen topics and window of a bag. A bag that `is_copied` keeps its times by default.

    Attributes
    ----------
    topics
        The chosen topics that have messages. Those that have none are in ``metadata.topics``.
    """

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        progress: Progress = no_progress,
        is_copied: bool = False,
    ) -> None:
        self.bag = bag = Bag(path, options.msg_paths)
        self._options = options
        self._progress = progress
        self._is_copied = is_copied
        self._not_stored: list[str] = []
        self.topics = {
            name: topic for name, topic in bag.topics.items() if options.selection.keeps(name)
        }
        self._epochs, notes = epochs_of(bag, options.clock or ('received' if is_copied else ''))
        self.metadata = bag.notes.metadata()
        self.metadata.complete &= not bag.damage
        self.metadata.topics = {
            name: topic for name, topic in bag.silent.items() if options.selection.keeps(name)
        }
        self.metadata.notes += notes
        if is_copied:
            self.metadata.notes += bag.remarks
        else:
            self.metadata.notes += bag.unread_notes(self.topics) + left_out_record_notes(bag.paths)
        self.metadata.notes += (
            f'when it was recorded, {text}'
            for (name, kind), text in problems_of(self.metadata.health.get('topics', {}))
            if kind in (*LOSS_KINDS, 'silent') and options.selection.keeps(name)
        )
        self.metadata.notes = list(dict.fromkeys(self.metadata.notes))
        self._transcoder = Transcoder(EpochLog(self._epochs[0]), self.topics, options.codecs)
        self.topics = self._transcoder.topics
        self.metadata.lossy = self._transcoder.with_losses(self.metadata.lossy)
        #: By video stream, how many of its messages come from before the window.
        self._lead_in: dict[str, int] = {}

    def __enter__(self) -> BagSource:
        return self

    def __exit__(self, *exception: object) -> None:
        self.bag.close()

    def notes(self) -> list[str]:
        """Say what could not be read so far."""
        return list(dict.fromkeys([*self.bag.damage, *self.metadata.notes, *self._not_stored]))

    def messages_by_epoch(self) -> list[Iterator[FileMessage]]:
        """Return the serialised messages of the window, for each epoch that it has."""
        selection = self._options.selection
        known = {**self.bag.topics, **self.bag.silent}
        require_matches(self.bag.path, selection.topics + selection.exclude, known)
        if selection.trims:
            extents_ns = [unlatched_extent_ns(epoch) for epoch in self._epochs]
        else:
            extents_ns = [epoch.extent_ns for epoch in self._epochs]
        trims = selection.trims_over(self.bag.path, extents_ns)
        if selection.trims and len(trims) == 1 and trims[0]:
            trims[0].keep_events(self.metadata)
        by_epoch: list[Iterator[FileMessage]] = []
        for number, trim in enumerate(trims):
            if not trim:
                continue
            # The sampler carries latched messages across a jump, but a copy has no sampler.
            earlier = self._epochs[:number] if self._is_copied or not by_epoch else []
            messages, lead_in = read_window(self._epochs[number], list(self.topics), trim, earlier)
            self._lead_in.update(lead_in)
            if self._options.codecs:
                messages = self._transcoder.messages(messages)
            by_epoch.append(messages)
        return by_epoch

    def reported(self, messages: Iterable[FileMessage]) -> Iterator[FileMessage]:
        """Return messages, with a report of their progress."""
        is_whole = len(self._epochs) == 1 and not self._options.selection.trims
        total = None
        if is_whole and self._progress is not no_progress:
            total = sum(self.bag.counts[name] for name in self.topics)
        messages = itertools.chain(messages, self._mark_damage())
        return self._progress(messages, total, 'reading messages')

    def _mark_damage(self) -> Iterator[FileMessage]:
        """Yield nothing. Chained after the last message, this updates `metadata.complete`."""
        # The damage within a chunk shows only when it is read, and before the files are closed.
        self.metadata.complete &= not self.bag.damage
        yield from ()

    def sample(self, format: str, folder: Path) -> list[Path]:
        """Write the window as ``lac`` or ``sklog``, in one part for each jump of the clock."""
        topics = self.topics
        defaults = RecorderSettings()
        joint_topics = self._options.joint_topics or defaults.joint_topics
        joint_states = [
            name for name, topic in self.bag.topics.items() if topic.type == JOINT_STATE
        ]
        require_matches(self.bag.path, self._options.joint_topics, joint_states)
        has_joints = any(name in topics and matches(name, joint_topics) for name in joint_states)
        settings = RecorderSettings(
            rate=self._options.selection.rate or (0.0 if has_joints else defaults.rate),
            all=True,
            joint_topics=joint_topics,
            max_size=0,
            image_format=self._options.codecs.for_archive.image_format,
        )
        paths = import_messages(
            {format: folder / f'bag{ENDINGS[format]}'},
            topics.values(),
            self.reported(itertools.chain(*self.messages_by_epoch())),
            settings,
            uses_stamps=self._options.clock != 'received',
            metadata=self.metadata,
            lead_in=self._lead_in,
        )
        if not paths:
            raise FormatError(f'{self.bag.path}: the chosen topics have no messages in that time')
        for path in paths:
            with (read_lac if format == 'lac' else read_sklog)(path) as part:
                self._not_stored += not_stored_notes(part, format)
        return paths
