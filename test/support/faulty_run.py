"""A recorded run in which each kind of fault has a time of its own."""

import math

import numpy as np

from support.harness import Harness, image, joints, noise

URDF = """<robot name="r"><link name="a"/><link name="b"/>
<joint name="elbow" type="revolute"><parent link="a"/><child link="b"/>
<limit lower="-1" upper="1" velocity="2" effort="10"/></joint></robot>"""
MARKUP = '<img src=x onerror="document.body.remove()">'


def record_faults(folder, name='bad', is_bad=True, **settings):
    """Record 15 s at 100 Hz onto frames at 50 Hz.

    A mark is at 1 s, an error at 3 s, a hole in /imu from 4 s to 4.9 s, and a loss at 10 s. The
    elbow's effort is past its limit in one message, at 12.31 s, which is between two frames.
    """
    settings = {'rate': 50, 'formats': ('lac', 'mcap'), **settings}
    harness = Harness(folder, output=str(folder / name), **settings).at(1)
    harness.send('/robot_description', {'data': URDF})
    for step in range(1501):
        effort = -12.5 if is_bad and step == 1231 else 5
        fields = joints({'elbow': 0.5 * math.sin(step / 100)}, effort=[effort])
        harness.at(1 + step / 100).send('/joint_states', fields)
        if not (is_bad and 400 < step < 490):
            harness.send('/imu')
        if step % 100 == 0:
            harness.send('/camera/image_raw', image(noise(step)))
            harness.send('/scan', {'ranges': np.arange(600, dtype=np.float32) + step / 100})
            harness.send('/rosout', {'level': 20, 'name': 'planner', 'msg': f'step {step}'})
        if is_bad and step == 300:
            harness.send('/rosout', {'level': 40, 'name': 'arm', 'msg': MARKUP})
        if is_bad and step == 100:
            harness.recorder.mark('slipped')()
        if step in (1000, 1001):
            harness.deliver({'/imu': {'lost': 1101 * (is_bad and step == 1001)}})
    harness.recorder.stop()()
