"""Each kind of recorder under seeded random traffic, with a ledger of all that it was sent."""

import contextlib
import dataclasses
import os
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from skelarm_recording import ParameterError, RobotRecorder, WriteError, lac
from skelarm_recording.formats.bag.qos import QosProfile, profiles_text
from skelarm_recording.formats.log import log_writer
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.images.png import encode_png
from skelarm_recording.messages.values import default_values, make_header
from skelarm_recording.recorder.pipeline import follower
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.writing.parts import write_queue
from support.harness import Harness, image, joints, noise, ns
from support.rover import Rover, grey

#: Set FAULT_SEEDS to a larger number for a longer search.
SEEDS = range(int(os.environ.get('FAULT_SEEDS', '1')))

NODE_MODES = {
    'default': {},
    'mcap': {'formats': ('bag',), 'compression': 'zstd'},
    'all_formats': {'formats': ('sklog', 'lac', 'mcap')},
    'black_box': {'black_box': 8.0},
}
PYTHON_MODES = ('lac_recorder', 'robot_recorder')
MODES = (*NODE_MODES, *PYTHON_MODES)

STEP_NS = ns(0.25)
LATCHED_TOPIC = '/mode'
#: The fewest and most messages of each topic in a step.
_MESSAGES_PER_STEP = {
    '/joint_states': (3, 8),
    '/imu': (0, 3),
    '/note': (0, 2),
    LATCHED_TOPIC: (0, 1),
    '/front/image_raw': (1, 2),
    '/rear/compressed': (0, 1),
    '/points': (0, 1),
}
QOS = profiles_text([QosProfile(depth=7)])
_FIRST_SEND_NS = ns(1.7e9)


def turn_segments_quickly(monkeypatch):
    """Have segments turn every few steps, and nothing be committed until the test asks."""
    monkeypatch.setattr(log_writer, 'SEGMENT_BYTES', 16_000)
    monkeypatch.setattr(log_writer, 'SEGMENT_SECONDS', 3600.0)
    monkeypatch.setattr(follower, 'SAMPLE_INTERVAL_S', 3600.0)
    monkeypatch.setattr(follower, 'COMMIT_INTERVAL_S', 3600.0)
    monkeypatch.setattr(write_queue, 'FLUSH_INTERVAL', 3600.0)


def start_run(mode, folder, seed, **settings):
    """Start the recorder of a mode. Its files are named ``run``."""
    folder.mkdir(parents=True, exist_ok=True)
    dice = random.Random(seed)
    if mode == 'lac_recorder':
        return RoverRun(folder, dice, **settings)
    if mode == 'robot_recorder':
        return ArmRun(folder, dice)
    return NodeRun(folder, dice, **{**NODE_MODES[mode], **settings})


@dataclass(frozen=True)
class Tally:
    """How many messages of each topic had been sent and lost on the way, and the marks."""

    sent: Counter = field(default_factory=Counter)
    lost: Counter = field(default_factory=Counter)
    marks: tuple = ()


class Run:
    """What all kinds share. No two messages of a run are alike.

    Attributes
    ----------
    sent
        By topic, the bytes of each message that the recorder was given while it listened.
    acknowledged
        The tally when the recorder last said that all was durable.
    errors
        What the recorder has raised or given as its failure.
    """

    endings = ('.lac',)

    def __init__(self, folder, dice):
        self.folder = folder
        self.dice = dice
        self.sent = defaultdict(list)
        self.lost = Counter()
        self.marks = []
        self.acknowledged = Tally()
        self.errors = []

    def tally(self):
        sent = Counter({topic: len(messages) for topic, messages in self.sent.items()})
        return Tally(sent, Counter(self.lost), tuple(self.marks))

    @contextlib.contextmanager
    def noting_errors(self):
        try:
            yield
        except WriteError as error:
            self.errors.append(str(error))

    def acknowledge(self):
        """Wait until the recorder says that all so far is durable."""
        with self.noting_errors():
            self._flush()
            self.acknowledged = self.tally()

    def commit(self):
        """Have the files catch up, too."""
        self.acknowledge()

    def act(self):
        """Do one of the things that happen during a run."""
        self.dice.choice([self.send, self.acknowledge])()

    def stop(self):
        """End as on a signal, and return the exit code."""
        with self.noting_errors():
            self._close()
        if not self.errors:
            self.acknowledged = self.tally()
        return int(bool(self.errors))


