"""Which topics are recorded, and why a requested topic has no messages."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Mapping

from skelarm_recording.messages.topics import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, JOINT_STATE
from skelarm_recording.model.node_parameters import PARAMETER_EVENT
from skelarm_recording.model.selection import is_glob, matches
from skelarm_recording.sampling.latched import STATIC_TOPICS
from skelarm_recording.writing.settings import SERVICE_EVENTS, RecorderSettings


class TopicFilter:
    """Decides topic by topic, and remembers which transport it took of each camera."""

    def __init__(
        self, settings: RecorderSettings, is_needed: Callable[[str, str], bool] | None = None
    ) -> None:
        """`is_needed` tells, by name and type, the topics that a trigger reads."""
        self._settings, self._is_needed = settings, is_needed
        pairs = settings.camera_of_labels
        self._asked = (*settings.topics, *pairs, *pairs.values(), *settings.service_topics)
        self._transports: dict[str, str] = {}

    @property
    def named(self) -> list[str]:
        """The topics that were asked for by their full name."""
        names = ('/' + name.lstrip('/') for name in self._asked if not is_glob(name))
        return [name for name in dict.fromkeys(names) if not matches(name, self._settings.exclude)]

    def matches(self, name: str, published: Mapping[str, str]) -> bool:
        """Return whether to record a topic. `published` has the type of every live one."""
        settings, kind = self._settings, published[name]
        if matches(name, settings.exclude):
            return False
        if kind == PARAMETER_EVENT and not settings.node_parameters:
            return False
        if settings.all or matches(name, (*self._asked, *STATIC_TOPICS)):
            return True
        if self._is_needed and self._is_needed(name, kind):
            return True
        if kind == CAMERA_INFO:
            folder = name.removesuffix('camera_info')
            images = (n for n, t in published.items() if t in (IMAGE, COMPRESSED_IMAGE))
            return any(n.startswith(folder) and self.matches(n, published) for n in images)
        if settings.topics:
            return False
        if kind in (IMAGE, COMPRESSED_IMAGE):
            return name == self._transport(_camera_of(name, kind), published)
        return matches(name, settings.joint_topics if kind == JOINT_STATE else ['*/tf'])

    def is_satisfied(self, taken: Collection[str]) -> bool:
        """Return whether each name and glob has a topic, and one is more than a description."""
        asked = [*self.named, *filter(is_glob, self._asked)]
        has_data = bool(asked) or any(not matches(name, STATIC_TOPICS) for name in taken)
        return has_data and all(any(matches(name, [item]) for name in taken) for item in asked)

    def _transport(self, camera: str, published: Mapping[str, str]) -> str:
        if camera not in self._transports:
            offered = [
                name
                for name, kind in published.items()
                if kind in (IMAGE, COMPRESSED_IMAGE)
                and _camera_of(name, kind) == camera
                and not matches(name, self._settings.exclude)
            ]
            # image_transport offers every plugin, though only one of these two suits the camera.
            best = f'{camera}/compressed{"Depth" if "depth" in camera else ""}'
            self._transports[camera] = min(offered, key=lambda n: (n != camera, n != best, n))
        return self._transports[camera]

    def silence_causes(
        self, published: Mapping[str, str], known: Mapping[str, object]
    ) -> dict[str, str]:
        """Return, for each requested name or glob, why it would have no messages."""
        causes = {}
        for name in self.named:
            near = difflib.get_close_matches(name, [n for n in published if n != name], 1, 0.7)
            if name in published:
                causes[name] = 'it has a publisher, but no message came'
            elif name.endswith(SERVICE_EVENTS):
                causes[name] = 'there is no such service, or its introspection is off'
            elif name in known:
                causes[name] = 'it has subscribers, but no publisher'
            elif near:
                causes[name] = f'there is no such topic; did you mean {near[0]}?'
            else:
                causes[name] = 'there is no such topic; check the name and ROS_DOMAIN_ID'
        for pattern in filter(is_glob, self._asked):
            if not any(matches(name, [pattern]) for name in published):
                causes[pattern] = 'no topic matches it'
        return causes


def _camera_of(topic: str, kind: str) -> str:
    base, _, transport = topic.rpartition('/')
    is_plugin = kind == COMPRESSED_IMAGE and transport in ('compressed', 'compressedDepth', 'zstd')
    return base if is_plugin else topic
