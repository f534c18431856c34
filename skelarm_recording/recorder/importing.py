"""Messages that were recorded elsewhere, through the recorder's own sampler."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from skelarm_recording.messages.topics import Topic
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.recorder.feed import Feed
from skelarm_recording.recorder.session import Session
from skelarm_recording.recorder.settings import RecorderSettings
from skelarm_recording.recorder.sources import Decode, Payload
from skelarm_recording.recorder.world import World

#: Between two messages of a file, a silence looks like a jump of the clock. Allow a long one.
MAX_SILENCE = 3600.0
_TICK_MESSAGES = 20_000


def import_messages(
    outputs: Mapping[str, Path],
    topics: Iterable[Topic],
    messages: Iterable[tuple[str, int, Payload]],
    settings: RecorderSettings,
    *,
    decode: Decode | None = None,
    metadata: Metadata | None = None,
    overwrite: bool = False,
    share_frames: bool = False,
) -> list[Path]:
    """Record (topic, receive time, payload) in order, and return the files of every part.

    Nothing is dropped, and no size limit applies. After an error no file is left. `metadata` may
    be marked incomplete while the messages are read. With `share_frames`, at rate 0 the messages
    that different topics have at one time make one frame.
    """
    settings = dataclasses.replace(
        settings,
        formats=tuple(outputs),
        max_clock_jump=max(settings.max_clock_jump, MAX_SILENCE),
        min_free_space=0.0,
    )
    world = World(settings, decode, live=False)
    for topic in topics:
        world.add_topic(topic)
    world.shares_frames, known = share_frames, metadata or Metadata()
    session, feed = Session(settings, world, known, outputs, overwrite), Feed(settings, world)
    return replay_into(session, feed, messages, 'the source ended', lambda: known.complete)


def replay_into(
    session: Session,
    feed: Feed,
    messages: Iterable[tuple[str, int, Payload]],
    because: str,
    is_complete: Callable[[], bool] = lambda: True,
) -> list[Path]:
    """Give a session all of `messages`, each at its receive time, and save it."""
    feed.session = session
    try:
        for count, (topic, receive_ns, payload) in enumerate(messages, 1):
            feed.advance(receive_ns)
            feed.offer(topic, receive_ns, payload)
            if count % _TICK_MESSAGES == 0:
                session.tick()
        session.stop(because, is_complete())
        return session.episode.wait()
    except BaseException:
        session.episode.discard()
        raise
