"""Seeded streams of serialised messages, and a summary of what a recorder made of them.

``golden/sampling.npz`` holds the summaries from release 0.1.0, whose sampler took one message at a
time. Changing a stream would break them, so add new ones to other tests.
"""

import random

import numpy as np

from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.images.pixels import array_to_image
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import default_values, make_header

MS = 1_000_000
#: By topic: its type, its period and its usual delay in milliseconds.
SENDERS = {
    '/joint_states': ('sensor_msgs/JointState', 7, 2),
    '/hand/joint_states': ('sensor_msgs/JointState', 31, 40),
    '/joint_commands': ('sensor_msgs/JointState', 53, 0),
    '/pose': ('geometry_msgs/PoseStamped', 43, 90),
    '/numbers': ('std_msgs/Float64MultiArray', 61, 0),
    '/note': ('std_msgs/String', 197, 0),
    '/image_raw': ('sensor_msgs/Image', 33, 60),
}
TOPICS = {name: standard_topic(name, kind) for name, (kind, _, _) in SENDERS.items()}
TOPICS['/robot_description'] = standard_topic(
    '/robot_description', 'std_msgs/String', latched=True
)
#: By name: the recorder's settings, and what happens in the stream.
CASES = {
    f'{name}, rate {rate}': ({'rate': rate, **settings}, happenings)
    for rate in (0, 29.97)
    for name, settings, happenings in [
        ('steady', {}, ()),
        ('late', {}, ('late',)),
        ('odd stamps', {}, ('odd stamps',)),
        ('late joints', {}, ('late joints',)),
        ('no joints', {}, ('no joints',)),
        ('still', {'on_static': 'omit', 'static_tolerance': 1.5}, ()),
        ('camera_rate', {'camera_rate': 10}, ()),
        ('clock stands', {}, ('clock stands',)),
        ('clock jumps', {}, ('clock jumps',)),
        ('pause', {}, ('pause',)),
        ('splits', {'split_duration': 0.7}, ('late',)),
        ('duration', {'duration': 1.5}, ()),
    ]
}


def _fields(topic, dice, ms):
    def numbers(count):
        return np.array([dice.randrange(9) for _ in range(count)], float)

    if topic == '/image_raw':
        return array_to_image(np.full((1, 2), ms % 256, np.uint8))
    if topic == '/pose':
        position = dict(zip('xyz', numbers(3), strict=True))
        return {'pose': {'position': position, 'orientation': dict.fromkeys('xyzw', 0.5)}}
    if topic in ('/note', '/numbers'):
        return {'data': 'x' * dice.randrange(9) if topic == '/note' else numbers(1 + ms // 900)}
    names = dice.choice([['a', 'b'], ['a', 'b'], ['b', 'a'], ['c']] if ms > 300 else [['a', 'b']])
    moved = ms // 20 if ms % 1000 < 500 else ms // 1000 * 50 + 25  # It rests half of the time.
    position = np.array([moved + ord(name) for name in names], float)
    return {'name': names, 'position': position, 'effort': numbers(dice.choice([0, len(names)]))}


def events(case):
    """Yield ``('clock', ns)``, ``('message', topic, bytes)``, and commands like ``('pause',)``."""
    happenings, dice, planned = CASES[case][1], random.Random(case), []

    def clock_ns(ms):
        if 'clock stands' in happenings:
            ms -= min(max(ms - 800, 0), 500)
        if 'clock jumps' in happenings:
            ms += 0 if ms < 800 else -50_000 if ms < 1700 else 900_000
        return (100_000 + ms) * MS

    for topic, (_, period, delay) in SENDERS.items():
        is_joints = topic.endswith('/joint_states')
        if is_joints and 'no joints' in happenings:
            continue
        for ms in range(900 if is_joints and 'late joints' in happenings else 0, 2400, period):
            lag = delay + dice.randrange(4)
            stamp_ns = clock_ns(ms)
            if 'late' in happenings and dice.random() < 0.1:
                lag += dice.randrange(100, 500)
            if 'odd stamps' in happenings and dice.random() < 0.1:
                stamp_ns = dice.choice([0, 1, stamp_ns + 300 * MS, stamp_ns - 90 * MS])
            schema = TOPICS[topic].schema
            values = {**default_values(schema), **_fields(topic, dice, ms)}
            values['header'] = make_header(stamp_ns, 'base')
            planned.append((ms + lag, ('message', topic, encode(values, schema))))
    if 'pause' in happenings:
        planned += [(700, ('pause',)), (1500, ('resume',))]
    urdf = encode({'data': '<robot name="r"/>'}, TOPICS['/robot_description'].schema)
    for ms, event in sorted([(0, ('message', '/robot_description', urdf)), *planned], key=_time):
        yield 'clock', clock_ns(ms)
        yield event


def _time(planned):
    return planned[0]


def summary(parts):
    """Return, as arrays by name, the grid, messages and counts of each part."""
    arrays = {}
    for number, part in enumerate(parts):
        found = {'start_ns': [part.metadata.start_ns], 'frames': part.frame_numbers}
        found |= {f'grid {name}': column for name, column in part.to_dataframe().items()}
        for topic in part.topics:
            rows = [(m.time_ns, m.receive_ns, m.frame) for m in part.messages(topic)]
            found[f'messages {topic}'] = rows
        for topic, report in part.metadata.health['topics'].items():
            counts = ('received', 'late', 'backward', 'foreign_clock', 'unstamped')
            found[f'health {topic}'] = [report[count] for count in counts]
        arrays |= {f'{number} {name}': np.array(values) for name, values in found.items()}
    return arrays
