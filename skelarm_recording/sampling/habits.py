"""What a gap is, when a value is stale, and whether a topic is expected to keep sending.

Health, ``check``, the findings and the plots all take these from here, and so agree.
"""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass

import numpy as np

from skelarm_recording.messages.topics import LOG, TF_MESSAGE, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.health import TopicReport

#: A silence is a gap if it is longer than this many usual periods, and than this many seconds.
GAP_PERIODS = 5
MIN_GAP_S = 0.3
#: Nodes do not all stop at once, so a silence up to the end of a run must be this long.
MIN_FINAL_GAP_S = 1.0
#: The age at which a value is stale, if its source has no known period.
STALE_S = 1.0
#: With fewer intervals a topic has no usual period.
MIN_INTERVALS = 4

_MIN_GAP_NS = round(MIN_GAP_S * NS_PER_S)
#: A latched topic with this many messages is a stream, of which a steady rate is expected.
_STREAM_MESSAGES = 20
#: With fewer messages than a stream, and for under this many seconds, a topic has sent one burst.
_BURST_S = 2.0
#: A topic sends in bursts if it has this many gaps, and they take up this share of its time.
_BURSTS = 4
_BURST_SILENCE = 0.5
_SENSOR_BURST_SILENCE = 0.9
#: Intervals that scatter by more than this share of their mean are those of events.
_MAX_JITTER = 0.6

#: What nodes say of themselves when something happens.
_ANNOUNCEMENTS = frozenset(
    {
        LOG,
        'rcl_interfaces/msg/ParameterEvent',
        'lifecycle_msgs/msg/TransitionEvent',
        'action_msgs/msg/GoalStatusArray',
    }
)
#: Commands, plans, localisation updates, maps and drawings, which stop when the robot does.
_ON_DEMAND_TYPES = frozenset(
    {
        'geometry_msgs/msg/Twist',
        'geometry_msgs/msg/TwistStamped',
        'geometry_msgs/msg/PoseWithCovarianceStamped',
        'geometry_msgs/msg/PoseArray',
        'geometry_msgs/msg/PointStamped',
        'nav_msgs/msg/Path',
        'nav_msgs/msg/OccupancyGrid',
        'sensor_msgs/msg/Joy',
        'std_msgs/msg/Empty',
        'std_msgs/msg/Float64MultiArray',
        'control_msgs/msg/GripperCommand',
        'control_msgs/msg/JointJog',
        'control_msgs/msg/MultiDOFCommand',
    }
)
_ON_DEMAND_PACKAGES = (
    'ackermann_msgs/',
    'actionlib_msgs/',
    'dwb_msgs/',
    'map_msgs/',
    'moveit_msgs/',
    'nav2_msgs/',
    'trajectory_msgs/',
    'visualization_msgs/',
)
_SENSOR_TYPES = ('nav_msgs/msg/Odometry', 'geometry_msgs/msg/WrenchStamped', TF_MESSAGE)


class Habit(str, enum.Enum):
    """When a topic sends. Only a steady one can have a gap, or go stale."""

    STEADY = 'steady'
    ON_DEMAND = 'on demand'
    LATCHED = 'latched'


def gap_after(period: float) -> float:
    """Return the seconds beyond which a silence is a gap, given the usual period in seconds."""
    return max(GAP_PERIODS * period, MIN_GAP_S)


def stale_after(period: float = 0.0, habit: Habit = Habit.STEADY) -> float:
    """Return the age in seconds beyond which a value is stale: once its source is in a gap.

    Parameters
    ----------
    period
        The source's usual period in seconds, or 0 if that is not known.
    habit
        What is latched or sent on demand holds until the next message.
    """
    if habit is not Habit.STEADY:
        return math.inf
    return gap_after(period) if period > 0 else STALE_S


