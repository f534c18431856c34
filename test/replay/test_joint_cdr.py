import numpy as np
import pytest

from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import make_header, to_json, to_values
from skelarm_recording.replay.joint_cdr import encode_joint_state


def test_ros_reads_random_joint_states_as_they_were_encoded():
    serialization = pytest.importorskip('rclpy.serialization')
    from sensor_msgs.msg import JointState

    rng, schema = np.random.default_rng(0), standard_topic('/j', 'sensor_msgs/JointState').schema
    for _ in range(300):
        texts = ['aé_joint_1'[:length] for length in rng.integers(0, 10, rng.integers(1, 6))]
        values = {'header': make_header(int(rng.integers(2**60)), texts[0]), 'name': texts[1:]}
        for field in ('position', 'velocity', 'effort'):
            values[field] = rng.choice([rng.normal(), np.nan, -np.inf], rng.integers(0, 4))
        message = serialization.deserialize_message(encode_joint_state(values), JointState)
        assert to_json(to_values(message, schema)) == to_json(values)
