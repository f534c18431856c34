"""The recorder's watch on the graph: what it takes, what it leaves, and when it is ready."""

from __future__ import annotations

import dataclasses
import time

from rclpy.node import Node

from skelarm_recording.errors import ParameterError
from skelarm_recording.model.selection import is_glob
from skelarm_recording.recorder.control import Recorder
from skelarm_recording.recorder.monitor import Log
from skelarm_recording.recorder.topic_filter import TopicFilter
from skelarm_recording.ros.runtime import ros_cause
from skelarm_recording.ros.subscriptions import Subscriptions
from skelarm_recording.writing.settings import RecorderSettings

#: Seconds for a silent publisher to find a subscription, and to wait for a topic that was named.
_MATCH_SECONDS, _GRACE_SECONDS = 1.0, 5.0
_ALWAYS_THERE = ('/rosout', '/parameter_events', '/clock')


def with_resolved_names(node: Node, settings: RecorderSettings) -> RecorderSettings:
    """Return the settings with topic names in the node's namespace, and remapped."""

    def resolve(name: str, parameter: str) -> str:
        try:
            return name if is_glob(name) else node.resolve_topic_name(name.strip().rstrip('/'))
        except (RuntimeError, ValueError) as error:
            cause = ros_cause(error)
            raise ParameterError(f'{parameter}: {name!r} is no topic name ({cause})') from error

    lists = ('topics', 'exclude', 'joint_topics', 'services', 'actions')
    changes = {key: tuple(resolve(name, key) for name in getattr(settings, key)) for key in lists}
    changes['semantic'] = tuple(
        '='.join(resolve(name, 'semantic') for name in pair.split('='))
        for pair in settings.semantic
    )
    for key, mark in (('throttle', '='), ('qos', ':')):
        parts = (item.rpartition(mark) for item in getattr(settings, key))
        changes[key] = tuple(resolve(name, key) + mark + value for name, _, value in parts)
    return dataclasses.replace(settings, **changes)  # type: ignore[arg-type]


class TopicWatch:
    """Keeps the recorder's topics in step with the graph.

    Attributes
    ----------
    is_ready
        Whether every topic asked for has a matched subscription, or the wait for it is over.
    """

    def __init__(self, node: Node, recorder: Recorder, log: Log) -> None:
        self._filter = TopicFilter(recorder.settings, recorder.triggers.wants)
        self.subscriptions = Subscriptions(
            node,
            lambda name, _: self._filter.matches(name, self.subscriptions.published),
            recorder.settings.qos,
        )
        self.is_ready = False
        self._log = log
        self._started_at = time.monotonic()
        self._mentioned: set[str] = set(_ALWAYS_THERE)
        self._refused: set[str] = set()
        self._graph: object = None
        self._warned_of_clock = False

    def update(self, recorder: Recorder, last: bool = False) -> None:
        """Subscribe to new topics."""
        subscriptions, topics = self.subscriptions, recorder.registry.topics
        for topic in subscriptions.discover(recheck=last):
            if topic.name not in topics:
                self._log('info', f'recording {topic.name} ({topic.type})')
            topics[topic.name] = topic
        graph = (
            subscriptions.published,
            subscriptions.known,
            len(subscriptions.refused) + len(subscriptions.mismatched),
            not subscriptions.has_clock,
        )
        if graph != self._graph:
            self._graph = graph
            self._explain(recorder)
        if not self.is_ready and self._has_settled():
            self.is_ready = True
            self._log('info', 'ready')

    def _explain(self, recorder: Recorder) -> None:
        subscriptions = self.subscriptions
        heard = {
            **subscriptions.published,
            **{n: r.topic.type for n, r in subscriptions.readers.items()},
        }
        causes = self._filter.silence_causes(heard, subscriptions.known)
        if not subscriptions.has_clock:
            waiting = 'use_sim_time is on, and no /clock came'
            causes.update(
                {n: waiting for n, r in subscriptions.readers.items() if not r.topic.latched}
            )
        causes.update(subscriptions.mismatched)
        for name, cause in subscriptions.mismatched.items():
            recorder.monitor.warn_once((name, 'qos'), f'{name}: {cause}')
        recorder.registry.absent = {**causes, **subscriptions.refused}
        for name in subscriptions.refused.keys() - self._refused:
            text = f'cannot record {name}: {subscriptions.refused[name]}'
            recorder.monitor.warn_once((name, 'silent'), text)
        self._refused = set(subscriptions.refused)
        left_out = subscriptions.published.keys() - {
            *subscriptions.readers,
            *self._refused,
            *self._mentioned,
        }
        if left_out:
            self._mentioned |= left_out
            self._log('info', f'leaving out {", ".join(sorted(left_out))}')
        if '/clock' in subscriptions.published and not (
            subscriptions.is_simulated or self._warned_of_clock
        ):
            self._warned_of_clock = True
            self._log('warning', '/clock is published, but use_sim_time is off: using wall time')

    def _has_settled(self) -> bool:
        subscriptions, now = self.subscriptions, time.monotonic()
        if now - self._started_at > _GRACE_SECONDS:
            return True
        made = (r.subscribed_at for r in subscriptions.readers.values() if not r.has_delivered)
        is_matched = now - max([self._started_at, *made]) > _MATCH_SECONDS
        return is_matched and self._filter.is_satisfied(
            [*subscriptions.readers, *subscriptions.refused]
        )
