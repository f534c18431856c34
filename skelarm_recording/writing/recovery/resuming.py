"""Going on with a run from its last stored frame, and giving it the rest of its log."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from skelarm_recording.formats.lac.progress import Progress
from skelarm_recording.formats.log.entry import Entry
from skelarm_recording.messages.batch import MessageFlag
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.health import TopicReport
from skelarm_recording.sampling.frameless import FramelessSampler
from skelarm_recording.sampling.habits import Habit, Rhythm
from skelarm_recording.sampling.health import TopicHealth
from skelarm_recording.sampling.latched import mark_descriptions
from skelarm_recording.sampling.sampler import Sampler, SamplerState
from skelarm_recording.sampling.timeline import Frame
from skelarm_recording.writing.parts.part_files import PartFiles
from skelarm_recording.writing.parts.part_writer import PartWriter
from skelarm_recording.writing.recovery.restoring import Stored
from skelarm_recording.writing.run_setup import Setup
from skelarm_recording.writing.run_writer import RunWriter, TopicRegistry


def resume_run(
    files: PartFiles, writer: PartWriter, setup: Setup, progress: Progress, stored: Stored
) -> RunWriter:
    """Return the writer of a run that goes on from its last stored frame.

    Parameters
    ----------
    writer
        That of its present part, once a `Restorer` has filled its folder.
    progress
        The last commit of that part.
    stored
        What the `Restorer` found in the archive.
    """
    metadata = writer.metadata
    reports = metadata.health.get('topics', {})
    absent = {name: report['cause'] for name, report in reports.items() if not report['received']}
    registry = TopicRegistry(dict(metadata.topics), absent)
    kind = Sampler if progress.has_frames else FramelessSampler
    sampler = kind(setup.sampling, registry.topics, SamplerState(), writer.layout)
    has_messages = any(report['stored'] for report in reports.values())
    stores_frames = progress.has_frames and writer.outputs.keys() != {'mcap'}
    last = Frame(-1, metadata.start_ns)
    frames = stored.frames
    if stored.last_row is not None:
        last = _set_to_frame(sampler, metadata.start_ns, stored.last_row)
    elif has_messages and not stores_frames:  # Of its frames only the first is known.
        sampler.state.start_ns = metadata.start_ns
        sampler.state.opened_ns = metadata.start_ns
        sampler.resume(progress.now_ns or 0)
        last = Frame(0, metadata.start_ns)
        frames = 1
    if frames:
        sampler.state.latest_stamps = dict.fromkeys(metadata.topics, 0)

    run_writer = RunWriter(files, registry, setup.robot, sampler, writer)
    run_writer.position = progress.position
    run_writer.timeline.continue_from(last, progress.now_ns, progress.is_paused)
    run_writer.timeline.latched = stored.latched
    part = run_writer.part
    part.frames = frames
    part.is_empty = not (frames or has_messages)
    part.overload = metadata.health.get('overload', 0.0)
    part.problems = list(metadata.health.get('failures', ()))
    for name, report in reports.items():
        last_ns, heard_ns = progress.heard.get(name, (None, None))
        part.health[name] = _counts_of(report, metadata.start_ns, last_ns, heard_ns)

    for batch in stored.not_in_frames:
        batch.flags = int(MessageFlag.STORED)
        if batch.topic.latched and stored.last_row is None:
            batch.mark(MessageFlag.STATIC, slice(None))
        sampler.add(batch)
    return run_writer


def _set_to_frame(sampler: Sampler, start_ns: int, row: np.ndarray) -> Frame:
    """Give a sampler the state that it had just after a frame, and return that frame."""
    state = sampler.state
    channels = sampler.channels
    state.start_ns = start_ns
    state.opened_ns = start_ns
    number = int(row[0])
    time_ns = sampler.grid.time_of(number) if sampler.grid else start_ns + round(row[1] * NS_PER_S)
    state.next_frame = number + 1
    state.closed_ns = time_ns
    state.held = np.append(row, np.full(channels.layout.width - len(row), np.nan))
    # A frame has the age of each value, where the sampler holds its stamp.
    ages = channels.places_of('q_age', 'age')
    state.held[ages] = np.round(time_ns - start_ns - state.held[ages] * NS_PER_S)
    if joints := channels.places_of('q'):
        state.joints_from_ns = start_ns
        state.kept_positions = state.held[joints]
    return Frame(number, time_ns)


def _counts_of(
    report: TopicReport, start_ns: int, last_ns: int | None, heard_ns: int | None
) -> TopicHealth:
    """Return the counts that a topic's report was made from."""
    health = TopicHealth(
        received=report['received'],
        stored=report['stored'],
        dropped=report.get('dropped') or 0,
        damaged=report.get('damaged', 0),
        overflows=report.get('overflows', 0),
        stalls=report.get('stalls', 0),
        lost=report.get('lost'),
        bad=report.get('bad', 0),
        late=report.get('late', 0),
        backward=report.get('backward', 0),
        leaps=report.get('leaps', 0),
        foreign_clock=report.get('foreign_clock', 0),
        unstamped=report.get('unstamped', 0),
        unnamed=report.get('unnamed', 0),
        miscounted=report.get('miscounted', 0),
        unheard=report.get('unheard', 0),
        late_ms=round(1000 * report.get('late_start', 0)),
        cause=report['cause'] if report['received'] else '',
        last_ns=last_ns,
        heard_ns=heard_ns,
        losses=report.get('losses', []),
    )
    gaps = [tuple(start_ns + round(time * NS_PER_S) for time in gap) for gap in report['gaps']]
    # The silence up to the report may yet end.
    health.gaps = [(start, end) for start, end in gaps if end <= (last_ns or 0) + 1]
    if report['rate']:
        health.intervals = max(health.received - health.dropped - health.damaged - 1, 1)
        health.span_ns = round(health.intervals * NS_PER_S / report['rate'])
        silent_ns = sum(end - start for start, end in health.gaps)
        usual = max(health.intervals - len(health.gaps), 1)
        usual_ns = health.span_ns - silent_ns
        # A report has no jitter. That of random events, or none, keeps the topic's habit.
        jitter = 1 if report.get('habit') == Habit.ON_DEMAND.value else 0
        squares = (1 + jitter**2) * usual_ns**2 / usual
        health.rhythm = Rhythm(usual, usual_ns, squares, len(health.gaps), silent_ns)
        health.longest_ns = round(report['longest_gap'] * NS_PER_S)
    return health


