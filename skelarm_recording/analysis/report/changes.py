"""What changed since a good run: parameters, topics, rates and channels."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from skelarm_recording.analysis.findings.columns import RunColumns
from skelarm_recording.analysis.findings.detectors.nans import FLOAT_TYPES
from skelarm_recording.analysis.findings.finding import listed
from skelarm_recording.analysis.plotting.run import first_time_of
from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import JOINT_STATE, Message
from skelarm_recording.messages.values import NS_PER_S, value_at
from skelarm_recording.recording.events import parameters_of
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.habits import Habit, is_announcement, reported_habit
from skelarm_recording.series.run_series import NamedValues

RATE_SHARE = 0.1
#: Shares of a column's range in both runs: for its mean over a slice of time, and its extremes.
MEAN_SHARE = 0.1
EXTREME_SHARE = 0.25
_MAX_SLICES = 200
_MIN_SLICE_S = 0.25
_ROUNDING = 1e-9
ABSENT = '(absent)'
#: Means differ only if they are this many times further apart than noise would put them.
_OVER_NOISE = 5
#: Of a long sequence, such as a scan's ranges, this many elements are compared.
_ELEMENTS = 16
#: No wall clock reads less: it is a day in 1973.
_EARLIEST_WALL_NS = 10**17
#: Fields that count messages or tell the time, and so differ between any two runs.
_BOOKKEEPING = frozenset({'stamp', 'seq', 'map_load_time', 'time_ref', 'goal_id'})
_CLOCK = 'rosgraph_msgs/msg/Clock'


class AlignedRun(RunColumns):
    """A good run on the time axis of another run.

    Attributes
    ----------
    is_on_clock
        Whether both ran on simulated time over much the same readings, and are aligned on those.
        Otherwise their starts are aligned.
    shift
        The seconds that are added to its own times.
    """

    def __init__(self, recording: Recording, other: Recording) -> None:
        super().__init__(recording)
        shift = (recording.start_ns - other.start_ns) / NS_PER_S
        shared = min(other.duration(), recording.duration() + shift) - max(shift, 0)
        is_overlapping = shared >= min(other.duration(), recording.duration()) / 2
        self.is_on_clock = _is_simulated(recording) and _is_simulated(other) and is_overlapping
        self.shift = shift if self.is_on_clock else first_time_of(other) - first_time_of(recording)

    def read(
        self, names: Iterable[str], start: float = -math.inf, end: float = math.inf
    ) -> Iterator[NamedValues]:
        for readings in super().read(names, start - self.shift, end - self.shift):
            yield readings._replace(times=readings.times + self.shift)


def _is_simulated(recording: Recording) -> bool:
    is_early = bool(recording.metadata.topics) and recording.start_ns < _EARLIEST_WALL_NS
    return recording.metadata.clock == 'simulated' or is_early


class Change(NamedTuple):
    """A name, what it is in the run and in the good run, and a number that shows it."""

    name: str
    now: str
    good: str
    plotted: str = ''


@dataclass
class Changes:
    """The changes of one subject, and a sentence on how it was compared, or why it was not."""

    subject: str
    how: str
    is_compared: bool = True
    items: list[Change] = field(default_factory=list)


def find_changes(run: RunColumns, good: AlignedRun) -> list[Changes]:
    """Return the changes of parameters, topics, rates and, with the greatest first, channels."""
    pair = run.recording, good.recording
    return [_parameters(*pair), *_topics_and_rates(*pair), _channels(run, good)]


def _differing(ours: dict[str, str], good: dict[str, str]) -> list[Change]:
    both = (Change(n, ours.get(n, ABSENT), good.get(n, ABSENT)) for n in sorted({*ours, *good}))
    return [change for change in both if change.now != change.good]


def _not_compared(subject: str, lacked: str, ours: object, good: object) -> Changes:
    if ours:
        who = 'the good run has no'
    elif good:
        who = 'this run has no'
    else:
        who = 'neither run has any'
    return Changes(subject, f'Not compared: {who} {lacked}.', is_compared=False)


def _parameters(recording: Recording, good: Recording) -> Changes:
    def histories(run: Recording) -> dict[str, str]:
        values: dict[str, list[str]] = {}
        for time, node, name, value in parameters_of(run.metadata):
            known = values.setdefault(f'{node} {name}', [])
            text = json.dumps(value, ensure_ascii=False)
            if not time:
                known.clear()
            if known[-1:] != [text]:
                known.append(text)
        return {name: ', then '.join(known) for name, known in values.items()}

    ours = histories(recording)
    theirs = histories(good)
    if not (ours and theirs):
        return _not_compared('Parameters', 'stored parameters', ours, theirs)
    how = 'The stored values and their changes, except secrets and very long values.'
    systems = recording.metadata.system, good.metadata.system
    if silent := sorted({node for system in systems for node in system.get('unanswered', ())}):
        how += f' These nodes did not answer in one of the runs: {listed(silent)}.'
    return Changes('Parameters', how, items=_differing(ours, theirs))


def _topics_and_rates(*pair: Recording) -> Iterator[Changes]:
    ours, good = ({name: t.type for name, t in run.metadata.topics.items()} for run in pair)
    if ours and good:
        yield Changes('Topics', 'Their names and types.', items=_differing(ours, good))
    else:
        yield _not_compared('Topics', 'topics', ours, good)
    rates, good_rates = (
        {
            name: report['rate']
            for name, report in run.metadata.health.get('topics', {}).items()
            if report['received'] and reported_habit(name, report) is Habit.STEADY
        }
        for run in pair
    )
    if not (rates and good_rates):
        yield _not_compared('Rates', 'stored rates', rates, good_rates)
        return
    both = sorted(rates.keys() & good_rates.keys())
    changes = [
        Change(name, f'{rates[name]:.4g} Hz', f'{good_rates[name]:.4g} Hz')
        for name in both
        if abs(rates[name] - good_rates[name]) > RATE_SHARE * good_rates[name]
    ]
    how = f'Mean rates that differ by over {RATE_SHARE:.0%}, of {len(both)} steady topics.'
    yield Changes('Rates', how, bool(both), changes)


def _compared_columns(run: RunColumns) -> dict[str, str]:
    """Return the topic of each column that says something of the robot."""
    topics = run.recording.metadata.topics
    idle = {
        name for name, topic in topics.items() if is_announcement(topic) or topic.type == _CLOCK
    }
    return {
        name: column.topic
        for name, column in run.columns.items()
        if column.topic not in idle and _BOOKKEEPING.isdisjoint(name.split('.')[1:])
    }


def _long_sequences(run: RunColumns, good: RunColumns) -> dict[str, list[str]]:
    """Return the names of some elements of each sequence of floats that has no columns."""
    log = run.recording.recorded_log
    good_log = good.recording.recorded_log
    if not (log and good_log):
        return {}
    channels = {column.channel for column in run.columns.values()}
    found = {}
    for name, topic in log.topics.items():
        if name not in good_log.topics or topic.is_bulky or topic.type == JOINT_STATE:
            continue
        for path, leaf in topic.schema.leaves:
            label = '.'.join((name[1:], *path))
            is_sequence = leaf.length is not None and leaf.type in FLOAT_TYPES
            if is_sequence and label not in channels:
                try:
                    length = max(
                        (len(value_at(m.values, path)) for m in _first(run, name)), default=0
                    )
                except FormatError:
                    continue
                if length > _ELEMENTS:
                    places = np.linspace(0, length - 1, _ELEMENTS).astype(int)
                    found[label] = [f'{label}.{place}' for place in places]
    return found


def _first(run: RunColumns, topic: str) -> Iterator[Message]:
    return itertools.islice(run.recording.messages(topic), 1)


def _channels(run: RunColumns, good: AlignedRun) -> Changes:
    ours = _compared_columns(run)
    theirs = _compared_columns(good)
    topics = run.recording.metadata.topics.keys(), good.recording.metadata.topics.keys()
    # A topic that one run lacks is listed once, and not again for each of its numbers.
    lone = topics[0] ^ topics[1] if all(topics) else set()
    present = (
        {name: 'present' for name, topic in columns.items() if topic not in lone}
        for columns in (ours, theirs)
    )
    changes = _differing(*present)
    #: The row under which each number is listed.
    labels = {name: name for name in ours if name in theirs}
    for label, elements in _long_sequences(run, good).items():
        labels.update(dict.fromkeys(elements, label))
    first = first_time_of(run.recording)
    good_first = first_time_of(good.recording)
    start = max(first, good_first + good.shift)
    end = min(
        first + run.recording.duration(), good_first + good.recording.duration() + good.shift
    )
    if not labels or end <= start:
        how = 'Their values were not compared: the runs have no channel and time in common.'
        return Changes('Channels', how, False, changes)
    edges = np.linspace(start, end, int(np.clip((end - start) / _MIN_SLICE_S, 1, _MAX_SLICES)) + 1)
    names = list(labels)
    differing: dict[str, Change] = {}
    profiles = _Profile(run, names, edges), _Profile(good, names, edges)
    for place, texts in _differences(*profiles, edges):
        label = labels[names[place]]
        differing.setdefault(label, Change(label, *texts, plotted=names[place]))
    alignment = 'their starts'
    if good.is_on_clock:
        alignment = f'the simulated clock, on which the good run starts {good.shift:+.3f} s later'
    how = (
        f'{len(set(labels.values())):,} channels from {start:.4g} s to {end:.4g} s, with the runs '
        f'aligned on {alignment}; greatest difference first. One differs if its mean over some '
        f'{edges[1] - edges[0]:.2g} s is off by {MEAN_SHARE:.0%} of its range and beyond its '
        f'noise, or an extreme by {EXTREME_SHARE:.0%}. Of a long sequence, {_ELEMENTS} elements '
        'are compared. Images, clouds, text, stamps and the fields of log lines are not.'
    )
    return Changes('Channels', how, items=[*differing.values(), *changes])


class _Profile:
    """Some numbers' means and counts in each slice of time, their extremes, and their noise."""

    def __init__(self, run: RunColumns, names: Sequence[str], edges: np.ndarray) -> None:
        slices = len(edges) - 1
        sums = np.zeros((slices, len(names)))
        steps = np.zeros(len(names))
        self.counts = np.zeros((slices, len(names)))
        self.low = np.full(len(names), np.nan)
        self.high = np.full(len(names), np.nan)
        places = {name: place for place, name in enumerate(names)}
        for name, times, values in run.read(names, edges[0], edges[-1]):
            is_kept = (times >= edges[0]) & (times <= edges[-1]) & np.isfinite(values)
            if is_kept.any():
                place = places[name]
                kept = values[is_kept]
                rows = edges[1:-1].searchsorted(times[is_kept], 'right')
                sums[:, place] += np.bincount(rows, kept, slices)
                self.counts[:, place] += np.bincount(rows, minlength=slices)
                steps[place] += np.abs(np.diff(kept)).sum()
                self.low[place] = np.fmin(self.low[place], kept.min())
                self.high[place] = np.fmax(self.high[place], kept.max())
        self.counts[self.counts == 0] = np.nan
        self.means = sums / self.counts
        #: The mean step from one value to the next, which for noise is about its deviation.
        self.noise = steps / np.maximum(np.nansum(self.counts, axis=0), 1)

    def text(self, place: int) -> str:
        low = self.low[place]
        high = self.high[place]
        return 'no value' if np.isnan(low) else f'{low:.4g} to {high:.4g}'


