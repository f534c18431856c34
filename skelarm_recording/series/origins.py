"""Where the names of a condition come from: messages, a derived series, or the frames."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from skelarm_recording.errors import MetricError, ParameterError
from skelarm_recording.messages.topics import LOG, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.habits import Habit, Rhythm, habit_of
from skelarm_recording.sampling.joint_roles import is_named_like_command
from skelarm_recording.series.batches import batches_in_step
from skelarm_recording.series.condition_watch import LOG_LINE_HOLD_NS, ConditionWatch, Moments
from skelarm_recording.series.conditions import (
    Call,
    Condition,
    Name,
    name_text,
)
from skelarm_recording.series.derived import derived_samples, may_be_derived
from skelarm_recording.series.frame_samples import FrameSamples
from skelarm_recording.series.joint_topics import joints_of, recorded_commands
from skelarm_recording.series.poses import has_poses
from skelarm_recording.series.run_series import RunSeries
from skelarm_recording.series.samples import Samples, SampleStream
from skelarm_recording.series.signals import JOINT_TOPICS, Signal, spelling_hint

#: The names that are of the whole run, and so come from none of these.
RUN_FACTS = ('duration', 'task', 'description', 'complete', 'marks', 'labels')


class UnknownNameError(MetricError):
    """A condition names something that one recording does not have."""


class Origin(NamedTuple):
    """Where some numbers come from: topics, a derived series, or else the frames."""

    topics: tuple[str, ...] = ()
    derived: Name | Call | None = None
    is_age: bool = False

    def __str__(self) -> str:
        if isinstance(self.derived, Call):
            return self.derived.text
        return name_text(self.derived) if self.derived else ' and '.join(self.topics)


class Origins:
    """Finds and reads the names and calls of one condition.

    Attributes
    ----------
    sees_frames_only, notes
        As of `Query`.
    """

    def __init__(self, condition: Condition, run: RunSeries) -> None:
        self._condition = condition
        self._run = run
        self._recording = run.recording
        self._frames = FrameSamples(run.recording)
        self.sees_frames_only = False
        self.notes: list[str] = []

    def is_measured(self, origin: Origin, rhythm: Rhythm) -> bool:
        """Tell values that are true at their stamps from those that stand until the next."""
        if origin.derived or origin.is_age:
            return not origin.is_age
        topic = self._topics[origin.topics[0]]
        return _is_measurement(topic, rhythm) and topic.name not in self._joint_commands

    @property
    def _topics(self) -> dict[str, Topic]:
        log = self._recording.recorded_log
        return self._recording.metadata.topics if log is None else log.topics

    @functools.cached_property
    def _joint_commands(self) -> set[str]:
        return recorded_commands(self._recording)

    def is_derived(self, source: Name | Call) -> bool:
        """Return whether it is computed. A topic or column named ``tracking`` is itself."""
        if isinstance(source, Call):
            return True
        if not may_be_derived(source):
            return False
        if self._recording.recorded_log is None:
            return not self._frames.columns_of(source)
        try:
            return not self._watch([source]).topics
        except UnknownNameError:
            return True

    def origin_of(self, source: Name | Call) -> Origin:
        """Return a blank origin for a name that only the frames have, at no time of its own."""
        if isinstance(source, Call) or self.is_derived(source):
            return Origin(derived=source)
        if self._recording.recorded_log is None:
            column = next(iter(self._frames.columns_of(source).values()), None)
            return Origin((column.topic,)) if column and self._frames.age_of(source) else Origin()
        (signal,) = self._watch([source]).signals
        if not signal.readers:
            return Origin()
        return Origin(self._topics_of(signal), is_age=signal.is_age)

    def _topics_of(self, signal: Signal) -> tuple[str, ...]:
        """A joint is looked for on all joint topics, and mostly is on one."""
        topics = sorted(signal.readers)
        if len(topics) > 1:
            having = (t for t in topics if signal.names_one_of(t, joints_of(self._recording, t)))
            return tuple(having) or tuple(topics)
        return tuple(topics)

    def stream(self, origin: Origin, sources: list[Any]) -> SampleStream:
        """Return the values of names that have this origin, or that are to be held together."""
        if origin.derived:
            return SampleStream(sources, self._derived(origin.derived))
        if origin.topics and self._recording.recorded_log is None:
            self.sees_frames_only = True
            return SampleStream(
                sources, self._frames.read(sources, self._frames.age_of(sources[0]))
            )
        return SampleStream(sources, self._held(sources), self._log_holds(sources))

    def _derived(self, source: Name | Call) -> Iterator[Samples]:
        self.sees_frames_only |= self._recording.recorded_log is None and bool(self._topics)
        try:
            yield from derived_samples(self._run, source, self.notes)
        except MetricError as error:
            raise self._condition.missing(error.cause) from error

    def _log_holds(self, names: Sequence[Any]) -> dict[Hashable, float]:
        logs = [name for name, topic in self._topics.items() if topic.type == LOG]
        return {
            name: LOG_LINE_HOLD_NS / NS_PER_S
            for name in names
            if name[0] != 'age' and any(Signal(name, ()).wants(topic, LOG) for topic in logs)
        }

    def _watch(self, names: Sequence[Name]) -> ConditionWatch:
        watch = ConditionWatch(self._condition, joint_topics_of(self._recording), names)
        try:
            watch.bind(self._recording.topics)
        except ParameterError as error:
            raise UnknownNameError(str(error), str(error.__cause__)) from error
        return watch

    def _held(self, names: Sequence[Any]) -> Iterator[Samples]:
        """Yield the names at each of their messages, or else at each frame."""
        recording = self._recording
        if recording.recorded_log is None:
            yield from self._of_frames(names)
            return
        watch = self._watch(names)
        if all(signal.readers for signal in watch.signals):
            yield from self._of_messages(watch)
        elif recording.format != 'bag' and all(map(self._frames.columns_of, names)):
            yield from self._of_frames(names)
            return
        if unknown := watch.unknown_names():
            raise self._condition.missing('; '.join(unknown), UnknownNameError)

    def _of_messages(self, watch: ConditionWatch) -> Iterator[Samples]:
        has_age = any(signal.is_age for signal in watch.signals)
        for batches in batches_in_step(self._run.batches, watch.topics):
            # An age is the time since a message was received. Other values have their stamp's.
            if not has_age:
                for batch in batches:
                    batch.receive_ns = batch.time_ns
            now_ns = max(int(batch.receive_ns[-1]) for batch in batches)
            yield from self._samples_at(watch, watch.advance(batches, now_ns))
        if has_age and (span_ns := self._recording.log.span_ns()):
            yield from self._samples_at(watch, watch.advance([], span_ns[1]))

    def _samples_at(self, watch: ConditionWatch, moments: Moments) -> Iterator[Samples]:
        if len(moments.times_ns):
            joints = {signal.name: signal.element_names() for signal in watch.signals}
            times = (moments.times_ns - self._recording.start_ns) / NS_PER_S
            yield Samples(times, moments.values, joints)

    def _of_frames(self, names: Sequence[Name]) -> Iterator[Samples]:
        self.sees_frames_only = bool(self._recording.metadata.topics)
        for name in names:
            if not self._frames.columns_of(name):
                hint = spelling_hint(name, [*self._frames.names, *RUN_FACTS])
                cause = f'{name_text(name)} matches no column{hint}'
                raise self._condition.missing(cause, UnknownNameError)
        yield from self._frames.read(names)


def _is_measurement(topic: Topic, rhythm: Rhythm) -> bool:
    if not topic.schema.stamped or not (rhythm.intervals or rhythm.gaps):
        return False
    if is_named_like_command(topic.name):
        return habit_of(topic, rhythm) is Habit.STEADY
    # Localisation is sent on demand, and drivers send a measured velocity as a command's type.
    is_estimate = has_poses(topic) or topic.type == 'geometry_msgs/msg/TwistStamped'
    return is_estimate or habit_of(topic, rhythm) is Habit.STEADY


def joint_topics_of(recording: Recording) -> tuple[str, ...]:
    """Return the topics of ``q``. A bag would have to be sampled to tell, and has the default."""
    is_stored = recording.format != 'bag'
    topics = recording.channel_meta.get('q', {}).get('topics') if is_stored else None
    return tuple(dict.fromkeys(topics or JOINT_TOPICS))