def replay(
    run_writer: RunWriter,
    entries: Iterable[Entry],
    progress: Progress,
    unlogged: Mapping[str, int],
) -> None:
    """Give a run what it had not stored, and count what is gone as damaged.

    Parameters
    ----------
    entries
        All that is left of its log.
    progress
        Its last commit. Of the entries up to that, only the messages that waited are given.
    unlogged
        By topic, how many messages the archive has though the log lacks them. They are not gone.
    """
    waiting = {name: set(arrivals) for name, arrivals in progress.waiting.items()}
    credit = Counter(unlogged)
    for entry in entries:
        if entry.number <= progress.entries:
            _add_waiting(run_writer, entry, waiting, progress.now_ns or 0)
            continue
        for name, losses in entry.drain.losses.items():
            if 'damaged' in losses:
                spared = min(credit[name], losses['damaged'])
                credit[name] -= spared
                losses['damaged'] -= spared
        run_writer.position = entry.position
        run_writer.write(entry.drain)
        if run_writer.timeline.waiting_bytes > run_writer.timeline.sampler.settings.step_bytes:
            run_writer.sample(entry.drain.is_backlog)
    missing = Counter({name: len(arrivals) for name, arrivals in waiting.items()}) - credit
    for name, count in missing.items():
        run_writer.part.health[name].count_losses({'damaged': count})


def _add_waiting(
    run_writer: RunWriter, entry: Entry, waiting: Mapping[str, set[int]], now_ns: int
) -> None:
    for batch in entry.drain.batches:
        name = batch.topic.name
        awaited = batch.where(np.isin(batch.arrival, list(waiting.get(name, ()))))
        if len(awaited):
            waiting[name].difference_update(awaited.arrival.tolist())
            # What came before the clock's first reading was logged with no time.
            awaited.receive_ns = np.where(awaited.receive_ns, awaited.receive_ns, now_ns)
            awaited.time_ns = awaited.receive_ns
            mark_descriptions(awaited)
            run_writer.registry.topics.setdefault(name, batch.topic)
            run_writer.hear([awaited])
            run_writer.timeline.sampler.add(awaited, entry.drain.is_backlog)
