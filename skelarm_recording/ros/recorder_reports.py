"""What the recorder publishes about itself: ``~/status`` and ``/diagnostics``."""

from __future__ import annotations

import json

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from std_msgs.msg import String

from skelarm_recording.recorder.control import Control
from skelarm_recording.sampling.health import troubles


class Reports:
    """The two publishers."""

    def __init__(self, node: Node, control: Control) -> None:
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._status = node.create_publisher(String, '~/status', latched)
        self._diagnostics = node.create_publisher(DiagnosticArray, '/diagnostics', 10)
        self._name, self._control = node.get_fully_qualified_name(), control
        self._last_status = ''

    def publish_status(self, is_ready: bool) -> None:
        """Publish the status if it has changed."""
        control = self._control
        status = {
            'state': control.state,
            'ready': is_ready,
            'files': control.files,
            'topics': sorted(control.world.sources),
            'error': control.failure,
        }
        if (text := json.dumps(status)) != self._last_status:
            self._last_status = text
            self._status.publish(String(data=text))

    def publish_diagnostics(self) -> None:
        """Publish an entry for the recorder, and one for each topic."""
        if not self._diagnostics.get_subscription_count():
            return
        control, state = self._control, self._control.state
        level = DiagnosticStatus.WARN if control.health.get('problems') else DiagnosticStatus.OK
        level = DiagnosticStatus.ERROR if state in ('failed', 'stalled') else level
        entries = [
            self._entry('recorder', level, control.failure or state, {'files': control.files})
        ]
        for topic, report in control.health.get('topics', {}).items():
            found = '; '.join(text for _, text in troubles({topic: report}))
            level = DiagnosticStatus.WARN if found else DiagnosticStatus.OK
            entries.append(self._entry(topic, level, found or 'ok', report))
        message = DiagnosticArray(status=entries)
        message.header.stamp = Time(nanoseconds=max(control.world.now_ns or 0, 0)).to_msg()
        self._diagnostics.publish(message)

    def _entry(self, name: str, level: bytes, text: str, values: dict) -> DiagnosticStatus:
        pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        return DiagnosticStatus(
            level=level, name=f'{self._name.lstrip("/")}: {name}', message=text, values=pairs
        )