class NodeRun(Run):
    """The recorder of the node, driven as the node drives it."""

    def __init__(self, folder, dice, clock='simulated', **settings):
        super().__init__(folder, dice)
        self.harness = Harness(folder, clock, min_free_space=0.0, **settings)
        self.recorder = self.harness.recorder
        known = {'lac': '.lac', 'mcap': '.mcap', 'bag': '.mcap', 'sklog': '.sklog.npz'}
        self.endings = tuple(known[kind] for kind in self.harness.settings.formats)
        self.now_ns = ns(1000)
        #: By a message's bytes, its sequence number and send time.
        self.origins = {}
        self._sequences = Counter()
        self._arrival = 0
        self._wall_step_ns = 0

    @property
    def has_ended(self):
        return bool(self.recorder.limit or self.errors)

    def send(self, topics=_MESSAGES_PER_STEP, is_heard=True):
        """Send the random traffic of one step, as one drain."""
        names = [
            name for name in topics for _ in range(self.dice.randint(*_MESSAGES_PER_STEP[name]))
        ]
        self.dice.shuffle(names)
        messages = []
        for offset_ns, name in zip(self._times_in_step(len(names)), names, strict=True):
            time_ns = self.now_ns + offset_ns
            messages += [('', time_ns, b''), (name, time_ns, self._message(name, time_ns))]
        self.now_ns += STEP_NS
        self._write([*messages, ('', self.now_ns, b'')], is_heard)

    def send_before_the_clock(self):
        """Send a message of each topic, with no reading of the clock."""
        self._write([(name, 0, self._message(name, self.now_ns)) for name in _MESSAGES_PER_STEP])

    def _times_in_step(self, count):
        return sorted(self.dice.sample(range(1, STEP_NS), count))

    def _message(self, name, stamp_ns):
        topic = self.harness.topic(name, latched=name == LATCHED_TOPIC)
        if not topic.qos and not topic.latched:
            topic = self.harness.topics[name] = dataclasses.replace(topic, qos=QOS)
        serial = len(self.origins)
        values = {**default_values(topic.schema), **_fields(name, serial)}
        if topic.schema.stamped:
            values['header'] = make_header(stamp_ns, 'base')
        data = encode(values, topic.schema)
        self._sequences[name] += 1
        self.origins[data] = (self._sequences[name], _FIRST_SEND_NS + serial)
        return data

    def _write(self, messages, is_heard=True):
        drain = Drain.of_messages(self.harness.topics, messages, self._arrival)
        self._arrival += len(messages)
        drain.clock = drain.clock[:, [not name for name, _, _ in messages]]
        drain.wall_step_ns = self._wall_step_ns
        self._wall_step_ns = 0
        for batch in drain.batches:
            batch.sequence = [self.origins[data][0] for data in batch.payloads]
            batch.sent_ns = [self.origins[data][1] for data in batch.payloads]
            # What is latched during a pause is stored when recording resumes.
            if is_heard or batch.topic.latched:
                self.sent[batch.topic.name] += batch.payloads
        self.recorder.write(drain)

    def act(self):
        actions = [self.send, self.acknowledge, self.commit, self.mark, self.lose]
        if self.recorder.queue:
            actions += [self.pause, self.split]
        self.dice.choice(actions)()
        self.recorder.tick()

    def lose(self):
        """Have the transport report that it lost some messages."""
        name = self.dice.choice(['/joint_states', '/front/image_raw'])
        count = self.dice.randint(1, 5)
        self.lost[name] += count
        drain = Drain()
        drain.losses[name]['lost'] = count
        self.recorder.write(drain)

    def mark(self):
        """Leave a mark, which has a black box save a snapshot."""
        self.marks.append(f'mark {len(self.marks)}')
        with self.noting_errors():
            self.recorder.mark(self.marks[-1])()
            self.acknowledged = self.tally()

    def pause(self):
        """Pause for one step."""
        self.recorder.pause()()
        self.send(is_heard=False)
        self.recorder.resume()()

    def split(self):
        # It is refused while the part has no frame.
        with self.noting_errors(), contextlib.suppress(ParameterError):
            self.recorder.split()()

    def jump_clock(self, seconds):
        self.now_ns += ns(seconds)

    def step_wall_clock(self, seconds):
        self.now_ns += ns(seconds)
        self._wall_step_ns = ns(seconds)

    def commit(self):
        self.acknowledge()
        with self.noting_errors():
            self.harness.settle()
            self.recorder.wait_for_files()

    def _flush(self):
        (self.recorder.queue or self.recorder.black_box).flushed()()

    def _close(self):
        recorder = self.recorder
        because = recorder.limit or 'the recorder was shut down'
        try:
            if recorder.queue:
                recorder.stop(because)()
        finally:
            recorder.close(because)
        if recorder.failure:
            raise WriteError(recorder.failure)

    @staticmethod
    def read(recording):
        """Return by topic the bytes of the messages in a recording."""
        found = defaultdict(list)
        for message in recording.recorded_log.read(recording.topics) if recording.topics else ():
            found[message.topic].append(message.data)
        return found


