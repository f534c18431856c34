"""The state and the action of an episode, from the channels and topics that the user names."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence

from skelarm_recording.convert.lerobot.tracks import Track, channel_tracks
from skelarm_recording.convert.lerobot.trajectories import set_point_tracks
from skelarm_recording.convert.selecting import require_matches
from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.messages.trajectories import CONTROLLER_STATE, TRAJECTORY
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.selection import matches


def feature_of(recording: Recording, wanted: Sequence[str], flag: str) -> list[Track]:
    """Return the numbers of some channels and topics. `flag` is the option that named them."""
    tracks = [track for word in wanted for track in _tracks_named(recording, word, flag)]
    short_names = [track.joint or track.name for track in tracks]
    if len(set(short_names)) == len(tracks):
        tracks = [dataclasses.replace(track, name=track.joint or track.name) for track in tracks]
    for name, count in collections.Counter(track.name for track in tracks).items():
        if count > 1:
            raise ParameterError(f'{flag} names {name} twice')
    for track in tracks:
        if not len(track.times):
            raise FormatError(f'{track.name} never has a value')
    return tracks


def topic_tracks(recording: Recording, topic: str) -> list[Track]:
    """Return a topic's joint positions or, if it has none by its type, all of its numbers."""
    meta = recording.channel_meta
    kind = recording.metadata.topics[topic].type
    if topic in meta.get('q', {}).get('topics', ()):
        return [track for track in channel_tracks(recording, 'q') if track.topic == topic]
    if kind in (TRAJECTORY, CONTROLLER_STATE):
        return set_point_tracks(recording, topic)
    tracks = []
    for channel in recording.channel_names:
        about = meta.get(channel, {})
        field = about.get('field', '') if about.get('topic') == topic else ''
        if kind == JOINT_STATE:
            is_wanted = field == 'position'
        else:
            is_wanted = bool(field) and not field.startswith(('header.', 'layout.'))
        if is_wanted:
            tracks += channel_tracks(recording, channel)
    return tracks


def _tracks_named(recording: Recording, word: str, flag: str) -> list[Track]:
    channels = recording.channel_names
    topics = recording.metadata.topics
    require_matches(f'{flag}: it', [word], [*topics, *channels])
    if word in channels:
        return channel_tracks(recording, word)
    named = [topic for topic in topics if matches(topic, [word])]
    tracks = [track for topic in named for track in topic_tracks(recording, topic)]
    if not tracks:
        named = [channel for channel in channels if matches(channel, [word])]
        tracks = [track for channel in named for track in channel_tracks(recording, channel)]
    if not tracks:
        raise ParameterError(f'{flag} {word}: it has no numbers')
    return tracks
