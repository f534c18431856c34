"""A recording as plot channels, with its reference."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from skelarm_recording.analysis.plotting import series
from skelarm_recording.analysis.plotting.channels import Channel
from skelarm_recording.analysis.plotting.derived import named_trace
from skelarm_recording.analysis.plotting.store import TimesChangedError
from skelarm_recording.analysis.plotting.trace_reader import TraceReader
from skelarm_recording.analysis.plotting.traces import Trace, TraceMaker
from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.formats.robot_file import load_robot
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.recording import Recording
from skelarm_recording.robot.model import Robot, load_urdf
from skelarm_recording.series.run_series import MAX_COLUMNS, RunSeries
from skelarm_recording.series.targets import targets_of

MAX_LINE_BYTES = 256 << 20

#: A channel's values and its reference, if it has one.
Line = tuple[np.ndarray, np.ndarray | None]


class PlottedRun:
    """The plot channels of a recording, computed when first asked for. For one thread at a time.

    Parameters
    ----------
    model
        Replaces the robot that the recording holds.
    compare
        A second run, drawn as the reference with its first frame on this one's.
    command_topic
        The topic of the joints' reference. With no `compare`, by default any that commands them.
    motion_only
        Keep to the channels of a motion clip.
    assume_rate
        Compute `times` from the rate where reading is slow. `lines` may then correct `times`.
    span
        Read only the requested columns, between these two times in seconds. `times` has a margin
        around the span, which `lines` may widen.
    outline
        List a bag's channels without sampling it. The run then `is_outline`, and has no frames:
        `sampled()` returns the one that has.
    whole_topics
        As for ``Recording.outline``.

    Attributes
    ----------
    grid
        The frames whose channels it shows.
    notes
        What could not be shown.
    marks
        Where episodes begin: a ``time`` and a ``label`` each.
    second
        The run of `compare`.
    references
        By index in `channels` and `traces`, the trace of its command or of the second run.
    """

    def __init__(
        self,
        recording: Recording,
        model: Any = None,
        *,
        compare: Recording | None = None,
        command_topic: str = '',
        feet: Sequence[str] = (),
        sole_z: float = 0.0,
        motion_only: bool = False,
        assume_rate: bool = False,
        span: tuple[float, float] | None = None,
        outline: bool = False,
        whole_topics: Collection[str] = (),
    ) -> None:
        if compare is not None and command_topic:
            raise ParameterError('the reference is a second run or a command topic, not both')
        if not math.isfinite(sole_z):
            raise ParameterError(f'sole_z must be a finite number of metres, not {sole_z}')
        self.recording = recording
        self.title = _title_of(recording)
        self.marks = _episode_marks(recording)
        self.notes: list[str] = []
        self.robot = self._stored_robot() if model is None else load_robot(model)
        self.grid = recording.outline(whole_topics) if outline else recording.grid
        self.is_outline = self.grid is not recording.grid
        self.command_topic = command_topic
        shared: dict[str, Any] = {
            'feet': feet,
            'sole_z': sole_z,
            'motion_only': motion_only,
            'assume_rate': assume_rate,
            'whole_topics': whole_topics,
        }
        self.sampled = functools.partial(
            PlottedRun,
            recording,
            model,
            compare=compare,
            command_topic=command_topic,
            span=span,
            **shared,
        )
        maker = TraceMaker(self.grid, self.robot)
        self.traces = (maker.motion if motion_only else maker.everything)(feet, sole_z)
        self.channels: list[Channel] = [trace.channel for trace in self.traces]
        framed = Recording(self.grid) if self.is_outline else recording
        self._reader = TraceReader(framed, assume_rate, span)
        self._cache: dict[int, Line] = {}
        self._note_omissions(maker, model is not None, motion_only)

        self.ref_label = ''
        self.second: PlottedRun | None = None
        self.references: dict[int, Trace] = {}
        self._ref_reader = self._reader
        if compare is not None:
            if span and self._reader.is_window:
                shift = first_time_of(compare) - self.first_time
                span = span[0] + shift, span[1] + shift
            self.second = PlottedRun(compare, self.robot, span=span, outline=outline, **shared)
            self._refer_to_run(self.second)
        elif not motion_only:
            self._refer_to_commands(maker, command_topic)

    @classmethod
    def without_channels(cls, recording: Recording, compare: Recording | None) -> PlottedRun:
        """Return a run of only times, marks and titles, for which no bag need be sampled."""
        first = first_time_of(recording)
        ends = ArrayFrames([first, first + recording.duration()])
        run = cls(Recording(ends, recording.metadata, path=recording.path))
        if compare is not None:
            title = _title_of(compare)
            run.ref_label = str(compare.path) if title == run.title else title
        return run

    @property
    def times(self) -> np.ndarray:
        """The frame times in seconds, ascending."""
        return self._reader.times

    @functools.cached_property
    def first_time(self) -> float:
        """The time of the recording's first frame, also where that is outside the span."""
        if len(self.times) and not self._reader.is_window:
            return float(self.times[0])
        return first_time_of(self.recording)

    @property
    def span(self) -> tuple[float, float]:
        """The first and last time of `times` and the messages. Reading frames may correct it."""
        recording = self.recording
        if self.is_outline:
            return 0.0, recording.duration()
        if len(self.times):
            ends = self.times[[0, -1]].tolist()
        else:
            taken = [camera.times for camera in recording.cameras.values() if len(camera)]
            ends = [float(end) for times in taken for end in (times.min(), times.max())] or [0.0]
        if recording.end_of_messages:
            ends.append(recording.end_of_messages)
        return min(ends), max(ends)

    def trace(self, index: int, is_command: bool = False) -> Trace:
        """Return the trace of a channel, or of its command."""
        return self.references[index] if is_command else self.traces[index]

    def values(self, traces: Sequence[Trace]) -> list[np.ndarray]:
        """Return the values of some of its own traces at `times`, which this may change."""
        while True:
            try:
                arrays = self._reader.read(traces, None)
                return [self._reader.compute(trace, arrays) for trace in traces]
            except TimesChangedError:
                self._cache.clear()

    @property
    def breaks(self) -> np.ndarray:
        """For each frame, whether frames are missing after it."""
        return self._reader.breaks

    def lines(
        self, indices: Sequence[int], timeout_s: float | None = None
    ) -> tuple[list[Line], float]:
        """Return the lines of some channels, and the fraction of their rows that has been read.

        Rows not read within `timeout_s` are NaN.
        """
        while True:
            try:
                return self._lines_so_far(indices, timeout_s)
            except TimesChangedError:
                self._cache.clear()

    def close(self) -> None:
        """Stop reading. The recordings stay open."""
        self._reader.close()
        self._ref_reader.close()

    def _lines_so_far(
        self, indices: Sequence[int], timeout_s: float | None
    ) -> tuple[list[Line], float]:
        reader = self._reader
        ref_reader = self._ref_reader
        lines = {index: self._cache[index] for index in indices if index in self._cache}
        traces = {index: self.traces[index] for index in indices if index not in lines}
        references = {i: self.references[i] for i in traces if i in self.references}
        if ref_reader is reader:
            arrays = reader.read([*traces.values(), *references.values()], timeout_s)
            ref_arrays = arrays
        else:
            arrays = reader.read(traces.values(), timeout_s)
            ref_arrays = ref_reader.read(references.values(), timeout_s)
        fraction = min(reader.fraction_read(arrays), ref_reader.fraction_read(ref_arrays))
        for index, trace in traces.items():
            reference = None
            if index in references:
                reference = self._at_frame_times(ref_reader.compute(references[index], ref_arrays))
            lines[index] = reader.compute(trace, arrays), reference
        if fraction == 1:
            self._cache.update(lines)
        line_bytes = 16 * len(self.times)  # Values and reference, as float64.
        for index in [index for index in self._cache if index not in lines]:
            if line_bytes * len(self._cache) > MAX_LINE_BYTES:
                del self._cache[index]
        return [lines[index] for index in indices], fraction

    def _at_frame_times(self, reference: np.ndarray) -> np.ndarray:
        """Resample a second run's values, with its first frame on this run's first frame."""
        other = self._ref_reader
        if self.second is None:
            return reference
        times = self.times - self.first_time
        other_times = other.times - self.second.first_time
        return series.resample(times, other_times, reference, other.breaks)

    def _stored_robot(self) -> Robot:
        metadata = self.recording.metadata
        try:
            if metadata.urdf:
                return load_urdf(metadata.urdf)
            return load_robot(metadata.skeleton) if metadata.skeleton else Robot()
        except FormatError as error:
            self.notes.append(f'no limits are shown for {self.title}: {error}')
            return Robot()

    def _note_omissions(self, maker: TraceMaker, is_model_given: bool, motion_only: bool) -> None:
        if self._reader.reordered:
            self.notes.append(f'the frames of {self.title} are not in order of time: sorted')
        shapes = self.grid.shapes
        wide = [name for name, shape in shapes.items() if math.prod(shape) > MAX_COLUMNS]
        if wide and not motion_only:
            self.notes.append(
                f'not plotted, having over {MAX_COLUMNS} numbers: {_short_list(wide)}'
            )
        unknown = [name for name in maker.columns('q') if self.robot.joint(name) is None]
        if unknown and is_model_given and self.robot.poses:
            self.notes.append(f'the model lacks these joints: {_short_list(unknown)}')

    def _refer_to_run(self, other: PlottedRun) -> None:
        if other.title == self.title:
            other.title = str(other.recording.path or 'the second run')
        self.ref_label = other.title
        self._ref_reader = other._reader
        theirs = {trace.channel['id']: trace for trace in other.traces}
        ids = [described['id'] for described in self.channels]
        self.references = {index: theirs[id] for index, id in enumerate(ids) if id in theirs}
        if not self.references:
            raise ParameterError(f'{self.title} and {other.title} have no channel in common')
        self.notes += [note for note in other.notes if note not in self.notes]
        if absent := [id for id in ids if id not in theirs]:
            self.notes.append(f'{other.title} has no reference for {_short_list(absent)}')
        if unused := sorted(set(theirs) - set(ids)):
            self.notes.append(f'only {other.title} has {_short_list(unused)}')

    def _refer_to_commands(self, maker: TraceMaker, topic: str) -> None:
        run = RunSeries(self.recording, self.grid)
        try:
            commands = targets_of(run, topic).drawn()
        except ParameterError as error:
            raise ParameterError(f'{self.title}: {error}') from None
        indices = {trace.origin: index for index, trace in enumerate(self.traces)}
        for joint, command in commands.items():
            position = run.columns[joint.column]
            target = command.followers[joint]
            if (index := indices.get((position.channel, position.place))) is None:
                continue
            trace = self.traces[index]
            if stored := run.columns.get(target):
                # A command stands until the next one, however long that takes.
                reference = maker.stored(trace.channel, stored.channel, stored.place, hold=True)
            else:
                reference = named_trace(trace, run, target)
            self.references[index] = reference
        if self.references:
            self.ref_label = topic or _short_list(
                sorted({command.name for command in commands.values()})
            )
        elif topic:
            self.notes.append(f'{topic} commands none of the recorded joints')


def first_time_of(recording: Recording) -> float:
    """Return the time of a recording's first frame, without sampling a bag."""
    if recording.format == 'bag':
        return 0.0
    times = recording.grid.window(-math.inf, -math.inf).read(()).times
    return float(times[0]) if len(times) else 0.0


def _episode_marks(recording: Recording) -> list[dict[str, Any]]:
    episodes = recording.metadata.extra.get('episodes')
    return [
        {'time': float(each['time']), 'label': str(each.get('label', ''))}
        for each in (episodes if isinstance(episodes, list) else [])
        if isinstance(each, dict)
        and isinstance(each.get('time'), int | float)
        and math.isfinite(each['time'])
    ]


def _title_of(recording: Recording) -> str:
    return recording.path.name if recording.path else recording.metadata.description or 'recording'


def _short_list(names: Sequence[str]) -> str:
    more = f' and {len(names) - 5} more' if len(names) > 5 else ''
    return ', '.join(names[:5]) + more
