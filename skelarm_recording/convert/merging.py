"""Several recordings as one bag, interleaved by time."""

from __future__ import annotations

import contextlib
import heapq
import operator
import warnings
from collections.abc import Sequence
from pathlib import Path

from skelarm_recording.convert.losses import not_in_log_notes
from skelarm_recording.convert.options import ReadOptions
from skelarm_recording.convert.sources import clock_runs, open_source
from skelarm_recording.errors import ParameterError, RecordingWarning
from skelarm_recording.formats.bag.layout import bag_files
from skelarm_recording.formats.bag.note import recorder_note
from skelarm_recording.formats.bag.writing.writer import serialised, silent_topics, write_bag
from skelarm_recording.formats.mcap.side_records import left_out_record_notes
from skelarm_recording.reading.interleaved import merged_topics
from skelarm_recording.recording.events import join_events
from skelarm_recording.recording.metadata import Metadata


def merge(sources: Sequence[Path], path: Path, options: ReadOptions) -> list[str]:
    """Write all messages of the sources to an ``.mcap``, and return notes."""
    notes: list[str] = []
    with contextlib.ExitStack() as stack, warnings.catch_warnings():
        warnings.simplefilter('ignore', RecordingWarning)  # They become notes.
        runs = [stack.enter_context(open_source(source, options)) for source in sources]
        for source, run in zip(sources, runs, strict=True):
            if len(clock_runs(run)) > 1:
                raise ParameterError(
                    f'the clock of {source} jumps, so its messages have no one order with the '
                    'others: convert it to parts, and merge one of those'
                )
        logs = [run.recorded_log or run.log for run in runs]
        known = [run.metadata for run in runs]
        metadata = Metadata(complete=all(own.complete for own in known))
        metadata.ended_because = next((m.ended_because for m in known if not m.complete), '')
        for name in ('description', 'task', 'urdf', 'skeleton'):
            if given := [getattr(own, name) for own in known if getattr(own, name)]:
                setattr(metadata, name, given[0])
                if given[0] != given[-1]:
                    notes.append(f'the sources differ in {name}; the first is kept')
        metadata.notes = list(dict.fromkeys(text for own in known for text in own.notes))
        metadata.lossy = {name: loss for own in known for name, loss in own.lossy.items()}
        join_events(metadata, [(own, 0) for own in known])
        if any(own.labels.get(k, v) != v for own in known for k, v in metadata.labels.items()):
            notes.append('the sources differ in a label; the last is kept')
        streams = (serialised(log, notes) for log in logs)
        messages = heapq.merge(*streams, key=operator.itemgetter(1))
        topics = {name: topic for run in runs for name, topic in silent_topics(run).items()}
        topics.update(merged_topics(sources, logs, notes))
        write_bag(topics, messages, path, path.name, 'mcap', lambda: recorder_note(metadata))
        for source, run, log in zip(sources, runs, logs, strict=True):
            own = [*run.warnings, *not_in_log_notes(run, log.topics)]
            if run.format == 'bag' and run.path:
                own += left_out_record_notes(bag_files(run.path).paths)
            notes += (text if str(source) in text else f'{source}: {text}' for text in own)
    return notes
