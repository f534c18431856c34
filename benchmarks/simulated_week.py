"""A week of one robot of a fleet, given to the recorder's core without DDS.

One error repeats all week, and one node's errors are new each time. The recorder is shut down or
cut short twice a day, the wall clock steps both ways, and the network is down for half a day.
Amid that are three real incidents.
"""

from __future__ import annotations

import random
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
import yaml

from benchmarks.senders import serialise
from benchmarks.traffic import START_NS
from skelarm_recording import list_recordings
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import NS_PER_S, make_header
from skelarm_recording.recorder.control import RecorderControl
from skelarm_recording.recorder.output_folder.inventory import folder_bytes
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.writing.settings import RecorderSettings

HOUR_S = 3600
DAY_S = 24 * HOUR_S
DAYS = 7
COLLISION = 'bumper: collision'
STRAIN = 'abs(tau.elbow) > 50'
MARK = 'the load slipped'
#: The day of each. The second falls while the network is down.
INCIDENTS = {COLLISION: 0.3, STRAIN: 3.4, MARK: 4.7}
_OFFLINE_DAYS = (3.2, 3.7)
#: By day, the seconds by which the wall clock is set.
_CLOCK_STEPS = {1.2: -2 * DAY_S, 2.6: 3 * DAY_S, 4.2: -HOUR_S, 5.9: 40}
_JOINTS = standard_topic('/joint_states', 'sensor_msgs/msg/JointState')
_LOG = standard_topic('/rosout', 'rcl_interfaces/msg/Log')
_SHIPPED = Path(__file__).parents[1] / 'config' / 'black_box.yaml'
#: Its arguments are the server's folder, and then the files. Each call gets a folder there.
_UPLOAD = 'test ! -e "$0/offline" && cp -t "$(mktemp -d -p "$0")" "$@"'


def incidents_in(folder: Path) -> dict[str, str]:
    """Return, for each of `INCIDENTS` that has one, the recording that gives it as a cause."""
    runs = list_recordings(folder)
    return {
        cause['text']: path
        for path, causes in zip(runs['path'], runs['causes'], strict=True)
        for cause in causes
        if cause['text'] in INCIDENTS
    }


@dataclass
class Day:
    """The process's memory at the end of a day, and the most that the robot's folder held."""

    memory_bytes: int = 0
    disk_bytes: int = 0


