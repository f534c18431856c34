"""Where each type of message has the velocity of a mobile base."""

from __future__ import annotations

from skelarm_recording.messages.topics import Topic
from skelarm_recording.series.field_names import axes, has_fields

ODOMETRY = 'nav_msgs/msg/Odometry'
TWIST = 'geometry_msgs/msg/Twist'
_VELOCITY_FIELDS = {
    ODOMETRY: [*axes('twist.twist.linear', 'xy'), 'twist.twist.angular.z'],
    TWIST: [*axes('linear', 'xy'), 'angular.z'],
    'geometry_msgs/msg/TwistStamped': [*axes('twist.linear', 'xy'), 'twist.angular.z'],
    'ackermann_msgs/msg/AckermannDrive': ['speed'],
    'ackermann_msgs/msg/AckermannDriveStamped': ['drive.speed'],
}


def velocity_fields(topic: Topic) -> list[str]:
    """Return the fields of a base's measured or commanded velocity, if a topic has them."""
    fields = _VELOCITY_FIELDS.get(topic.type, [])
    return fields if fields and has_fields(topic, *fields) else []
