"""A node in the test's own process that listens to playback and calls its services."""

import collections
import time

import rclpy
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy
from std_srvs.srv import Trigger

from skelarm_recording.ros.message_types import message_class


class Audience:
    """`got` holds the messages by topic. They arrive while the test is in `until`."""

    def __init__(self):
        self.context = rclpy.Context()
        rclpy.init(args=[], context=self.context)
        self.node = rclpy.create_node('audience', context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.got = collections.defaultdict(list)
        self._clients = {}

    def close(self):
        self.executor.shutdown()
        self.node.destroy_node()
        self.context.try_shutdown()

    def listen(self, topic, type_name, depth=0, latched=False, reliable=True, callback=None):
        qos = QoSProfile(
            history=HistoryPolicy.KEEP_LAST if depth else HistoryPolicy.KEEP_ALL,
            depth=depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        kept = self.got[topic]
        self.node.create_subscription(
            message_class(type_name), topic, callback or kept.append, qos
        )
        return kept

    def until(self, condition, timeout=60.0):
        deadline = time.monotonic() + timeout
        while not condition():
            counts = {topic: len(messages) for topic, messages in self.got.items()}
            assert time.monotonic() < deadline, f'still waiting, with {counts}'
            self.executor.spin_once(timeout_sec=0.01)

    def until_exit(self, process):
        """Listen until a process has ended, and return its exit code."""
        self.until(lambda: process.poll() is not None)
        return process.returncode

    def call(self, service):
        return self._request(service, Trigger.Request())

    def set(self, name, value):
        request = SetParameters.Request(
            parameters=[Parameter(name, value=value).to_parameter_msg()]
        )
        return self._request('set_parameters', request).results[0]

    def connect(self, *services):
        for service in services:
            kind = SetParameters if service == 'set_parameters' else Trigger
            self._clients[service] = self.node.create_client(kind, f'/playback/{service}')

    def _request(self, service, request):
        self.until(self._clients[service].service_is_ready)
        future = self._clients[service].call_async(request)
        self.until(future.done)
        return future.result()