@dataclass
class Rhythm:
    """The intervals between a source's messages, learnt as they come.

    Attributes
    ----------
    intervals, span_ns, squares
        Of the intervals that were not gaps: their number, their sum, and that of their squares.
    gaps, silent_ns
        The number of gaps, and their sum.
    """

    intervals: int = 0
    span_ns: int = 0
    squares: float = 0.0
    gaps: int = 0
    silent_ns: int = 0

    @property
    def period(self) -> float:
        """The mean of the intervals that were not gaps, in seconds; 0 if they are too few."""
        if self.intervals < MIN_INTERVALS:
            return 0.0
        return self.span_ns / self.intervals / NS_PER_S

    @property
    def jitter(self) -> float:
        """The standard deviation of those intervals, as a share of their mean."""
        if not self.span_ns:
            return 0.0
        return math.sqrt(max(self.squares * self.intervals / self.span_ns**2 - 1, 0))

    @property
    def is_one_burst(self) -> bool:
        """Whether it has sent only a few messages, in a short time."""
        is_short = self.span_ns + self.silent_ns < _BURST_S * NS_PER_S
        return is_short and self.intervals + 1 < _STREAM_MESSAGES

    def is_gap(self, silence_ns: int) -> bool:
        """Return whether a silence is far longer than the usual period."""
        if self.intervals < MIN_INTERVALS or silence_ns <= _MIN_GAP_NS:
            return False
        return silence_ns * self.intervals > GAP_PERIODS * self.span_ns

    def is_final_gap(self, silence_ns: int) -> bool:
        """Return whether a silence up to the end of a run is a gap."""
        return silence_ns > MIN_FINAL_GAP_S * NS_PER_S and self.is_gap(silence_ns)

    def add(self, intervals_ns: np.ndarray, longest_ns: int, sum_ns: int) -> list[int]:
        """Learn the next intervals, and return the indices of those that are gaps.

        Parameters
        ----------
        intervals_ns
            The times between successive messages.
        longest_ns, sum_ns
            Their maximum and their sum. The recorder calls this for every batch, and has both.
        """
        lengths = intervals_ns.astype(float)
        if longest_ns <= _MIN_GAP_NS:
            self._add_usual(lengths, sum_ns)
            return []
        gaps = []
        done = 0
        for row in np.flatnonzero(intervals_ns > _MIN_GAP_NS).tolist():
            self._add_usual(lengths[done:row], int(intervals_ns[done:row].sum()))
            done = row
            silence_ns = int(intervals_ns[row])
            if self.is_gap(silence_ns):
                gaps.append(row)
                self.gaps += 1
                self.silent_ns += silence_ns
                done = row + 1
        self._add_usual(lengths[done:], int(intervals_ns[done:].sum()))
        return gaps

    def _add_usual(self, lengths: np.ndarray, sum_ns: int) -> None:
        self.intervals += len(lengths)
        self.span_ns += sum_ns
        # Not `dot`, which for a long array wakes threads that then spin.
        self.squares += float(np.square(lengths).sum())


def is_announcement(topic: Topic) -> bool:
    """Return whether a topic is one of those on which ROS itself tells of events."""
    if topic.type in _ANNOUNCEMENTS or '/action/' in topic.type or '/srv/' in topic.type:
        return True
    return topic.type.endswith(('_FeedbackMessage', '_Event'))


def is_sensor(topic: Topic) -> bool:
    """Return whether a topic's type is that of a measurement."""
    return topic.type.startswith('sensor_msgs/') or topic.type in _SENSOR_TYPES


def habit_of(topic: Topic | None, rhythm: Rhythm | None = None) -> Habit:
    """Return a topic's habit.

    Parameters
    ----------
    topic
        None for a source that is no topic, such as a table's rows.
    rhythm
        How it has sent. Without that, a topic is steady unless its type or QoS says otherwise.
    """
    if topic:
        # tf2 fixes this name, and a bag that a script wrote has no QoS to tell by.
        if topic.type == TF_MESSAGE and topic.name.endswith('/tf_static'):
            return Habit.LATCHED
        if is_announcement(topic):
            return Habit.ON_DEMAND
        if topic.latched and (rhythm is None or rhythm.intervals + 1 < _STREAM_MESSAGES):
            return Habit.LATCHED
        if topic.type in _ON_DEMAND_TYPES or topic.type.startswith(_ON_DEMAND_PACKAGES):
            return Habit.ON_DEMAND
    if rhythm is None or _is_regular(rhythm, bool(topic and is_sensor(topic))):
        return Habit.STEADY
    return Habit.ON_DEMAND


def _is_regular(rhythm: Rhythm, is_measurement: bool) -> bool:
    most_silence = _SENSOR_BURST_SILENCE if is_measurement else _BURST_SILENCE
    whole_ns = rhythm.silent_ns + rhythm.span_ns
    if rhythm.gaps >= _BURSTS and rhythm.silent_ns > most_silence * whole_ns:
        return False
    if is_measurement:
        return True
    if rhythm.intervals < MIN_INTERVALS or rhythm.span_ns < _MIN_GAP_NS:
        return False
    # Chance alone gives a gap only to a topic that is slow as well as uneven.
    return rhythm.jitter <= _MAX_JITTER or 2 * GAP_PERIODS * rhythm.period < MIN_GAP_S


def reported_habit(name: str, report: TopicReport) -> Habit:
    """Return the habit in a topic's health report. That of an earlier release has only a type."""
    for habit in Habit:
        if report.get('habit') == habit.value:
            return habit
    return habit_of(Topic(name, str(report.get('type', '')), latched=bool(report.get('latched'))))


def rhythm_of(times: np.ndarray) -> tuple[Rhythm, list[tuple[float, float]]]:
    """Return the rhythm of some times in seconds, and the start and end of each gap in them."""
    times = np.sort(times[np.isfinite(times)])
    intervals_ns = np.round(np.diff(times) * NS_PER_S).astype(np.int64)
    rhythm = Rhythm()
    rows = rhythm.add(intervals_ns, int(intervals_ns.max(initial=0)), int(intervals_ns.sum()))
    return rhythm, [(float(times[row]), float(times[row + 1])) for row in rows]


def gaps_in(times: np.ndarray, topic: Topic | None = None) -> list[tuple[float, float]] | None:
    """Return the gaps between some times in seconds, or None if their source is not steady."""
    rhythm, gaps = rhythm_of(times)
    is_steady = rhythm.intervals >= MIN_INTERVALS and habit_of(topic, rhythm) is Habit.STEADY
    return gaps if is_steady else None