def _fields(name, serial):
    if name == '/joint_states':
        return joints({'a': serial / 8, 'b': -1.0})
    if name == '/imu':
        return {'angular_velocity': {'x': float(serial), 'y': 0.0, 'z': 0.5}}
    if name == '/front/image_raw':
        return image(noise(serial, (12, 16, 3)))
    if name == '/rear/compressed':
        png = encode_png(noise(serial, (8, 8, 3)))
        return {'format': 'png', 'data': np.frombuffer(png, np.uint8)}
    if name == '/points':
        fields = [
            {'name': axis, 'offset': 4 * place, 'datatype': 7, 'count': 1}
            for place, axis in enumerate('xyz')
        ]
        shape = {'height': 1, 'width': 20, 'point_step': 12, 'row_step': 240}
        return {
            **shape,
            'fields': fields,
            'data': noise(serial, (20, 3), '<f4').view('u1').ravel(),
        }
    return {'data': f'text {serial}'}


def _numbers(*values):
    return np.array(values, float).tobytes()


def _pictures(recording):
    return [picture.tobytes() for camera in recording.cameras.values() for picture in camera]


class RoverRun(Run):
    """``lac.Recorder``. Its frames, its images and a table's rows each count as a topic."""

    def __init__(self, folder, dice, **settings):
        super().__init__(folder, dice)
        self.rover = Rover()
        self.recorder = lac.Recorder(self.rover, folder / 'run.lac', **settings)

    @property
    def has_ended(self):
        return self.recorder.is_done() or bool(self.errors)

    def send(self):
        with self.noting_errors():
            for _ in range(self.dice.randint(2, 4)):
                self._send_frame(self.rover.frame + 1)

    def _send_frame(self, frame):
        recorder = self.recorder
        self.rover.frame = frame
        if self._is_listening():
            self.sent['frames'].append(_numbers(frame / 4, 280 - frame))
        recorder.record_sensors(frame)
        if self._is_listening():
            self.sent['images'].append(grey(frame).tobytes())
        recorder.record_cameras(frame, {'Grayscale': {self.rover.cameras[0]: grey(frame)}})
        if self._is_listening():
            self.sent['rows'].append(f'row {frame}'.encode())
        recorder.record_custom(frame, 'control', {'text': f'row {frame}'})

    def _is_listening(self):
        return not (self.recorder.paused or self.recorder.is_done())

    def act(self):
        self.dice.choice([self.send, self.acknowledge, self.pause])()

    def pause(self):
        if not self.has_ended:
            self.recorder.pause()
            self.send()
            self.recorder.resume()

    def jump_clock(self, seconds):
        self.rover.get_mission_time = lambda: self.rover.frame / 16 + seconds

    def _flush(self):
        if not self.recorder.is_done():
            self.recorder._writer.flush()  # It does so by itself, but says nothing of it.

    def _close(self):
        self.recorder.stop()

    @staticmethod
    def read(recording):
        found = {'frames': [], 'images': _pictures(recording), 'rows': []}
        if len(recording):
            found['frames'] = list(
                map(_numbers, recording.channel('x'), recording.channel('power'))
            )
        if 'control' in recording.tables:
            found['rows'] = [text.encode() for text in recording.table('control')['text']]
        return found


class ArmRun(Run):
    """``RobotRecorder``. Its steps, its images and its instructions each count as a topic."""

    def __init__(self, folder, dice):
        super().__init__(folder, dice)
        self._sample = 0
        self.recorder = RobotRecorder(
            get_state=lambda: {'angle': float(self._sample)},
            get_observation=lambda: noise(self._sample, (12, 16, 3)),
            prepare_action=lambda earlier, later: {'goal': later['angle']},
            recorder_kwargs={'name': 'run.lac', 'out_dir': folder},
        )
        self.recorder.record_current_state()

    @property
    def has_ended(self):
        return bool(self.errors)

    def send(self):
        with self.noting_errors():
            for _ in range(self.dice.randint(2, 4)):
                # A step is written once the next sample shows its action.
                step = self._sample
                self._sample += 1
                self.recorder.task = f'task {step}'
                self.sent['frames'].append(_numbers(step, step + 1))
                self.sent['images'].append(noise(step, (12, 16, 3)).tobytes())
                self.sent['rows'].append(self.recorder.task.encode())
                self.recorder.record_current_state()

    def _flush(self):
        self.recorder.recording_queue.join()
        self.recorder.recorder.flush()

    def _close(self):
        self.recorder.stop_recording()

    @staticmethod
    def read(recording):
        found = {'frames': [], 'images': _pictures(recording), 'rows': []}
        if len(recording):
            angles = recording.channel('state.angle')
            found['frames'] = list(map(_numbers, angles, recording.channel('action.goal')))
        for name in recording.tables:
            texts = recording.table(name).get('observation.instruction', ())
            found['rows'] += [text.encode() for text in texts]
        return found
