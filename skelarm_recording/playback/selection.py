"""Which of a recording's topics to play."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.topics import Topic
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.selection import matches

_PARAMETER_EVENTS = '/parameter_events'


def select_topics(
    recording: Recording, settings: PlaybackSettings, warn: Callable[[str], object]
) -> dict[str, Topic]:
    """Return the topics that the settings choose, by name.

    Parameters
    ----------
    warn
        Is given a sentence on each pattern that fits nothing, and on what cannot be played.

    Raises
    ------
    ParameterError
        If a name or glob of ``topics`` fits nothing, or ``regex`` is alone and fits nothing.
    """
    known = recording.topics
    if recording.format == 'lerobot':  # Its numbers may be in units that would harm a robot.
        for note in recording.metadata.notes:
            warn(note)
    for pattern in settings.topics:
        find_topics('topics', pattern, known)
    for pattern in (*settings.exclude, *(item.rpartition(':')[0] for item in settings.qos)):
        if not any(matches(name, [pattern]) for name in [*known, '/clock']):
            warn(f'{pattern} fits no topic of the recording')
    for parameter in ('regex', 'exclude_regex'):
        regex = getattr(settings, parameter)
        if regex and not any(re.fullmatch(regex, name) for name in known):
            text = f'{parameter} {regex} fits no whole name among {", ".join(known)}'
            if parameter == 'regex' and not settings.topics:
                raise ParameterError(text)
            warn(text)

    def wanted(name: str) -> bool:
        # rclcpp obeys an old event of its own node's use_sim_time, and leaves simulated time.
        if name == _PARAMETER_EVENTS and (settings.lockstep or settings.step):
            return name in settings.topics
        if matches(name, settings.exclude) or re.fullmatch(settings.exclude_regex, name):
            return False
        if not (settings.topics or settings.regex):
            return True
        return matches(name, settings.topics) or bool(re.fullmatch(settings.regex, name))

    absent = [name for name in recording.metadata.topics if name not in known and wanted(name)]
    if absent and recording.recorded_log is None:
        warn(f'this file holds only numbers; play the .lac archive for {", ".join(absent)}')
    return {name: topic for name, topic in known.items() if wanted(name)}


def find_topics(parameter: str, pattern: str, known: Collection[str]) -> list[str]:
    """Return those of the `known` names that fit `pattern`, a name or a glob.

    If none does, the ParameterError names `parameter`, which gave the pattern, and lists them all.
    """
    found = [name for name in known if matches(name, [pattern])]
    if not found:
        raise ParameterError(
            f'{parameter} names {pattern}, which is not among {", ".join(known) or "any topics"}'
        )
    return found
