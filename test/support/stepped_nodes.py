"""Nodes that are hard to wait for: ``stepped_nodes.py KIND INPUT OUTPUT [ROS ARGUMENTS]``.

Each output holds the node's clock in x, how many messages it has had in y, and a parameter in z.
"""

import contextlib
import hashlib
import os
import sys
import threading
import time

import rclpy
from geometry_msgs.msg import PointStamped
from rclpy.executors import SingleThreadedExecutor
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState

kind, source, target, *ros_args = sys.argv[1:]
rclpy.init(args=['--ros-args', '-p', f'use_sim_time:={kind != "clock_thread"}', *ros_args])
node = rclpy.create_node(f'{target}_node')
count = 0
clock_ns = None
node.declare_parameter('gain', 0.0)
output = node.create_publisher(PointStamped, target, 10)


def publish():
    message = PointStamped()
    message.point.x = (node.get_clock().now().nanoseconds if clock_ns is None else clock_ns) / 1e9
    message.point.y = float(count)
    message.point.z = node.get_parameter('gain').value
    output.publish(message)


def work():
    hashlib.pbkdf2_hmac('sha1', b'', b'', 5000)


def on_clock(message):
    global clock_ns
    work()
    clock_ns = message.clock.sec * 10**9 + message.clock.nanosec


def on_message(_):
    global count, late
    if kind in ('sleepy', 'burst') and count % 4 == 3:
        time.sleep(0.005)
    count += 1
    if kind == 'worker':
        threading.Thread(target=lambda: (work(), publish())).start()
    elif kind == 'quitter' and count == 5:
        node.destroy_node()
        rclpy.shutdown()
        os._exit(0)
    elif kind == 'latecomer' and count == 1:
        late = node.create_publisher(JointState, source, 1)
        time.sleep(0.3)
    elif kind != 'timer':
        for _ in range(3 if kind == 'burst' else 1):
            publish()


node.create_subscription(
    JointState if source == 'joint_states' else PointStamped, source, on_message, 10
)
if kind == 'timer':
    node.create_timer(0.01, publish)
if kind == 'clock_thread':  # As in rclcpp, where no service shares the clock's executor.
    clock = rclpy.create_node('_clock', start_parameter_services=False)
    clock.create_subscription(Clock, '/clock', on_clock, 1)
    executor = SingleThreadedExecutor()
    executor.add_node(clock)
    threading.Thread(target=executor.spin, daemon=True).start()
with contextlib.suppress(KeyboardInterrupt):
    while kind == 'polling':
        rclpy.spin_once(node, timeout_sec=0)
        time.sleep(0.003)
    rclpy.spin(node)