def _differences(
    ours: _Profile, good: _Profile, edges: np.ndarray
) -> Iterator[tuple[int, tuple[str, str]]]:
    """Yield the place of each number that differs, greatest first, and what it is in each run."""
    with np.errstate(all='ignore'):
        size = np.fmax(np.abs(ours.low), np.abs(ours.high))
        spread = np.fmax(ours.high, good.high) - np.fmin(ours.low, good.low)
        spread = np.fmax(spread, _ROUNDING * size * 100)
        offsets = np.abs(ours.means - good.means)
        chance = np.minimum(ours.noise, good.noise) * np.sqrt(1 / ours.counts + 1 / good.counts)
        offsets[~(offsets > _OVER_NOISE * chance)] = 0
        drift = offsets.max(axis=0) / spread
        reach = np.fmax(np.abs(ours.low - good.low), np.abs(ours.high - good.high)) / spread
    scores = np.nan_to_num(np.fmax(drift / MEAN_SHARE, reach / EXTREME_SHARE))
    scores[np.isnan(ours.low) != np.isnan(good.low)] = 1 / MEAN_SHARE
    for place in np.argsort(-scores, kind='stable')[: np.count_nonzero(scores > 1)].tolist():
        our_text = ours.text(place)
        good_text = good.text(place)
        if drift[place] > MEAN_SHARE:
            row = offsets[:, place].argmax()
            when = f'near {edges[row : row + 2].mean():.2f} s'
            our_text += f'; {ours.means[row, place]:.4g} {when}'
            good_text += f'; {good.means[row, place]:.4g} {when}'
        yield place, (our_text, good_text)
