"""The recording that the golden files of each format version hold."""

import numpy as np

from skelarm_recording.messages.schema import SEPARATOR
from skelarm_recording.messages.topics import Topic
from support.harness import Harness, image, joints

REPORT = Topic(
    '/a/report',
    'demo_msgs/msg/Report',
    'std_msgs/Header header\nint64 frame\nuint64 serial\nstring note\nbool[] flags\n'
    'float32 level\nPart main\nPart[] parts\nint16[] long\n'
    f'{SEPARATOR}\nMSG: demo_msgs/Part\nstring[] tags\nfloat64[2] range\n'
    f'{SEPARATOR}\nMSG: std_msgs/Header\nbuiltin_interfaces/Time stamp\nstring frame_id\n',
)
NOTES = ['', 'NA', '007', 'a,"b"\r\nc\\', '=1+1 é\u2028']


def pixels(seed, shape=(6, 8, 3), dtype=np.uint8):
    return ((np.arange(np.prod(shape)) * (2 * seed + 37)) % 251).astype(dtype).reshape(shape)


def play(harness):
    """Send the messages, and return the topic and values of each."""
    sent = []

    def send(topic, fields):
        sent.append((topic, harness.send(topic, fields)))

    harness.topics[REPORT.name] = REPORT
    harness.at(100)
    send('/robot_description', {'data': '<robot name="r"><link name="a"/></robot>'})
    for step, note in enumerate(NOTES):
        harness.at(100 + step / 10)
        send('/joint_states', joints({'a': step / 3, 'b': -0.0}, [], [np.nan, np.inf]))
        part = {'tags': [note, 'x'], 'range': np.array([0.1, -np.inf])}
        report = {
            **{'frame': -(2**63), 'serial': 2**64 - 1 - step, 'note': note, 'level': 0.25},
            **{
                'flags': np.array([True, False][:step], bool),
                'main': part,
                'parts': [part] * step,
            },
            'long': np.arange(5000 if step == 2 else step, dtype=np.int16) % 7,
        }
        send(REPORT.name, report)
        send('/cam/image_raw', image(pixels(step), 'bgr8'))
        harness.settle()
    send('/depth/image_raw', image(pixels(1, (3, 4), np.float32)))
    send('/signed/image_raw', image(pixels(2, (3, 4), np.int16)))
    return sent


def record(folder):
    """Record it as ``run``, and return what was sent."""
    harness = Harness(folder, rate=10, description='golden')
    sent = play(harness)
    harness.recorder.stop()()
    return sent
