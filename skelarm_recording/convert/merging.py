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
from skelarm_recording.convert.sources import epochs_of, open_source
from skelarm_recording.errors import ParameterError, RecordingWarning
from skelarm_recording.formats.bag.layout import bag_files
from skelarm_recording.formats.bag.note import recorder_note
from skelarm_recording.formats.bag.writing.writer import serialised, silent_topics, write_bag
from skelarm_recording.formats.mcap.side_records import left_out_record_notes
from skelarm_recording.reading.interleaved import merged_topics
from skelarm_recording.recording.events import join_events
from skelarm_recording.recording.metadata import Metadata


def merge(sources: Sequence[Path], path: Path, options: ReadOptions) -> list[str]:
    """Write all messages of the sources to an ``.mcap`` at `path`, and return notes."""
    notes: list[str] = []
    with contextlib.ExitStack() as stack, warnings.catch_warnings():
        warnings.simplefilter('ignore', RecordingWarning)  # They become notes.
        runs = [stack.enter_context(open_source(source, options)) for source in sources]
        for source, run in zip(sources, runs, strict=True):
            if len(epochs_of(run)) > 1:
                raise ParameterError(
                    f'the clock of {source} jumps, so its messages have no one order with the '
                    'others: convert it to parts, and merge one of those'
                )
        metadata = _merged_metadata([run.metadata for run in runs], notes)
        logs = [run.recorded_log or run.log for run in runs]
        streams = (serialised(log, notes) for log in logs)
        messages = heapq.merge(*streams, key=operator.itemgetter(1))
        topics = {name: topic for run in runs for name, topic in silent_topics(run).items()}
        topics.update(merged_topics(sources, logs, notes))
        write_bag(topics, messages, path, path.name, 'mcap', lambda: recorder_note(metadata))
        for source, run, log in zip(sources, runs, logs, strict=True):
            remarks = [*run.warnings, *not_in_log_notes(run, log.topics)]
            if run.format == 'bag' and run.path:
                remarks += left_out_record_notes(bag_files(run.path).paths)
            notes += (text if str(source) in text else f'{source}: {text}' for text in remarks)
    return notes


def _merged_metadata(sources: Sequence[Metadata], notes: list[str]) -> Metadata:
    """Return the metadata of the merged recording, and add a note where the sources differ."""
    merged = Metadata()
    incomplete = [source for source in sources if not source.complete]
    if incomplete:
        merged.complete = False
        merged.ended_because = incomplete[0].ended_because
    for name in ('description', 'task', 'urdf', 'skeleton'):
        given = [getattr(source, name) for source in sources if getattr(source, name)]
        if given:
            setattr(merged, name, given[0])
        if any(value != given[0] for value in given):
            notes.append(f'the sources differ in {name}; the first is kept')
    merged.notes = list(dict.fromkeys(text for source in sources for text in source.notes))
    for source in sources:
        merged.lossy.update(source.lossy)
    join_events(merged, [(source, 0) for source in sources])
    labels = (label for source in sources for label in source.labels.items())
    if any(merged.labels.get(key, value) != value for key, value in labels):
        notes.append('the sources differ in a label; the last is kept')
    return merged
