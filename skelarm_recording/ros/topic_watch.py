"""The recorder's watch on the graph: what it takes, what it leaves, and when it is ready."""

from __future__ import annotations

import dataclasses
import time

from rclpy.node import Node

from skelarm_recording.errors import ParameterError
from skelarm_recording.recorder.control import RecorderControl
from skelarm_recording.recorder.monitor import Log
from skelarm_recording.recorder.receiving.late_start import StartTimes
from skelarm_recording.recorder.receiving.topic_filter import UNDECIDED, TopicFilter
from skelarm_recording.recording.selection import is_glob, regex_advice
from skelarm_recording.ros.runtime import ros_cause
from skelarm_recording.ros.subscriptions import Subscriptions
from skelarm_recording.sampling.events import UNREADABLE
from skelarm_recording.sampling.throttle import is_type_or_encoding
from skelarm_recording.writing.settings import RecorderSettings

#: Seconds for a silent publisher to find a subscription.
_MATCH_SECONDS = 1.0
#: Seconds to wait for a topic that was named.
_GRACE_SECONDS = 5.0
_NO_CLOCK = 'use_sim_time is on, and no /clock came'


def with_resolved_names(node: Node, settings: RecorderSettings) -> RecorderSettings:
    """Return the settings with topic names in the node's namespace, and remapped."""

    def resolve(name: str, parameter: str) -> str:
        if parameter == 'throttle' and is_type_or_encoding(name.strip()):
            return name
        try:
            return name if is_glob(name) else node.resolve_topic_name(name.strip().rstrip('/'))
        except (RuntimeError, ValueError) as error:
            cause = regex_advice(parameter, name) or ros_cause(error)
            raise ParameterError(f'{parameter}: {name!r} is no topic name ({cause})') from error

    lists = ('topics', 'exclude', 'joint_topics', 'services', 'actions')
    changes = {key: tuple(resolve(name, key) for name in getattr(settings, key)) for key in lists}
    changes['semantic'] = tuple(
        '='.join(resolve(name, 'semantic') for name in pair.split('='))
        for pair in settings.semantic
    )
    for key, separator in (('throttle', '='), ('qos', ':')):
        parts = (item.rpartition(separator) for item in getattr(settings, key))
        changes[key] = tuple(resolve(name, key) + separator + value for name, _, value in parts)
    return dataclasses.replace(settings, **changes)  # type: ignore[arg-type]


class TopicWatch:
    """Keeps the recorder's topics in step with the graph.

    Attributes
    ----------
    is_ready
        Whether every topic asked for has a matched subscription, or the wait for it is over.
    """

    def __init__(self, node: Node, recorder: RecorderControl, log: Log) -> None:
        self._filter = TopicFilter(recorder.settings, recorder.triggers.wants)
        self.subscriptions = Subscriptions(
            node, self._wants, recorder.settings.qos, StartTimes.now()
        )
        self.is_ready = False
        self._log = log
        self._started_at = time.monotonic()
        #: Why each topic is not wanted; and those reasons as the files last got them.
        self._unwanted: dict[str, str] = {}
        self._left_out: dict[str, str] = {}
        self._is_undecided = False
        self._graph: object = None
        self._warned_of_clock = False
        for parameter in ('topics', 'exclude'):
            for pattern in getattr(recorder.settings, parameter):
                if advice := regex_advice(parameter, pattern):
                    log('warning', f'{pattern} can match no topic: {advice}')

    def _wants(self, name: str, kind: str) -> bool:
        subscriptions = self.subscriptions
        reason = self._filter.reason_to_leave_out(
            name, subscriptions.published, subscriptions.known
        )
        if reason == UNDECIDED:
            self._is_undecided = True
        elif reason:
            self._unwanted[name] = reason
        else:
            self._unwanted.pop(name, None)
        return not reason

    def update(self, recorder: RecorderControl, last: bool = False) -> None:
        """Subscribe to new topics."""
        subscriptions = self.subscriptions
        topics = recorder.registry.topics
        was_undecided = self._is_undecided
        self._is_undecided = False
        found = subscriptions.discover(recheck=last or was_undecided)
        if new := [f'{topic.name} ({topic.type})' for topic in found if topic.name not in topics]:
            self._log('info', f'recording {", ".join(new)}')
        topics.update({topic.name: topic for topic in found})
        graph = (
            len(subscriptions.readers),
            subscriptions.published,
            subscriptions.known,
            len(subscriptions.refused) + len(subscriptions.mismatched),
            len(self._unwanted),
            not subscriptions.has_clock,
        )
        if graph != self._graph:
            self._graph = graph
            self._explain_silences(recorder)
        if not self.is_ready and self._has_settled():
            self.is_ready = True
            self._log('info', 'ready')
        if time.monotonic() - self._started_at > _GRACE_SECONDS:
            self._warn_of_silence(recorder)

    def _warn_of_silence(self, recorder: RecorderControl) -> None:
        """Warn once of each topic that was asked for, and has had time to speak."""
        if not self.subscriptions.has_clock:
            recorder.monitor.warn_once(('/clock', 'silent'), _NO_CLOCK)
            return
        for name, cause in recorder.registry.absent.items():
            reader = self.subscriptions.readers.get(name)
            if reader is None or (
                not reader.has_delivered
                and time.monotonic() - reader.subscribed_at > _GRACE_SECONDS
            ):
                recorder.monitor.warn_once((name, 'silent'), f'{name} has no messages: {cause}')

    def _explain_silences(self, recorder: RecorderControl) -> None:
        subscriptions = self.subscriptions
        ever_published = dict(subscriptions.published)
        for name, reader in subscriptions.readers.items():
            ever_published[name] = reader.topic.type
        causes = self._filter.silence_causes(ever_published, subscriptions.known)
        if not subscriptions.has_clock:
            for name, reader in subscriptions.readers.items():
                if not reader.topic.latched:
                    causes[name] = _NO_CLOCK
        causes.update(subscriptions.mismatched)
        for name, cause in subscriptions.mismatched.items():
            recorder.monitor.warn_once((name, 'qos'), f'{name}: {cause}')
        unreadable = {}
        for name, cause in subscriptions.refused.items():
            recorder.monitor.warn_once((name, 'silent'), f'cannot record {name}: {cause}')
            # A second type on a recorded topic has a key that is no topic, and is always a fault.
            if ' ' not in name and not self._filter.is_asked_for(name):
                unreadable[name] = UNREADABLE + cause
            else:
                causes[name] = cause
        recorder.registry.absent = causes
        self._note_left_out(recorder, unreadable)
        if '/clock' in subscriptions.published and not (
            subscriptions.is_simulated or self._warned_of_clock
        ):
            self._warned_of_clock = True
            self._log('warning', '/clock is published, but use_sim_time is off: using wall time')

    def _note_left_out(self, recorder: RecorderControl, unreadable: dict[str, str]) -> None:
        if new := self._unwanted.keys() - self._left_out.keys():
            self._log('info', f'leaving out {", ".join(sorted(new))}')
        left_out = {**self._unwanted, **unreadable}
        if left_out != self._left_out:
            self._left_out = left_out
            recorder.note_left_out(left_out)

    def _has_settled(self) -> bool:
        subscriptions = self.subscriptions
        now = time.monotonic()
        if now - self._started_at > _GRACE_SECONDS:
            return True
        readers = subscriptions.readers.values()
        made = (reader.subscribed_at for reader in readers if not reader.has_delivered)
        if self._is_undecided or now - max([self._started_at, *made]) <= _MATCH_SECONDS:
            return False
        return self._filter.is_satisfied({*subscriptions.readers, *subscriptions.refused})
