"""The topics and the window of a bag, through the recorder's own sampler."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from skelarm_recording.conversion.losses import not_stored_notes
from skelarm_recording.conversion.options import ReadOptions
from skelarm_recording.conversion.progress import Progress, no_progress
from skelarm_recording.conversion.selecting import require_matches
from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.clocks import Span, spans_of
from skelarm_recording.formats.bag.note import read_note
from skelarm_recording.formats.bag.reader import Bag
from skelarm_recording.formats.lac.reader import read_lac
from skelarm_recording.formats.naming import ENDINGS
from skelarm_recording.formats.sklog import read_sklog
from skelarm_recording.messages.topics import JOINT_STATE, TF_MESSAGE
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.events import trim_events
from skelarm_recording.model.loss_spans import LOSS_KINDS
from skelarm_recording.model.selection import matches
from skelarm_recording.reading.bag_recording import bag_notes
from skelarm_recording.sampling.chunk import FileMessage
from skelarm_recording.sampling.health import problems_of
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings


class BagSource:
    """The chosen topics and window of a bag. A bag that `is_copied` keeps its times by default."""

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        progress: Progress = no_progress,
        is_copied: bool = False,
    ) -> None:
        self.bag = bag = Bag(path, options.msg_paths)
        self._options, self._progress = options, progress
        self._not_stored: list[str] = []
        self.topics = {
            name: topic for name, topic in bag.topics.items() if options.selection.keeps(name)
        }
        self._spans, notes = spans_of(bag, options.clock or ('received' if is_copied else ''))
        self.metadata = read_note(bag.note)
        self.metadata.complete &= not bag.damage
        self.metadata.notes += [*notes, *bag_notes(bag, [] if is_copied else list(self.topics))]
        self.metadata.notes += (
            f'when it was recorded, {text}'
            for (name, kind), text in problems_of(self.metadata.health.get('topics', {}))
            if kind in (*LOSS_KINDS, 'silent') and options.selection.keeps(name)
        )
        self.metadata.notes = list(dict.fromkeys(self.metadata.notes))

    def __enter__(self) -> BagSource:
        return self

    def __exit__(self, *exception: object) -> None:
        self.bag.close()

    def notes(self) -> list[str]:
        """Say what could not be read so far."""
        return list(dict.fromkeys([*self.bag.damage, *self.metadata.notes, *self._not_stored]))

    def messages(self) -> Iterator[FileMessage]:
        """Return the serialised messages of the window."""
        selection = self._options.selection
        require_matches(self.bag.path, selection.topics + selection.exclude, self.bag.topics)
        is_counted = not selection.trims and self._progress is not no_progress
        total = sum(self.bag.counts[name] for name in self.topics) if is_counted else None
        messages = itertools.chain(*self._window(), self._mark_damage())
        return self._progress(messages, total, 'reading messages')

    def _window(self) -> list[Iterable[FileMessage]]:
        """Times count from the first message that is not latched, and run on across jumps."""
        bag, selection = self.bag, self._options.selection
        segments: list[Iterable[FileMessage]] = []
        extents = [list(span.extent_ns) for span in self._spans]
        if selection.trims:
            unlatched = [name for name, topic in bag.topics.items() if not topic.latched]
            for span, extent in zip(self._spans, extents, strict=True):
                extent[0] = next((int(run['time'][0]) for run in span.runs(unlatched)), extent[0])
        duration = sum(last_ns - first_ns for first_ns, last_ns in extents) / NS_PER_S
        start_ns, end_ns = (
            round(min(time, 2e9) * NS_PER_S) for time in selection.window(duration)
        )
        for span, (first_ns, last_ns) in zip(self._spans, extents, strict=True):
            if start_ns <= last_ns - first_ns and end_ns >= max(start_ns, 0):
                from_ns = first_ns + start_ns if start_ns > 0 else -math.inf
                if start_ns > 0:
                    segments.append(self._latched(span, first_ns + start_ns))
                if selection.trims and len(extents) == 1:
                    trim_events(self.metadata, from_ns, first_ns + end_ns)
                runs = span.runs(self.topics, from_ns, first_ns + end_ns)
                segments.append(itertools.chain.from_iterable(map(bag.sent_messages, runs)))
            start_ns, end_ns = start_ns - (last_ns - first_ns), end_ns - (last_ns - first_ns)
        if not segments:
            raise selection.empty_window_error(bag.path, duration)
        return segments

    def _latched(self, span: Span, start_ns: int) -> list[FileMessage]:
        """Return the latched messages that held at `start_ns`, as if received then."""
        carried: list[FileMessage] = []
        for name, topic in (item for item in self.topics.items() if item[1].latched):
            runs = span.runs([name], end_ns=start_ns - 1, backwards=True)
            if topic.type == TF_MESSAGE:  # Each publisher of transforms adds to the others'.
                kept = [*runs][::-1]
            else:
                kept = [run[-1:] for run in itertools.islice(runs, 1)]
            carried += [(name, start_ns, m[2]) for run in kept for m in self.bag.messages(run)]
        return carried

    def _mark_damage(self) -> Iterator[FileMessage]:
        """Yield nothing. Chained after the last message, this updates `metadata.complete`."""
        # The damage within a chunk shows only when it is read, and before the files are closed.
        self.metadata.complete &= not self.bag.damage
        yield from ()

    def sample(self, format: str, folder: Path) -> list[Path]:
        """Write the window as ``lac`` or ``sklog``, in one part for each jump of the clock."""
        topics, defaults = self.topics, RecorderSettings()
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
        )
        paths = import_messages(
            {format: folder / f'bag{ENDINGS[format]}'},
            topics.values(),
            self.messages(),
            settings,
            uses_stamps=self._options.clock != 'received',
            metadata=self.metadata,
        )
        if not paths:
            raise FormatError(f'{self.bag.path}: the chosen topics have no messages in that time')
        for path in paths:
            with (read_lac if format == 'lac' else read_sklog)(path) as part:
                self._not_stored += not_stored_notes(part, format)
        return paths
