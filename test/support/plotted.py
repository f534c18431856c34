"""Runs to plot, and the reading of what the plot code sends."""

import base64
import json
import struct

import numpy as np

from skelarm_recording import Recording
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.streams import LoadedCamera
from skelarm_recording.sampling.health import TopicHealth

URDF = """<robot name="lift">
  <link name="base"/><link name="mast"/><link name="upper"/><link name="tool_link"/>
  <joint name="torso_lift" type="prismatic">
    <parent link="base"/><child link="mast"/><axis xyz="0 0 1"/>
    <limit lower="0" upper="0.5" effort="200" velocity="0.3"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="mast"/><child link="upper"/><axis xyz="0 1 0"/>
    <limit lower="-1" upper="1" effort="20" velocity="3"/>
  </joint>
  <joint name="elbow" type="continuous">
    <parent link="upper"/><child link="tool_link"/><origin xyz="0.4 0 0"/><axis xyz="0 1 0"/>
  </joint>
</robot>"""
JOINTS = ['torso_lift', 'shoulder', 'elbow']


def make_run(times, channels, meta=None, **metadata):
    arrays = {name: np.asarray(values, float) for name, values in channels.items()}
    return Recording(ArrayFrames(times, arrays, meta), Metadata(**metadata))


def lift_run(seconds=100, offset=0.0):
    """100 Hz. The shoulder passes its limit for one sample at 30 s; 60-70 s is missing."""
    times = np.arange(seconds * 100) / 100
    q = (
        np.stack([0.25 + 0.1 * np.sin(times / 5), 0.5 * np.sin(times / 3), times / 100], 1)
        + offset
    )
    q[3000:3001, 1] = 1.5
    q[6000:7000] = np.nan
    run = make_run(
        times,
        {'q': q, 'tau': 10 * q, 'battery.voltage': 24 - times / 100},
        {'q': {'columns': JOINTS}, 'tau': {'columns': JOINTS}},
        description='lift',
        urdf=URDF,
        rate=100.0,
        extra={'episodes': [{'time': 50.0, 'label': 'part 2'}]},
        health={
            'topics': {'/joint_states': TopicHealth(dropped=3).report(0, 0, None)},
            'problems': ['/joint_states was silent for 10 s'],
        },
    )
    taken = np.r_[np.arange(1, 60), np.arange(70, 100)]
    run.cameras['/front'] = LoadedCamera(
        '/front', taken * 100, taken, lambda i: np.full((48, 64, 3), 2 * taken[i], np.uint8)
    )
    return run


def decode_rows(body):
    """Read the bytes of encode_rows as the manual describes them."""
    (length,) = struct.unpack_from('<I', body)
    result = json.loads(body[4 : 4 + length])
    offset = 4 + length
    rows = result['end'] - result['start']
    for name, width, dtype in zip(
        ('data', 'ref', 'meta'), result['cols'], result['dtypes'], strict=True
    ):
        result[name] = np.frombuffer(body, dtype, rows * width, offset).reshape(rows, width)
        offset += result[name].nbytes
    assert offset == len(body)
    return result


def columns(result, key='data'):
    """A matrix of clip_channels, by channel id."""
    matrix = np.frombuffer(base64.b64decode(result[key]), '<f4')
    ids = [channel['id'] for channel in result['channels']]
    return dict(zip(ids, matrix.reshape(result['frames'], len(ids)).T, strict=True))