@dataclass
class Week:
    """The folders of the robot and of its server, and what has happened.

    Attributes
    ----------
    step_s
        The seconds between two joint messages. A longer step makes the week quicker, and the
        black box longer.
    """

    robot: Path
    server: Path
    step_s: int
    keep_size: float
    seed: int = 0
    days: list[Day] = field(default_factory=list)
    said: list[str] = field(default_factory=list)
    nuisance_errors: int = 0
    restarts: int = 0

    def __post_init__(self) -> None:
        self._random = random.Random(self.seed)
        self._arrival = 0
        self._settings = self._shipped_settings()

    def _shipped_settings(self) -> RecorderSettings:
        shipped = yaml.safe_load(_SHIPPED.read_text())['/**/recorder']['ros__parameters']
        return RecorderSettings.from_dict(
            shipped,
            output=f'{self.robot}/',
            black_box=max(shipped['black_box'], self.step_s),
            snapshot_after=max(shipped['snapshot_after'], self.step_s),
            snapshot_on=(*shipped['snapshot_on'], STRAIN),
            max_clock_jump=max(60, 2 * self.step_s),
            rate=0,
            image_format='png',  # It has no camera, and so needs no encoder.
            keep_size=self.keep_size,
            on_saved=shlex.join(['sh', '-c', _UPLOAD, str(self.server)]),
        )

    def run(self) -> None:
        """Live through it."""
        self.server.mkdir(parents=True)
        self.days = [Day() for _ in range(DAYS)]
        recorder = self._start()
        restarts_s = [half * DAY_S / 2 + self._random.uniform(0, HOUR_S) for half in range(1, 14)]
        errors = self._nuisance()
        error_s, *error = next(errors)
        wall_offset_s = 0
        for now_s in range(0, DAYS * DAY_S, self.step_s):
            if any(self._is_now(moment_s, now_s) for moment_s in restarts_s):
                recorder = self._restart(recorder)
            self._follow_network(now_s)
            steps = [by for day, by in _CLOCK_STEPS.items() if self._is_now(day * DAY_S, now_s)]
            wall_offset_s += sum(steps)
            lines = []
            while error_s <= now_s:
                lines.append(tuple(error))
                self.nuisance_errors += 1
                error_s, *error = next(errors)
            happening = [
                text for text, day in INCIDENTS.items() if self._is_now(day * DAY_S, now_s)
            ]
            self._step(recorder, now_s + wall_offset_s, sum(steps), lines, happening)
            day = self.days[now_s // DAY_S]
            day.disk_bytes = max(day.disk_bytes, folder_bytes(self.robot))
            if (now_s + self.step_s) % DAY_S < self.step_s:
                day.memory_bytes = psutil.Process().memory_info().rss
        recorder.close('the recorder was shut down')

    def _is_now(self, moment_s: float, now_s: int) -> bool:
        return now_s <= moment_s < now_s + self.step_s

    def _nuisance(self) -> Iterator[tuple[float, Any, Any]]:
        """Yield the time, node and text of each error. Each is too late to share a snapshot."""
        span_s = self._settings.black_box + self.step_s
        now_s = 0.0
        new_at_s = 0.0
        while True:
            now_s += self._random.uniform(span_s, 1.4 * span_s)
            yield now_s, 'lidar', f'no scan for {self._random.uniform(0.2, 3):.2f} s'
            if now_s >= new_at_s:
                new_at_s = now_s + 8 * HOUR_S
                yield now_s, 'tracker', f'lost object_{self._random.randrange(10**6)}'

    def _start(self) -> RecorderControl:
        recorder = RecorderControl(self._settings, 'wall', self._log)
        recorder.registry.topics.update({topic.name: topic for topic in (_JOINTS, _LOG)})
        return recorder

    def _log(self, level: str, text: str) -> None:
        if not text.startswith('mark:'):  # They would be the week's only growth in memory.
            self.said.append(text.partition('\n')[0])

    def _restart(self, recorder: RecorderControl) -> RecorderControl:
        self.restarts += 1
        if self.restarts % 2:
            recorder.failure = 'it is to leave its ring, as after a kill'
        recorder.close('the recorder was shut down')
        return self._start()

    def _follow_network(self, now_s: int) -> None:
        if self._is_now(_OFFLINE_DAYS[0] * DAY_S, now_s):
            (self.server / 'offline').touch()
        elif self._is_now(_OFFLINE_DAYS[1] * DAY_S, now_s):
            (self.server / 'offline').unlink()

    def _step(
        self,
        recorder: RecorderControl,
        wall_s: int,
        wall_step_s: int,
        lines: list[tuple[Any, ...]],
        happening: list[str],
    ) -> None:
        """Give the recorder one drain, and wait for all that follows from it."""
        time_ns = START_NS + wall_s * NS_PER_S
        joints = serialise(
            _JOINTS,
            header=make_header(time_ns),
            name=['elbow'],
            position=[self._random.random()],
            effort=[80.0 if STRAIN in happening else 1.0],
        )
        if COLLISION in happening:
            lines = [*lines, tuple(COLLISION.split(': '))]
        messages = [(_JOINTS.name, time_ns, joints)]
        for node, text in lines:
            messages.append((_LOG.name, time_ns, serialise(_LOG, level=40, name=node, msg=text)))
        drain = Drain.of_messages(recorder.registry.topics, messages, self._arrival)
        self._arrival += len(messages)
        drain.wall_step_ns = wall_step_s * NS_PER_S
        files = recorder.files
        recorder.write(drain)
        if MARK in happening:
            recorder.mark(MARK)()
        assert recorder.black_box, recorder.shortage
        recorder.black_box.flushed()()
        recorder.wait_for_files()
        if recorder.files != files:
            recorder.wait_for_on_saved()
        assert not recorder.failure, recorder.failure
