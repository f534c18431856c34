"""Live messages through the recorder's own sampler, into what the page shows. It has no ROS."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.analysis.plotting.robots import Robot, load_robot, load_urdf
from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.images import image_to_array
from skelarm_recording.messages.pictures import (
    decode_compressed,
    prefix_length,
)
from skelarm_recording.messages.topics import IMAGE, Message, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.selection import matches
from skelarm_recording.recorder.session import MAX_STEP_BACK_NS
from skelarm_recording.recorder.settings import RecorderSettings
from skelarm_recording.recorder.sources import Decode, Payload, Source
from skelarm_recording.sampling.health import TopicHealth, troubles
from skelarm_recording.sampling.sampler import Sampler
from skelarm_recording.viewer.pictures import picture_reply, to_jpeg
from skelarm_recording.viewer.query import Query, Reply
from skelarm_recording.viewer.settings import LiveViewSettings
from skelarm_recording.viewer.targets import Targets
from skelarm_recording.viewer.topic_rows import HISTORY_S, TopicRows

CAMERA_RATE, CAMERA_PIXELS = 5.0, 640


def sampler_settings(settings: LiveViewSettings) -> RecorderSettings:
    """Return the recorder's settings that choose and sample topics as the viewer is to."""
    return RecorderSettings(
        rate=settings.rate,
        topics=settings.topics,
        exclude=settings.exclude,
        joint_topics=settings.joint_topics,
        camera_rate=CAMERA_RATE,
    )


class TopicFeed:
    """One thread gives it messages and the clock. `rows`, `status` and `image` suit any thread."""

    def __init__(
        self,
        settings: RecorderSettings,
        decode: Decode | None,
        command_topic: str = '',
        robot_file: str = '',
    ) -> None:
        self.rows = TopicRows(settings.rate, command_topic)
        self._settings, self._decode, self._command_topic = settings, decode, command_topic
        self._robot = load_robot(Path(robot_file)) if robot_file else Robot()
        self._robot_is_given = bool(robot_file)
        self._sources: dict[str, Source] = {}
        self._arrivals = itertools.count()
        self._notes: dict[str, str] = {}
        self._status: Mapping[str, Any] = {}
        self._now_ns: int | None = None
        self._restart()

    def _restart(self) -> None:
        self._sampler = Sampler(self._settings, self._sources.values(), self)
        self._targets = Targets()
        self._pictures: dict[str, collections.deque[tuple[float, bytes]]] = {}
        self.rows.restart()

    def add_topic(self, topic: Topic) -> None:
        """Begin to take a topic, or note that its QoS has changed."""
        merges = matches(topic.name, self._settings.joint_topics)
        source = Source(topic, self._decode, merges and topic.name != self._command_topic)
        self._sources.setdefault(topic.name, source).topic = topic

    def advance(self, now_ns: int) -> None:
        """Take a reading of the clock. A jump starts the plots afresh."""
        before, self._now_ns = self._now_ns, now_ns
        if before is not None and not -MAX_STEP_BACK_NS <= now_ns - before <= HISTORY_S * NS_PER_S:
            jump = f'from {before / NS_PER_S:.3f} s to {now_ns / NS_PER_S:.3f} s'
            self._notes['clock'] = f'the plots began again when the clock jumped {jump}'
            self._restart()
        self._sampler.advance(now_ns)

    def offer(self, topic: str, receive_ns: int, payload: Payload) -> None:
        """Take a message. Before the clock has been read, only the robot's description counts."""
        source = self._sources[topic]
        if topic.endswith('/robot_description'):
            self._describe_robot(source, payload)
        elif self._now_ns is not None:
            self._sampler.offer(source, receive_ns, next(self._arrivals), payload)

    def _describe_robot(self, source: Source, payload: Payload) -> None:
        if self._robot_is_given:
            return
        try:
            robot = load_urdf(str(source.read(payload).get('data', '')))
        except FormatError as error:
            self._notes[source.name] = f'no limits are taken from {source.name}: {error}'
        else:
            robot.joints = {**self._robot.joints, **robot.joints}
            self._robot = robot

    def frame(self, number: int, time_ns: int, row: np.ndarray) -> None:
        """Take a frame from the sampler."""
        self.rows.add(row, self._sampler.columns.layout, self._robot, self._targets.at(time_ns))

    def message(self, source: Source, message: Message) -> None:
        """Take a message from the sampler."""
        try:
            if source.name == self._command_topic:
                self._targets.take(message.values, message.time_ns, self.rows.joints)
            elif source.topic.is_image:
                self._keep_picture(source, message)
        except FormatError as error:
            self._notes[source.name] = f'{source.name} cannot be shown: {error}'

    def _keep_picture(self, source: Source, message: Message) -> None:
        values = message.values
        if source.topic.type == IMAGE:
            pixels, encoding = image_to_array(values), values['encoding']
        else:
            data, encoding = bytes(values['data']), ''
            cut = prefix_length(data, values['format'])
            pixels = decode_compressed(data[cut:], values['format'], data[:cut])
        taken = (message.time_ns - (self._sampler.start_ns or 0)) / NS_PER_S
        empty: Any = collections.deque(maxlen=round(HISTORY_S * CAMERA_RATE))
        pictures = self._pictures.setdefault(source.name, empty)
        pictures.append((taken, to_jpeg(pixels, encoding, CAMERA_PIXELS)))

    def review(self, absent: Mapping[str, str], lost: Mapping[str, int]) -> None:
        """Renew `status`, given why each topic asked for may be silent, and what each has lost."""
        sampler, topics = self._sampler, {}
        counts = {name: TopicHealth() for name in absent} | dict(sampler.health)
        for name, health in sorted(counts.items()):
            topic = self._sources[name].topic if name in self._sources else None
            report = health.report(sampler.start_ns or 0, self._now_ns or 0, topic)
            cause = report['cause'] or ('' if health.received else absent.get(name, ''))
            # Lateness is relative to a recorder's reorder_window, so it is not reported here.
            topics[name] = {**report, 'lost': lost.get(name, 0), 'late': 0, 'cause': cause}
        waiting = ['use_sim_time is on: waiting for /clock'] if self._now_ns is None else []
        self._status = {
            'health': {'topics': topics, 'problems': [text for _, text in troubles(topics)]},
            'notes': [*waiting, *self._notes.values()],
            'cameras': [
                {'name': name, 'step': 1 / min(topics[name]['rate'] or 1, CAMERA_RATE)}
                for name in self._pictures
            ],
        }

    def status(self) -> Mapping[str, Any]:
        """Return the health, notes and cameras as of the last `review`."""
        return self._status

    def image(self, query: Query) -> Reply:
        """Answer a request for a camera's image at a time."""
        name, time = query.text('camera'), query.number('time')
        if name not in self._sources:
            raise ParameterError(f'there is no camera {name[:80]!r}')
        earlier = [each for each in list(self._pictures.get(name, ())) if each[0] <= time]
        return picture_reply(query, earlier[-1][0] if earlier else None, lambda: earlier[-1][1])
