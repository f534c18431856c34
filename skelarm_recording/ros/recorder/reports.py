"""What the recorder publishes about itself: ``~/status`` and ``/diagnostics``."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from std_msgs.msg import String

from skelarm_recording.recorder.control import RecorderControl
from skelarm_recording.sampling.health_problems import problems_of


class Reports:
    """The two publishers."""

    def __init__(self, node: Node, recorder: RecorderControl) -> None:
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._status = node.create_publisher(String, '~/status', latched)
        self._diagnostics = node.create_publisher(DiagnosticArray, '/diagnostics', 10)
        self._name = node.get_fully_qualified_name()
        self._recorder = recorder
        self._is_simulated = node.get_parameter('use_sim_time').value
        self.diagnostics_topic = self._diagnostics.topic_name
        self._last_status: object = None

    def publish_status(self, is_ready: bool) -> None:
        """Publish the status if it has changed."""
        recorder = self._recorder
        saving = recorder.black_box.pending_files if recorder.black_box else []
        status = {
            'state': recorder.state,
            'ready': is_ready,
            'files': recorder.files,
            'topics': list(recorder.registry.topics),
            'overload': recorder.monitor.overload,
            'error': recorder.failure,
            'saving': list(map(str, saving)),
            'awaiting_on_saved': recorder.awaiting_on_saved,
            'trigger_problems': recorder.monitor.trigger_problems,
        }
        if status != self._last_status:
            self._last_status = status
            text = json.dumps({**status, 'topics': sorted(recorder.registry.topics)})
            self._status.publish(String(data=text))

    def publish_diagnostics(self, own_subscriptions: int) -> None:
        """Publish an entry for the recorder and one for each topic, if another node listens."""
        if self._diagnostics.get_subscription_count() <= own_subscriptions:
            return
        recorder = self._recorder
        state = self._recorder.state
        is_troubled = recorder.monitor.overload or recorder.monitor.health.get('problems')
        is_troubled = is_troubled or recorder.monitor.trigger_problems
        level = DiagnosticStatus.WARN if is_troubled else DiagnosticStatus.OK
        if state in ('failed', 'stalled') or recorder.shortage:
            level = DiagnosticStatus.ERROR
        entries = [
            self._entry(
                'recorder',
                level,
                recorder.failure or recorder.shortage or recorder.monitor.overload or state,
                {'files': recorder.files},
            )
        ]
        for topic, report in recorder.monitor.health.get('topics', {}).items():
            found = '; '.join(text for _, text in problems_of({topic: report}))
            level = DiagnosticStatus.WARN if found else DiagnosticStatus.OK
            entries.append(
                self._entry(
                    topic,
                    level,
                    found or ('ok' if report['lost'] == 0 else 'loss is not counted'),
                    report,
                )
            )
        message = DiagnosticArray(status=entries)
        # The last drain's time would lie before the stamps of the topic's other publishers.
        now_ns = recorder.now_ns if self._is_simulated else time.time_ns()
        message.header.stamp = Time(nanoseconds=max(now_ns or 0, 0)).to_msg()
        self._diagnostics.publish(message)

    def _entry(
        self, name: str, level: bytes, text: str, values: Mapping[str, object]
    ) -> DiagnosticStatus:
        pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        return DiagnosticStatus(
            level=level, name=f'{self._name.lstrip("/")}: {name}', message=text, values=pairs
        )
