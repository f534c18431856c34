"""Turns live messages into the page's rows, images and health, with the recorder's sampler."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.analysis.findings.finding import Coverage
from skelarm_recording.errors import FormatError, MissingExtraError
from skelarm_recording.formats.robot_file import load_robot
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.images.messages import message_pixels, sent_encoding
from skelarm_recording.messages.joint_targets import JointTargets
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.messages.video.decoding import VideoDecoder
from skelarm_recording.messages.video.packets import is_video
from skelarm_recording.recording.health import TopicReport
from skelarm_recording.recording.logs import LogLine
from skelarm_recording.robot.model import Robot, load_urdf
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.sampling.epochs import EpochCutter
from skelarm_recording.sampling.health import TopicHealth, topic_reports
from skelarm_recording.sampling.health_problems import problems_of
from skelarm_recording.sampling.latched import LatchedCache
from skelarm_recording.sampling.sampler import Sampler, Samples
from skelarm_recording.viewer.cameras import LiveCamera, camera_of
from skelarm_recording.viewer.events import finding_rows, logs_reply
from skelarm_recording.viewer.holds import Routes
from skelarm_recording.viewer.live_events import LOG_TYPES, LiveLogs, RecentRates, health_findings
from skelarm_recording.viewer.query import Query, Reply
from skelarm_recording.viewer.scene import LiveScene
from skelarm_recording.viewer.settings import LiveViewSettings
from skelarm_recording.viewer.topic_rows import HISTORY_S, TopicRows
from skelarm_recording.writing.settings import RecorderSettings

CAMERA_RATE = 5.0
_MAX_WAITING_BYTES = 64 << 20


def sampler_settings(settings: LiveViewSettings) -> RecorderSettings:
    """Translate the viewer's settings into those of the recorder's topic filter and sampler."""
    return RecorderSettings(
        rate=settings.rate,
        topics=settings.topics,
        exclude=settings.exclude,
        joint_topics=settings.joint_topics,
        camera_rate=CAMERA_RATE,
    )


class _Command(NamedTuple):
    """A message of the command topic, and the first frame that shows it."""

    frame: int
    time_ns: int
    payload: bytes


class LiveTopics:
    """The live view's state. One thread writes; any thread may use `rows`, `status`, `routes`.

    Attributes
    ----------
    unplotted
        The topics that are taken only for the logs or the scene.
    """

    def __init__(
        self, settings: RecorderSettings, command_topic: str = '', robot_file: str = ''
    ) -> None:
        self.rows = TopicRows(settings.rate, command_topic)
        self._settings = dataclasses.replace(settings.sampling, apart=command_topic)
        self._command_topic = command_topic
        self._robot = load_robot(Path(robot_file)) if robot_file else Robot()
        self._robot_is_given = bool(robot_file)
        self.scene = LiveScene(self._robot, Path(robot_file).parent if robot_file else None)
        self._topics: dict[str, Topic] = {}
        self._epoch_cutter = EpochCutter(round(HISTORY_S * NS_PER_S))
        self._notes: dict[str, str] = {}
        self._status: Mapping[str, Any] = {}
        self._latched = LatchedCache()
        self._cameras: dict[str, LiveCamera] = {}
        self.unplotted: set[str] = set()
        self.routes = _pane_routes(lambda: self._cameras, self._log_lines)
        self._restart()

    def _restart(self) -> None:
        self._sampler = Sampler(self._settings, self._topics)
        self._health: dict[str, TopicHealth] = collections.defaultdict(TopicHealth)
        self._targets = JointTargets()
        self._decoders: dict[str, VideoDecoder] = {}
        self._shown_periods: dict[str, float] = {}
        self._logs = LiveLogs()
        self._rates = RecentRates()
        self.rows.restart()
        self._cameras = {name: self._new_camera() for name in self._cameras}

    def _new_camera(self) -> LiveCamera:
        return LiveCamera(round(HISTORY_S * CAMERA_RATE), self.rows.clock_epoch)

    def add_topic(self, topic: Topic) -> None:
        """Register a topic, or replace one whose QoS has changed."""
        self._topics[topic.name] = topic

    def write(self, drain: Drain) -> None:
        """Add the messages of one drain. A jump of the clock restarts the plots."""
        self._latched.mark_static(drain, self._epoch_cutter.now_ns is not None)
        batches = []
        for batch in drain.batches:
            if batch.topic.name.endswith('/robot_description'):
                self._load_robot_description(batch)
                self.scene.add([batch])
            else:
                batches.append(batch)
        for name, losses in drain.losses.items():
            if name not in self.unplotted:
                self._health[name].count_losses(losses, drain.clock[1].tolist())
        for epoch in self._epoch_cutter.cut(dataclasses.replace(drain, batches=batches)):
            if epoch.jump:
                self._notes['clock'] = f'the plots began again when {epoch.jump}'
                self._restart()
                self.scene.reset()
                for batch in self._latched.messages(epoch.first_ns):
                    self._take(batch, False)
            for batch in epoch.batches:
                if batch.topic.type in LOG_TYPES:
                    self._logs.add(batch)
                else:
                    self._latched.remember(batch)
                self._take(batch, drain.is_backlog)
            if epoch.now_ns is not None and not drain.is_backlog:
                self._sample(epoch.now_ns)
            sensed = (batch for batch in epoch.batches if batch.topic.name != self._command_topic)
            self.scene.add(sensed, self._sampler.state.start_ns)

    def _take(self, batch: Batch, is_backlog: bool) -> None:
        if batch.topic.name not in self.unplotted:
            self._sampler.add(batch, is_backlog)
            self._health[batch.topic.name].heard_ns = int(batch.receive_ns[-1])

    def _sample(self, now_ns: int) -> None:
        sampler = self._sampler
        sampler.start(now_ns)
        for samples in sampler.sample(now_ns):
            self._add_samples(samples)
        while sum(batch.size for batch in sampler.waiting_batches) > _MAX_WAITING_BYTES:
            for samples in sampler.release_half(now_ns):
                self._add_samples(samples)

    def _load_robot_description(self, batch: Batch) -> None:
        name = batch.topic.name
        if self._robot_is_given:
            return
        for payload in batch.payloads:
            try:
                robot = load_urdf(str(decode(payload, batch.topic.schema).get('data', '')))
            except FormatError as error:
                self._notes[name] = f'no limits are taken from {name}: {error}'
            else:
                robot.joints = {**self._robot.joints, **robot.joints}
                self._robot = robot

    def _add_samples(self, samples: Samples) -> None:
        for topic, count, error in samples.rejected:
            self._health[topic].reject(count, error)
        commands: collections.deque[_Command] = collections.deque()
        for batch in samples.batches:
            self._health[batch.topic.name].count(batch)
            if batch.topic.name == self._command_topic:
                frames = batch.shown_in.tolist()
                commands += map(_Command, frames, batch.time_ns.tolist(), batch.payloads)
            elif is_video(batch):
                self._show_video(batch)
            elif batch.topic.is_image:
                shown = batch.where(~batch.has(MessageFlag.THINNED))
                for time_ns, payload in zip(shown.time_ns.tolist(), shown.payloads, strict=True):
                    self._decode_message(batch.topic, time_ns, payload)
        layout = self._sampler.channels.layout
        for number, time_ns, row in zip(
            samples.numbers, samples.times_ns.tolist(), samples.rows, strict=True
        ):
            while commands and commands[0].frame <= number:
                self._apply_command(commands.popleft())
            self.rows.add(row.copy(), layout, self._robot, self._targets.at(time_ns))
        for command in commands:
            self._apply_command(command)

    def _apply_command(self, command: _Command) -> None:
        self._decode_message(self._topics[self._command_topic], command.time_ns, command.payload)

    def _decode_message(self, topic: Topic, time_ns: int, payload: bytes) -> None:
        """Decode a command or an image. A message that cannot be decoded becomes a note."""
        try:
            values = decode(payload, topic.schema)
            if topic.is_image:
                self._keep_picture(topic, time_ns, message_pixels(values), sent_encoding(values))
            else:
                self._targets.update(values, time_ns, self.rows.joints, self.rows.positions())
        except FormatError as error:
            self._notes[topic.name] = f'{topic.name} cannot be shown: {error}'

    def _show_video(self, batch: Batch) -> None:
        """Decode every picture, as each depends on the last, and keep some of them."""
        topic = batch.topic
        try:
            if topic.name not in self._decoders:
                self._decoders[topic.name] = VideoDecoder(topic)
            for row in batch.arrival.argsort().tolist():
                time_ns = int(batch.time_ns[row])
                for taken_ns, picture in self._decoders[topic.name].take(
                    time_ns, batch.payloads[row]
                ):
                    period = taken_ns * CAMERA_RATE // NS_PER_S
                    if period != self._shown_periods.get(topic.name):
                        self._shown_periods[topic.name] = period
                        self._keep_picture(topic, taken_ns, *picture.pixels())
        except (FormatError, MissingExtraError) as error:
            self._notes[topic.name] = f'{topic.name} cannot be shown: {error}'

    def _keep_picture(self, topic: Topic, time_ns: int, pixels: np.ndarray, encoding: str) -> None:
        taken = (time_ns - (self._sampler.state.start_ns or 0)) / NS_PER_S
        if topic.name not in self._cameras:
            self._cameras = {**self._cameras, topic.name: self._new_camera()}
        self._cameras[topic.name].add(taken, pixels, encoding)

    def update_status(self, absent: Mapping[str, str]) -> None:
        """Recompute `status`. `absent` says why each requested topic has no messages."""
        received = {name: topic for name, topic in self._topics.items() if name in self._health}
        start_ns = self._sampler.state.start_ns or 0
        now_ns = self._epoch_cutter.now_ns or 0
        reports = topic_reports(self._health, received, absent, start_ns, now_ns)
        counts = {name: report['received'] for name, report in reports.items()}
        rates = self._rates.update(counts)
        # Lateness is relative to a recorder's reorder_window, so it is not reported here.
        topics = {
            name: report | TopicReport(late=0, rate=rates[name])
            for name, report in reports.items()
        }
        notes = list(self._notes.values())
        if self._epoch_cutter.now_ns is None:
            notes.insert(0, 'use_sim_time is on: waiting for /clock')
        findings = itertools.chain(
            self._logs.errors(start_ns),
            health_findings(reports, start_ns, self.rows.channels_of),
        )
        self._status = {
            'health': {'topics': topics, 'problems': [text for _, text in problems_of(topics)]},
            'notes': notes,
            'clock_epoch': self.rows.clock_epoch,
            'findings': finding_rows(sorted(findings, key=lambda each: -each.time)),
            'coverage': self._coverage(reports),
            'cameras': list(self._cameras),
            'heard': sum(counts.values()) - counts.get(self._command_topic, 0),
        }

    def _coverage(self, reports: Mapping[str, TopicReport]) -> list[Coverage]:
        logs = ', '.join(name for name, topic in self._topics.items() if topic.type in LOG_TYPES)
        coverage = [
            Coverage('error', True, f'ERROR and above in {logs}')
            if logs
            else Coverage('error', False, 'no topic of logs or diagnostics is heard'),
            Coverage('gap', True, 'gaps in the steady topics that Health lists'),
            Coverage('tracking', False, 'not searched for in live topics'),
        ]
        uncounted = ', '.join(name for name, report in reports.items() if report['lost'] is None)
        if uncounted:
            coverage.append(Coverage('loss', False, f'it cannot be counted for {uncounted}'))
        return coverage

    def status(self) -> Mapping[str, Any]:
        """Return the health, findings, notes and cameras as of the last `update_status`."""
        return self._status

    def held_routes(self) -> Routes:
        """Return `routes` as they would answer now, whatever arrives later."""
        cameras = {name: camera.held() for name, camera in self._cameras.items()}
        lines = self._log_lines()
        return _pane_routes(lambda: cameras, lambda: lines)

    def _log_lines(self) -> tuple[int, list[LogLine]]:
        start_ns = self._sampler.state.start_ns
        return self.rows.clock_epoch, [] if start_ns is None else self._logs.lines(start_ns)


def _pane_routes(
    cameras: Callable[[], Mapping[str, LiveCamera]],
    log_lines: Callable[[], tuple[int, list[LogLine]]],
) -> Routes:
    """Return the routes for some cameras, and for the log lines of an epoch."""

    def logs(query: Query) -> Reply:
        clock_epoch, lines = log_lines()
        if query.text('clock_epoch', '') not in ('', str(clock_epoch)):
            gone = 'The lines from before the clock jumped are no longer kept.'
            return logs_reply(query, [], gone)
        return logs_reply(query, lines, 'No lines yet.')

    return {
        'image': lambda query: camera_of(query, cameras()).image(query),
        'pixel': lambda query: camera_of(query, cameras()).pixel(query),
        'logs': logs,
    }
