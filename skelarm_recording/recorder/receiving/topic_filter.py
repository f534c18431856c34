"""Which topics are recorded, and why a requested topic has no messages."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Collection, Mapping

from skelarm_recording.messages.topics import CAMERA_INFO, CAMERA_TYPES
from skelarm_recording.recorder.receiving.transports import Transports, base_topic
from skelarm_recording.recording.node_parameters import PARAMETER_EVENT
from skelarm_recording.recording.selection import is_glob, matches
from skelarm_recording.sampling.latched import STATIC_TOPICS
from skelarm_recording.writing.settings import SERVICE_EVENTS, RecorderSettings

#: The reason for a transport that is neither taken nor left out yet. Ask again in a moment.
UNDECIDED = 'its raw topic may still appear'
#: Any node has these, so they do not show that the robot has been found.
_OF_EVERY_NODE = ('/rosout', '/parameter_events')
_OF_AN_ACTION = '/_action/'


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
        self._transports = Transports(lambda name: not self._is_excluded(name))

    @property
    def named(self) -> list[str]:
        """The topics that were asked for by their full name."""
        names = ('/' + name.lstrip('/') for name in self._asked if not is_glob(name))
        return [name for name in dict.fromkeys(names) if not self._is_excluded(name)]

    def is_asked_for(self, name: str) -> bool:
        """Return whether the user chose a topic: by name, glob or regex, or with ``all``."""
        if self._settings.all or matches(name, self._asked):
            return True
        return _matches_regex(self._settings.regex, name) and not self._is_hidden(name)

    def _is_excluded(self, name: str) -> bool:
        return matches(name, self._settings.exclude) or _matches_regex(
            self._settings.exclude_regex, name
        )

    def _is_hidden(self, name: str) -> bool:
        """Return whether a topic is passed over as hidden. A service goes by its own name."""
        is_shown = self._settings.include_hidden_topics
        return not is_shown and '/_' in name.removesuffix(SERVICE_EVENTS)

    def _is_of_a_chosen_kind(self, name: str, kind: str) -> bool:
        settings = self._settings
        if _OF_AN_ACTION in name and settings.all_actions:
            return True
        if name.endswith(SERVICE_EVENTS):
            return settings.all_services
        return _is_among(kind, settings.topic_types) and not self._is_hidden(name)

    @property
    def _takes_the_rest(self) -> bool:
        """Whether topics are taken that nothing has chosen."""
        settings = self._settings
        choices = (settings.topics, settings.regex, settings.topic_types)
        return settings.all_topics or not (
            any(choices) or settings.all_services or settings.all_actions
        )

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
        if self._is_excluded(name) or _is_among(kind, self._settings.exclude_topic_types):
            return 'excluded'
        if kind == PARAMETER_EVENT and not self._settings.node_parameters:
            return 'node_parameters is false'
        if self.is_asked_for(name) or matches(name, STATIC_TOPICS):
            return ''
        if self._is_needed and self._is_needed(name, kind):
            return ''
        if self._is_of_a_chosen_kind(name, kind):
            return ''
        if not self._takes_the_rest:
            is_taken = kind == CAMERA_INFO and self._takes_camera_of(name, published)
            return '' if is_taken else 'not among the topics asked for'
        if self._is_hidden(name) or name.endswith(SERVICE_EVENTS):
            return 'hidden'
        # Played back, it would tell whoever waits for that recorder that it is ready.
        if name.endswith('/status') and name.removesuffix('status') + 'mark' in known:
            return "a recorder's status"
        if not self._settings.all_topics and (base := base_topic(name, kind)):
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
            elif near := difflib.get_close_matches(name, list(published), n=1, cutoff=0.7):
                causes[name] = f'there is no such topic; did you mean {near[0]}?'
            else:
                causes[name] = 'there is no such topic; check the name and ROS_DOMAIN_ID'
        for pattern in filter(is_glob, self._asked):
            if not any(matches(name, [pattern]) for name in published):
                causes[pattern] = 'no topic matches it'
        regex = self._settings.regex
        if regex and not any(_matches_regex(regex, name) for name in published):
            causes[regex] = 'no topic matches it'
        for wanted in self._settings.topic_types:
            if not any(_is_among(kind, [wanted]) for kind in published.values()):
                causes[wanted] = 'no topic has this type'
        return causes


def _matches_regex(regex: str, topic: str) -> bool:
    """Return whether a regular expression is found in a topic's name, or in its service's."""
    return bool(regex and re.search(regex, topic.removesuffix(SERVICE_EVENTS)))


def _is_among(kind: str, types: Collection[str]) -> bool:
    """Return whether a type is named, with or without its ``msg``, or fits a glob."""
    return matches(kind, types) or matches(kind.replace('/msg/', '/'), types)
