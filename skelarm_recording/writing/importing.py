"""Messages that were recorded elsewhere, through the recorder's own sampler."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from skelarm_recording.formats.robot_description import RobotDescription
from skelarm_recording.messages.batch import MessageFlag
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.sampling.chunk import Chunk, FileMessage, chunks_of
from skelarm_recording.sampling.sampler import Sampler, SamplerSettings
from skelarm_recording.writing.beginning import episode_metadata
from skelarm_recording.writing.episode import Episode, TopicRegistry
from skelarm_recording.writing.part_files import PartFiles
from skelarm_recording.writing.settings import RecorderSettings

#: Between two messages of a file, a silence looks like a jump of the clock. Allow a long one.
MAX_SILENCE = 3600.0
#: A jump of the clock, in seconds, that no recording has.
_NEVER = 1e8
_CHUNK_BYTES = 2 << 20


def import_messages(
    outputs: Mapping[str, Path],
    topics: Iterable[Topic],
    messages: Iterable[FileMessage],
    settings: RecorderSettings,
    *,
    metadata: Metadata | None = None,
    overwrite: bool = False,
    origin_ns: int | None = None,
    share_frames: bool = False,
    uses_stamps: bool = True,
    lead_in: Mapping[str, int] | None = None,
) -> list[Path]:
    """Record (topic, receive time, CDR) in order, and return the files of every part.

    Nothing is dropped, and no size limit applies. After an error no file is left. `metadata` may
    be marked incomplete while the messages are read, and its topics are kept though they have no
    message. `share_frames` and `uses_stamps` are as in `SamplerSettings`. `lead_in` has, by
    video stream, how many of its first messages are from before the start. Times count from
    `origin_ns`, or else from the first frame.
    """
    settings = dataclasses.replace(
        settings,
        formats=tuple(outputs),
        max_clock_jump=max(settings.max_clock_jump, MAX_SILENCE),
        min_free_space=0.0,
        max_size=0.0,
    )
    registry = TopicRegistry({topic.name: topic for topic in topics})
    known = metadata or Metadata()
    robot = RobotDescription.of_file(settings.robot_file)
    files = PartFiles(settings, episode_metadata(settings, robot, known), outputs, overwrite)
    sampling = dataclasses.replace(
        settings.sampling,
        shares_frames=share_frames,
        is_file=True,
        uses_stamps=uses_stamps,
    )
    chunks = _with_static(chunks_of(registry.topics, messages, _CHUNK_BYTES), Counter(lead_in))
    episode = Episode(files, registry, robot, Sampler(sampling, registry.topics))
    episode.part.origin_ns = origin_ns
    episode.part.writer.metadata.topics.update(known.topics)
    because = '' if known.complete else known.ended_because
    return write_episode(episode, chunks, because or 'the source ended', lambda: known.complete)


def import_frames(
    path: Path, topics: Iterable[Topic], messages: Iterable[FileMessage], sampling: SamplerSettings
) -> bool:
    """Write the frames of one epoch's messages as a state log. Return whether there are any."""
    settings = RecorderSettings(
        rate=sampling.rate,
        reorder_window=sampling.window_ns / NS_PER_S,
        joint_topics=sampling.joint_topics,
        all=True,
        max_clock_jump=_NEVER,
    )
    outputs = {'sklog': path}
    paths = import_messages(outputs, topics, messages, settings, uses_stamps=sampling.uses_stamps)
    return bool(paths)


def _with_static(chunks: Iterable[Chunk], counts: Counter[str]) -> Iterator[Chunk]:
    """Yield chunks in which so many of each topic's first messages do not start the grid."""
    for chunk in chunks:
        for batch in chunk.batches:
            if (count := counts[batch.topic.name]) > 0:
                batch.mark(MessageFlag.STATIC, slice(count))
                counts[batch.topic.name] -= len(batch)
        yield chunk


def write_episode(
    episode: Episode,
    chunks: Iterable[Chunk],
    because: str,
    is_complete: Callable[[], bool] = lambda: True,
) -> list[Path]:
    """Give an episode all of its chunks, and save it."""
    try:
        for chunk in chunks:
            episode.write(chunk)
            episode.sample(chunk.is_backlog)
        episode.stop(because, is_complete())
        return episode.files.wait()
    except BaseException:
        episode.files.discard()
        raise
