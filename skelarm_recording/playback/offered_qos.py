"""The QoS that one publisher offers in place of all that were recorded on a topic."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from skelarm_recording.formats.bag import qos
from skelarm_recording.formats.bag.qos import Duration, QosProfile
from skelarm_recording.messages.topics import Topic
from skelarm_recording.playback.settings import PlaybackSettings

#: Foxy wrote this many seconds for a duration without end.
_ENDLESS_S = 2**31 - 1


def offered_profile(
    topic: Topic, settings: PlaybackSettings, overrides: Mapping[str, Any], depth: int = 0
) -> QosProfile:
    """Return a profile that suits each subscriber that any of the recorded publishers suited.

    Parameters
    ----------
    overrides
        The policies that the QoS file sets for the topic. The setting ``qos`` wins over them.
    depth
        How many messages to keep. With 0, each is kept until it has been acknowledged.
    """
    recorded = qos.parse_profiles(topic.qos) or (QosProfile(),)
    is_manual = any(each.liveliness == qos.MANUAL_BY_TOPIC for each in recorded)
    profile = QosProfile(
        history=qos.KEEP_LAST if depth else qos.KEEP_ALL,
        depth=depth,
        durability=qos.TRANSIENT_LOCAL if topic.latched else qos.VOLATILE,
        deadline=min(_limit(each.deadline) for each in recorded),
        liveliness=qos.MANUAL_BY_TOPIC if is_manual else qos.AUTOMATIC,
        liveliness_lease_duration=min(_limit(each.liveliness_lease_duration) for each in recorded),
    )
    # A lifespan runs on wall time, so in a test a slow node would lose messages to it.
    if not (settings.lockstep or settings.step):
        profile = profile._replace(lifespan=max(_limit(each.lifespan) for each in recorded))
    if 'depth' in overrides:
        profile = profile._replace(history=qos.KEEP_LAST)
    profile = profile._replace(**overrides)
    chosen = settings.qos_of(topic.name)
    if 'reliable' in chosen:
        reliability = qos.RELIABLE if chosen['reliable'] else qos.BEST_EFFORT
        profile = profile._replace(reliability=reliability)
    if 'latched' in chosen:
        durability = qos.TRANSIENT_LOCAL if chosen['latched'] else qos.VOLATILE
        profile = profile._replace(durability=durability)
    if profile.history == qos.KEEP_ALL:
        return profile._replace(depth=0)
    return profile._replace(depth=profile.depth or QosProfile().depth)


def _limit(duration: Duration) -> Duration:
    """Return a duration, with each way of saying that there is none as `INFINITE`."""
    return duration if any(duration) and duration[0] < _ENDLESS_S else qos.INFINITE
