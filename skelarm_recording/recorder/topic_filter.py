"""Which topics are recorded, and why a requested topic has no messages."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Mapping

from skelarm_recording.messages.topics import CAMERA_INFO, CAMERA_TYPES
from skelarm_recording.model.node_parameters import PARAMETER_EVENT
from skelarm_recording.model.selection import is_glob, matches
from skelarm_recording.recorder.transports import Transports, base_topic
from skelarm_recording.sampling.latched import STATIC_TOPICS
from skelarm_recording.writing.settings import SERVICE_EVENTS, RecorderSettings

#: The reason for a transport that is neither taken nor left out yet. Ask again in a moment.
UNDECIDED = 'its raw topic may still appear'
#: Any node has these, so they do not show that the robot has been found.
_OF_EVERY_NODE = ('/rosout', '/parameter_events')


class TopicFilter:
    """Decides topic by topic whether to record it.

    Parameters
    ----------
    is_needed
        Tells, by name and type, the topics that a trigger reads.
    """

    def __init__(
        self, settings: RecorderSettings, is_needed: Callable[[str, str], bool] | None = None
    ) -> None:
        self._settings = settings
        self._is_needed = is_needed
        pairs = settings.camera_of_labels
        self._asked = (*settings.topics, *pairs, *pairs.values(), *settings.service_topics)
        self._transports = Transports(lambda name: not matches(name, settings.exclude))

    @property
    def named(self) -> list[str]:
        """The topics that were asked for by their full name."""
        names = ('/' + name.lstrip('/') for name in self._asked if not is_glob(name))
        return [name for name in dict.fromkeys(names) if not matches(name, self._settings.exclude)]

    def is_asked_for(self, name: str) -> bool:
        """Return whether the user chose a topic: by its name, by a glob, or with ``all``."""
        return self._settings.all or matches(name, self._asked)

    def matches(self, name: str, published: Mapping[str, str]) -> bool:
        """Return whether to record a topic. `published` has the type of every live one."""
        return not self.reason_to_leave_out(name, published)

    def reason_to_leave_out(
        self, name: str, published: Mapping[str, str], known: Collection[str] = ()
    ) -> str:
        """Return why a topic is not to be recorded, or '' if it is.

        Parameters
        ----------
        published
            The type of each topic that has a publisher.
        known
            All the topics of the graph, also those with only subscribers.
        """
        kind = published[name]
        if matches(name, self._settings.exclude):
            return 'excluded'
        if kind == PARAMETER_EVENT and not self._settings.node_parameters:
            return 'node_parameters is false'
        if self.is_asked_for(name) or matches(name, STATIC_TOPICS):
            return ''
        if self._is_needed and self._is_needed(name, kind):
            return ''
        if self._settings.topics:
            is_taken = kind == CAMERA_INFO and self._takes_camera_of(name, published)
            return '' if is_taken else 'not among the topics asked for'
        if '/_' in name:
            return 'hidden'
        # Played back, it would tell whoever waits for that recorder that it is ready.
        if name.endswith('/status') and name.removesuffix('status') + 'mark' in known:
            return "a recorder's status"
        if base := base_topic(name, kind):
            chosen = self._transports.choose(base, published)
            if not chosen:
                return UNDECIDED
            if chosen != name:
                return f'another transport of {chosen}'
        return ''

    def _takes_camera_of(self, camera_info: str, published: Mapping[str, str]) -> bool:
        folder = camera_info.removesuffix('camera_info')
        return any(
            kind in CAMERA_TYPES and name.startswith(folder) and self.matches(name, published)
            for name, kind in published.items()
        )

    def is_satisfied(self, taken: Collection[str]) -> bool:
        """Return whether each name and glob has a topic, and one of them is the robot's data."""
        asked = [*self.named, *filter(is_glob, self._asked)]
        if not asked:
            return any(not matches(name, (*STATIC_TOPICS, *_OF_EVERY_NODE)) for name in taken)
        return all(item in taken or any(matches(name, [item]) for name in taken) for item in asked)

    def silence_causes(
        self, published: Mapping[str, str], known: Mapping[str, object]
    ) -> dict[str, str]:
        """Return, for each requested name or glob, why it would have no messages."""
        causes = {}
        for name in self.named:
            if name in published:
                causes[name] = 'it has a publisher, but no message came'
            elif name.endswith(SERVICE_EVENTS):
                causes[name] = 'there is no such service, or its introspection is off'
            elif name in known:
                causes[name] = 'it has subscribers, but no publisher'
            elif near := difflib.get_close_matches(name, list(published), 1, 0.7):
                causes[name] = f'there is no such topic; did you mean {near[0]}?'
            else:
                causes[name] = 'there is no such topic; check the name and ROS_DOMAIN_ID'
        for pattern in filter(is_glob, self._asked):
            if not any(matches(name, [pattern]) for name in published):
                causes[pattern] = 'no topic matches it'
        return causes
