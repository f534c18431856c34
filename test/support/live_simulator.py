"""Live topics for the viewer, with no ROS."""

import numpy as np

from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.schema import SEPARATOR
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import default_values
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.viewer.live_topics import LiveTopics, sampler_settings
from skelarm_recording.viewer.runs import LiveRun
from skelarm_recording.viewer.server import Viewer
from skelarm_recording.viewer.settings import LiveViewSettings
from support.harness import image, joints

TRAJECTORY = f"""string[] joint_names
Point[] points
{SEPARATOR}
MSG: test_msgs/Point
float64[] positions
builtin_interfaces/Duration time_from_start
{SEPARATOR}
MSG: builtin_interfaces/Duration
int32 sec
uint32 nanosec
"""
TOPICS = {
    topic.name: topic
    for topic in (
        standard_topic('/joint_states', 'sensor_msgs/msg/JointState'),
        standard_topic('/eye', 'sensor_msgs/msg/Image'),
        standard_topic('/rosout', 'rcl_interfaces/msg/Log'),
        standard_topic('/level', 'std_msgs/msg/Float64', latched=True),
        standard_topic('/robot_description', 'std_msgs/msg/String', latched=True),
        Topic('/goal', 'test_msgs/msg/Trajectory', TRAJECTORY),
    )
}


class Simulator:
    """Sends a shoulder at 10 Hz, and once a second a picture whose grey is the clock's second."""

    def __init__(self):
        self.live = LiveTopics(sampler_settings(LiveViewSettings(rate=10)), '/goal')
        self.live.unplotted.add('/rosout')
        self.tick = 1000
        self._arrival = 0
        for topic in TOPICS.values():
            self.live.add_topic(topic)

    def served(self, port=0):
        live = self.live
        run = LiveRun(live.rows, 'ROS', live.status, live.routes, live.scene, live.held_routes)
        return Viewer(run, '127.0.0.1', port)

    def run(self, seconds, shoulder=0.5, **first):
        """Go on for a while, having sent the messages of `first`."""
        messages = {f'/{name}': fields for name, fields in first.items()}
        for _ in range(round(10 * seconds)):
            messages['/joint_states'] = joints({'shoulder': shoulder})
            if self.tick % 10 == 0:
                messages['/eye'] = image(np.full((8, 8), self.tick // 10 % 256, np.uint8))
            self._step(messages)
            messages = {}
        self.live.update_status({})

    def idle(self, seconds):
        """Let the clock run, with no messages."""
        for _ in range(round(10 * seconds)):
            self._step({})
        self.live.update_status({})

    def _step(self, messages):
        time_ns = self.tick * 10**8
        sent = [('', time_ns, b'')]
        for name, fields in messages.items():
            schema = TOPICS[name].schema
            sent.append((name, time_ns, encode(default_values(schema) | fields, schema)))
        self.live.write(Drain.of_messages(TOPICS, sent, self._arrival))
        self.tick += 1
        self._arrival += len(sent)
