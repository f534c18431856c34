"""What a recording says about itself."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypedDict

from skelarm_recording.messages.codecs import LossyCodec
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.causes import Cause
from skelarm_recording.recording.health import HealthReport
from skelarm_recording.recording.labels import Label


class Mark(TypedDict):
    """A moment on the recorder's clock, and what was said of it."""

    time_ns: int
    text: str


class NodeParameters(TypedDict):
    """Some of a node's parameters from a moment on, or from the start if ``time_ns`` is 0.

    ``values`` is the text of a JSON object, as TOML could not hold all that it may have.
    """

    time_ns: int
    node: str
    values: str


class System(TypedDict, total=False):
    """What was running around the recorder.

    Attributes
    ----------
    nodes, unanswered
        All nodes, and those that did not answer the request for their parameters.
    parameters
        A sentence, if no parameters were asked for.
    left_out
        For each published topic that is not recorded, why not.
    """

    host: str
    ros_distro: str
    middleware: str
    nodes: list[str]
    unanswered: list[str]
    parameters: str
    left_out: dict[str, str]


@dataclass
class Metadata:
    """What a recording says about itself. Text that a file lacks is empty.

    Attributes
    ----------
    producer, created_at
        The program that wrote the file, and when, in ISO 8601.
    description, task
        The user's text on the run, and the instruction of an episode.
    start_ns
        The clock reading in nanoseconds at time 0 of ``Recording.times``.
    rate
        Frames per second, or 0 where frames are not on a regular grid.
    clock
        ``wall`` or ``simulated``.
    recording_id, part, began_because, ended_because
        The parts of one recording share the id, count from 1, and say why each began and ended.
    complete
        False if the recorder was killed or failed, or the file is damaged.
    urdf, skeleton
        The robot: URDF text, and the dict of a planar skeleton.
    topics
        The recorded topics by name.
    examples
        By topic, messages as JSON that give a state log the fields that are not numbers: the
        current ones of a latched topic, and the first of any other.
    health
        The health report: counts and gaps by topic, and ``problems`` as sentences.
    notes
        What was left out or changed when it was made from another file.
    lossy
        By topic, how it is stored where that is not exact: its ``codec``, which is ``h264``,
        ``jpg`` with a ``quality``, or ``rounded`` with a ``resolution`` in metres.
    labels
        The user's booleans, numbers and text by key.
    marks, parameters
        The stored form of `Recording.marks` and `Recording.parameters`.
    system
        The ``host``, ``ros_distro``, ``middleware`` and ``nodes``; and the nodes that left the
        request for their parameters ``unanswered``. ``parameters`` says if none were asked for.
    recorded_as
        The name that the recorder node gave its files.
    boot_id, uptime_ns
        The boot of the recorder node's machine, and how long after it the file was begun.
    causes
        Why a black box saved it, as dicts of ``kind``, ``source`` and ``text``.
    has_on_saved
        Whether the recorder node was to give it to the program ``on_saved``.
    initial
        The ``initial.toml`` of an archive.
    extra
        The user's own data: the ``[extra]`` table of a state log.
    """

    producer: str = ''
    created_at: str = ''
    description: str = ''
    task: str = ''
    start_ns: int = 0
    rate: float = 0.0
    clock: str = ''
    recording_id: str = ''
    part: int = 1
    began_because: str = ''
    ended_because: str = ''
    complete: bool = True
    urdf: str = field(default='', repr=False)
    skeleton: dict[str, Any] = field(default_factory=dict, repr=False)
    topics: dict[str, Topic] = field(default_factory=dict, repr=False)
    examples: dict[str, list[str]] = field(default_factory=dict, repr=False)
    health: HealthReport = field(default_factory=HealthReport, repr=False)
    initial: dict[str, Any] = field(default_factory=dict, repr=False)
    extra: dict[str, Any] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list, repr=False)
    lossy: dict[str, LossyCodec] = field(default_factory=dict, repr=False)
    labels: dict[str, Label] = field(default_factory=dict)
    marks: list[Mark] = field(default_factory=list, repr=False)
    parameters: list[NodeParameters] = field(default_factory=list, repr=False)
    system: System = field(default_factory=System, repr=False)
    recorded_as: str = field(default='', repr=False)
    boot_id: str = field(default='', repr=False)
    uptime_ns: int = field(default=0, repr=False)
    causes: list[Cause] = field(default_factory=list, repr=False)
    has_on_saved: bool = field(default=False, repr=False)
