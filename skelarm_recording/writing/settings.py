"""The recorder's parameters, declared once for the node, the flags and the launch files."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from skelarm_recording.errors import ParameterError
from skelarm_recording.formats.naming import BAG_FOLDER, DEFAULT_FORMATS, ENDINGS
from skelarm_recording.messages.codecs import IMAGE_FORMATS, Codecs
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.labels import parse_labels, updated
from skelarm_recording.recording.selection import QOS_HELP, check_regex, qos_overrides
from skelarm_recording.sampling.defaults import DEFAULT_RATE, DEFAULT_REORDER_WINDOW
from skelarm_recording.sampling.sampler import SamplerSettings
from skelarm_recording.sampling.throttle import parse_throttle
from skelarm_recording.sampling.timeline import Limits
from skelarm_recording.series.conditions import Condition
from skelarm_recording.series.signals import JOINT_TOPICS
from skelarm_recording.setting import setting, with_tuples

GB = 1_000_000_000
#: The ``ended_because`` of a recording that ``duration`` has ended.
DURATION_REACHED = 'duration was reached'
SERVICE_EVENTS = '/_service_event'
MAX_RATE = 10_000
TOPICS_HELP = 'names and globs; none means every topic, and one transport of each camera or cloud'
_CHOICES = {
    'image_format': IMAGE_FORMATS,
    'on_static': ('record', 'omit'),
    'compression': ('none', 'zstd'),
}


@dataclass(frozen=True)
class RecorderSettings:
    """What to record, how, and when to stop."""

    output: str = setting('.', 'path prefix of the files, or a folder to put them in')
    formats: tuple[str, ...] = setting(
        DEFAULT_FORMATS, 'what to write, among sklog, lac, and mcap or bag (a rosbag2 folder)'
    )
    compression: str = setting('none', 'none or zstd, for the chunks of mcap or bag')
    rate: float = setting(
        DEFAULT_RATE, 'frames per second; 0 makes a frame of every joint message'
    )
    topics: tuple[str, ...] = setting((), TOPICS_HELP)
    all: bool = setting(False, 'also record hidden topics, and every transport')
    regex: str = setting('', 'record the topics and services with this in their name', 'REGEX')
    topic_types: tuple[str, ...] = setting((), 'record the topics of these types', 'TYPE')
    all_topics: bool = setting(False, 'record every topic that is not hidden, in every transport')
    all_services: bool = setting(False, 'record the calls of every service that reports them')
    all_actions: bool = setting(False, 'record the topics of every action')
    include_hidden_topics: bool = setting(False, 'do not pass over hidden topics')
    exclude: tuple[str, ...] = setting((), 'names and globs to leave out')
    exclude_regex: str = setting('', 'leave out what has this in its name', 'REGEX')
    exclude_topic_types: tuple[str, ...] = setting((), 'leave out these types', 'TYPE')
    joint_topics: tuple[str, ...] = setting(
        JOINT_TOPICS, 'the JointState topics that merge into q, dq and tau'
    )
    robot_file: str = setting('', 'a URDF or skelarm skeleton file to embed')
    description: str = setting('', 'text stored with the recording')
    task: str = setting('', 'what the next episode sets out to do')
    use_sim_time: bool = setting(False, 'follow /clock, not the wall clock')
    reorder_window: float = setting(
        DEFAULT_REORDER_WINDOW, 'seconds that a frame waits for late messages'
    )
    max_clock_jump: float = setting(
        60.0, 'a forward jump of the clock by more seconds than this begins a new part'
    )
    camera_rate: float = setting(0.0, 'most images per second from a camera; 0 keeps all')
    image_format: str = setting('png', 'png (lossless); or jpg or h264, for 8-bit grey and colour')
    jpeg_quality: int = setting(90, 'quality of jpg images, 1 to 100')
    cloud_resolution: float = setting(0.0, "round clouds' x, y and z to these metres; 0 is exact")
    image_encoding: str = setting('', 'convert images to this encoding with cv_bridge')
    semantic: tuple[str, ...] = setting((), 'label streams, each as CAMERA_TOPIC=LABEL_TOPIC')
    start_paused: bool = setting(False, 'wait for ~/start or ~/resume')
    duration: float = setting(0.0, 'save and exit after this many seconds; 0 is no limit')
    max_size: float = setting(
        0.0,
        'save and exit after this many GB, and the most that the black box takes; '
        '0 is no limit, but 10 GB for the black box',
    )
    split_size: float = setting(0.0, 'begin a new part after this many GB; 0 is never')
    split_duration: float = setting(0.0, 'begin a new part after this many seconds; 0 is never')
    min_free_space: float = setting(0.1, 'GB to leave free on the disk after finishing')
    queue_size: float = setting(0.25, 'GB of messages that may wait in memory')
    on_static: str = setting('record', 'omit leaves out frames in which no joint moved')
    static_tolerance: float = setting(1e-4, 'the least change of a joint that counts as moving')
    black_box: float = setting(0.0, 'keep this many seconds on disk, and save them on a trigger')
    snapshot_on: tuple[str, ...] = setting(
        (), 'conditions that leave a mark and trigger a snapshot', 'CONDITION'
    )
    snapshot_after: float = setting(0.0, 'seconds that a snapshot goes on after its trigger')
    cool_down: float = setting(
        600.0,
        'seconds after its snapshot in which a log line triggers no other; '
        'it doubles each time, and 0 is off',
    )
    ring_folder: str = setting('', 'keep the black box here, as in /dev/shm, and not in output')
    keep_size: float = setting(0.0, 'delete our recordings to stay under these GB; 0 is off')
    on_saved: str = setting('', "a program to run with each finished recording's files", 'PROGRAM')
    labels: tuple[str, ...] = setting((), 'labels to store, such as success=true', 'KEY=VALUE')
    throttle: tuple[str, ...] = setting((), 'most messages per second by topic', 'TOPIC=HZ')
    qos: tuple[str, ...] = setting((), QOS_HELP, 'TOPIC:POLICY')
    services: tuple[str, ...] = setting((), 'names and globs of services whose calls to record')
    actions: tuple[str, ...] = setting((), 'names and globs of actions to record')
    node_parameters: bool = setting(True, "store the nodes' parameters, without their secrets")
    keyboard: bool = setting(True, 'take keys from the terminal')
    rosbag2_name: str = setting(
        'rosbag2_recorder', "offer rosbag2's services under this name; empty is off", 'NAME'
    )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], **changes: Any) -> RecorderSettings:
        """Return the settings that were stored as JSON, with some changes."""
        return cls(**{**with_tuples(stored), **changes})

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            if item.type == 'float' and not (math.isfinite(value) and 0 <= value < 1e9):
                raise ParameterError(f'{item.name} must be a number from 0 to 1e9, not {value}')
        for name in _CHOICES:
            value = getattr(self, name).lower().replace('jpeg', 'jpg').replace('h.264', 'h264')
            if value not in _CHOICES[name]:
                choices = ' or '.join(_CHOICES[name])
                raise ParameterError(f'{name} must be {choices}, not {getattr(self, name)!r}')
            object.__setattr__(self, name, value)
        object.__setattr__(self, 'formats', self._checked_formats())
        if self.rate > MAX_RATE:
            raise ParameterError(f'rate must be at most {MAX_RATE} Hz, not {self.rate:g}')
        if not 1 <= self.jpeg_quality <= 100:
            raise ParameterError(f'jpeg_quality must be 1 to 100, not {self.jpeg_quality}')
        for name in ('queue_size', 'max_clock_jump'):
            if getattr(self, name) == 0:
                raise ParameterError(f'{name} must be above 0')
        for pair in self.semantic:
            if len(pair.split('=')) != 2 or '' in pair.split('='):
                raise ParameterError(f'semantic takes CAMERA_TOPIC=LABEL_TOPIC, not {pair!r}')

        Codecs(cloud_resolution=self.cloud_resolution)  # It raises if that is out of range.
        self._check_lists()

    def _checked_formats(self) -> tuple[str, ...]:
        formats = [name.lower().strip('.').removesuffix('.npz') for name in self.formats]
        if not formats or not set(formats) <= {*ENDINGS, BAG_FOLDER}:
            raise ParameterError(
                f'formats must be among sklog, lac, mcap and bag, not {list(self.formats)}'
            )
        if {'mcap', BAG_FOLDER} <= set(formats):
            raise ParameterError('formats has mcap and bag, which hold the same: choose one')
        if self.split_size or self.split_duration:  # rosbag2 joins files only in a folder.
            formats = [BAG_FOLDER if name == 'mcap' else name for name in formats]
        return tuple(dict.fromkeys(formats))

    def _check_lists(self) -> None:
        check_regex('regex', self.regex)
        check_regex('exclude_regex', self.exclude_regex)
        for text in self.snapshot_on:
            try:
                condition = Condition(text)
            except ParameterError as error:
                raise ParameterError(f'snapshot_on: {error}') from error
            if not condition.names:
                raise ParameterError(f'snapshot_on: {text!r} names no topic or joint')
        updated({}, parse_labels(self.labels))
        parse_throttle(self.throttle)
        qos_overrides(self.qos, '')

    @property
    def service_topics(self) -> tuple[str, ...]:
        """The names and globs of the hidden topics behind `services` and `actions`."""
        of_actions = ('feedback', 'status')
        return (
            *(f'{name}{SERVICE_EVENTS}' for name in self.services),
            *(f'{name}/_action/{kind}' for name in self.actions for kind in of_actions),
        )

    @property
    def sampling(self) -> SamplerSettings:
        """Those that concern the sampler."""
        tolerance = self.static_tolerance if self.on_static == 'omit' else None
        window_ns = round(self.reorder_window * NS_PER_S)
        settings = SamplerSettings(
            self.rate, window_ns, self.joint_topics, self.camera_rate, tolerance
        )
        # Sizes are checked between steps, so a step is a small share of any limit.
        limits = (self.max_size / 50, self.split_size / 10, self.queue_size / 8)
        step_bytes = min(settings.step_bytes, *(round(limit * GB) for limit in limits if limit))
        fills_frames = not self._has_only_mcap
        return replace(settings, fills_frames=fills_frames, step_bytes=max(step_bytes, 1 << 14))

    @property
    def limits(self) -> Limits:
        """Those that concern the timeline."""
        return Limits(
            duration_ns=round(self.duration * NS_PER_S),
            split_ns=round(self.split_duration * NS_PER_S),
            max_jump_ns=round(self.max_clock_jump * NS_PER_S),
            waiting_bytes=self.queue_size * GB / 4,
        )

    @property
    def codecs(self) -> Codecs:
        """Those that concern how images and clouds are stored."""
        labels = tuple(self.camera_of_labels)
        return Codecs(self.image_format, self.jpeg_quality, self.cloud_resolution, labels)

    @property
    def writes_mcap(self) -> bool:
        """Whether it writes MCAP: a file, or a bag folder."""
        return 'mcap' in self.formats or BAG_FOLDER in self.formats

    @property
    def _has_only_mcap(self) -> bool:
        return self.writes_mcap and len(self.formats) == 1

    @property
    def is_bag_alone(self) -> bool:
        """Whether every message goes straight into a bag, and nowhere else."""
        is_thinned = self.camera_rate or self.on_static == 'omit'
        return self._has_only_mcap and not is_thinned and self.image_format != 'h264'

    @property
    def camera_of_labels(self) -> dict[str, str]:
        """The camera topic that each semantic topic belongs to."""
        cameras = {}
        for pair in self.semantic:
            camera, labels = ('/' + name.strip('/ ') for name in pair.split('='))
            cameras[labels] = camera
        return cameras
