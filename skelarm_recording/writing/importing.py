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
from skelarm_recording.sampling.drain import Drain, FileMessage, drains_of
from skelarm_recording.sampling.sampler import Sampler, SamplerSettings
from skelarm_recording.writing.parts.part_files import PartFiles
from skelarm_recording.writing.run_setup import first_part_metadata
from skelarm_recording.writing.run_writer import RunWriter, TopicRegistry
from skelarm_recording.writing.settings import RecorderSettings

#: Between two messages of a file, a silence looks like a jump of the clock. Allow a long one.
MAX_SILENCE = 3600.0
#: A jump of the clock, in seconds, that no recording has.
_NEVER = 1e8
_DRAIN_BYTES = 2 << 20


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
    """Record messages from elsewhere, and return the files of every part.

    Nothing is dropped, and no size limit applies. After an error no file is left.

    Parameters
    ----------
    outputs
        The file of the first part, for each format.
    messages
        The topic, receive time in nanoseconds and CDR of each, in order.
    metadata
        What the source says of itself. It may be marked incomplete while the messages are read,
        and its topics are kept though they have no message.
    overwrite
        Whether to replace files that exist.
    origin_ns
        The clock's reading from which times count. By default, that of the first frame.
    share_frames, uses_stamps
        As in `SamplerSettings`.
    lead_in
        By video stream, how many of its first messages are from before the start.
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
    files = PartFiles(settings, first_part_metadata(settings, robot, known), outputs, overwrite)
    sampling = dataclasses.replace(
        settings.sampling,
        shares_frames=share_frames,
        is_file=True,
        uses_stamps=uses_stamps,
    )
    drains = _with_static(drains_of(registry.topics, messages, _DRAIN_BYTES), Counter(lead_in))
    run_writer = RunWriter(files, registry, robot, Sampler(sampling, registry.topics))
    run_writer.part.origin_ns = origin_ns
    run_writer.part.writer.metadata.topics.update(known.topics)
    because = '' if known.complete else known.ended_because
    return write_run(run_writer, drains, because or 'the source ended', lambda: known.complete)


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


def _with_static(drains: Iterable[Drain], counts: Counter[str]) -> Iterator[Drain]:
    """Yield drains in which so many of each topic's first messages do not start the grid."""
    for drain in drains:
        for batch in drain.batches:
            if (count := counts[batch.topic.name]) > 0:
                batch.mark(MessageFlag.STATIC, slice(count))
                counts[batch.topic.name] -= len(batch)
        yield drain


def write_run(
    run_writer: RunWriter,
    drains: Iterable[Drain],
    because: str,
    is_complete: Callable[[], bool] = lambda: True,
) -> list[Path]:
    """Give a run all of its drains, save it, and return its files. After an error none is left.

    Parameters
    ----------
    because
        Why it ends, in words.
    is_complete
        Tells, once every drain has been taken, whether nothing is missing.
    """
    try:
        for drain in drains:
            run_writer.write(drain)
            run_writer.sample(drain.is_backlog)
        run_writer.stop(because, is_complete())
        return run_writer.files.wait()
    except BaseException:
        run_writer.files.discard()
        raise
