"""Publishers' QoS, as the ``offered_qos_profiles`` text in which rosbag2 stores it.

The text is a YAML list with an item per publisher. Up to metadata version 8 a policy is a number,
and from version 9 a name. Both are read. Numbers are written, which every release of ROS reads.
"""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

KEEP_LAST = 1
KEEP_ALL = 2
RELIABLE = 1
BEST_EFFORT = 2
TRANSIENT_LOCAL = 1
VOLATILE = 2
AUTOMATIC = 1
MANUAL_BY_TOPIC = 3
#: Seconds and nanoseconds.
Duration = tuple[int, int]
INFINITE: Duration = (9223372036, 854775807)
#: The names of each policy's values, in the order of their numbers in ``rmw/types.h``.
POLICY_NAMES = {
    'history': 'system_default keep_last keep_all unknown',
    'reliability': 'system_default reliable best_effort unknown best_available',
    'durability': 'system_default transient_local volatile unknown best_available',
    'liveliness': 'system_default automatic manual_by_node manual_by_topic unknown best_available',
}
DURATIONS = ('deadline', 'lifespan', 'liveliness_lease_duration')


class QosProfile(NamedTuple):
    """What one publisher offers. The defaults are those of ROS."""

    history: int = KEEP_LAST
    depth: int = 10
    reliability: int = RELIABLE
    durability: int = VOLATILE
    deadline: Duration = INFINITE
    lifespan: Duration = INFINITE
    liveliness: int = AUTOMATIC
    liveliness_lease_duration: Duration = INFINITE
    avoid_ros_namespace_conventions: bool = False


def profiles_text(profiles: Iterable[QosProfile]) -> str:
    """Return the text of these publishers' profiles."""
    return '\n'.join(map(_profile_text, profiles))


def _profile_text(profile: QosProfile) -> str:
    lines = [
        f'history: {profile.history}',
        f'depth: {profile.depth}',
        f'reliability: {profile.reliability}',
        f'durability: {profile.durability}',
        *_duration_lines('deadline', profile.deadline),
        *_duration_lines('lifespan', profile.lifespan),
        f'liveliness: {profile.liveliness}',
        *_duration_lines('liveliness_lease_duration', profile.liveliness_lease_duration),
        f'avoid_ros_namespace_conventions: {str(profile.avoid_ros_namespace_conventions).lower()}',
    ]
    return '- ' + '\n  '.join(lines)


def _duration_lines(key: str, duration: Duration) -> list[str]:
    seconds, nanoseconds = duration
    return [f'{key}:', f'  sec: {seconds}', f'  nsec: {nanoseconds}']


@functools.lru_cache(maxsize=64)
def parse_profiles(text: str) -> tuple[QosProfile, ...]:
    """Return the profiles in a text. A policy that is absent or malformed has its default."""
    items = re.split(r'(?m)^ *- |\{(?=history)', text)
    return tuple(_parse_profile(item) for item in items if 'reliability' in item)


def _parse_profile(item: str) -> QosProfile:
    policies: dict[str, Any] = {}
    for name in ('depth', *POLICY_NAMES):
        found = re.search(rf'\b{name}: *(\w{{1,19}})', item, re.ASCII)
        names = POLICY_NAMES.get(name, '').split()
        if found and found[1].isdigit():
            policies[name] = int(found[1])
        elif found and found[1] in names:
            policies[name] = names.index(found[1])
    for name in DURATIONS:
        pattern = rf'\b{name}:[\s{{]*sec: *(\d{{1,19}})[\s,]*nsec: *(\d{{1,19}})'
        if found := re.search(pattern, item, re.ASCII):
            policies[name] = int(found[1]), int(found[2])
    is_avoided = re.search(r'avoid_ros_namespace_conventions: *true', item)
    return QosProfile(**policies, avoid_ros_namespace_conventions=bool(is_avoided))


def merged_qos(first: str, second: str) -> str:
    """Return the text of a topic's publishers at two times, or in two files.

    A publisher may be in both, so each profile is listed as often as the more of them lists it.
    """
    counts = Counter(parse_profiles(first)) | Counter(parse_profiles(second))
    return profiles_text(counts.elements())


def offered_qos(text: str) -> tuple[bool, bool, str]:
    """Return whether every publisher was reliable, whether every one was latched, and the text."""
    profiles = parse_profiles(text)
    reliable = all(profile.reliability != BEST_EFFORT for profile in profiles)
    latched = bool(profiles) and all(profile.durability == TRANSIENT_LOCAL for profile in profiles)
    return reliable, latched, profiles_text(profiles)
