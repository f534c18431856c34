"""Opening a bag: nothing is read until it is asked for, and then only the topics that it needs."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Sequence
from pathlib import Path

from skelarm_recording.errors import RecordingWarning
from skelarm_recording.formats.bag.reading.clocks import epochs_of
from skelarm_recording.formats.bag.reading.reader import Bag, EmptyBagError
from skelarm_recording.formats.bag.recording.axis import BagAxis
from skelarm_recording.formats.bag.recording.bag_recording import BagRecording
from skelarm_recording.formats.bag.recording.frames import FrameImporter
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.joined import JoinedRecording
from skelarm_recording.recording.recording import (
    Recording,
)
from skelarm_recording.sampling.defaults import DEFAULT_REORDER_WINDOW
from skelarm_recording.sampling.sampler import SamplerSettings
from skelarm_recording.series.signals import JOINT_TOPICS

#: Playback steps through a bag at this rate, so that it need not read the joints to begin.
_PLAYBACK_RATE = 100.0


def read_bag(
    path: Path, import_frames: FrameImporter, msg_paths: Sequence[Path], clock: str
) -> Recording:
    """Open a bag with a frame for each joint message. After a jump, time goes on as in parts.

    Parameters
    ----------
    path
        A rosbag2 folder, one of its files, or a ROS 1 bag.
    import_frames
        Runs the recorder's sampler, once the values of frames are asked for.
    msg_paths
        Folders or files of ``.msg`` definitions that the bag may lack.
    clock
        The time axis: ``stamps``, ``received``, or empty for the better of the two.
    """
    try:
        parts = _open_epochs(path, import_frames, msg_paths, clock, rate=0.0)
    except EmptyBagError as error:
        if not error.metadata:  # Otherwise our recorder wrote it, and heard nothing.
            raise
        return Recording(None, error.metadata, path=Path(path), format='bag')
    return parts[0] if len(parts) == 1 else _JoinedEpochs(parts, Path(path))


class _JoinedEpochs(JoinedRecording):
    """A bag whose clock jumps. Its epochs share one list of warnings."""

    def __init__(self, epochs: Sequence[BagRecording], path: Path) -> None:
        for number, epoch in enumerate(epochs[1:], 2):
            epoch.metadata.part = number
            epoch.metadata.began_because = 'the clock jumped'
        super().__init__(epochs, path)
        self.format = 'bag'
        self.warnings = epochs[0].warnings

    def verify(self) -> None:
        super().verify()
        verified = JoinedRecording([part.source for part in self.parts], self.path).metadata
        self.metadata.health = verified.health
        self.metadata.notes = verified.notes


def read_bag_messages(path: Path, import_frames: FrameImporter) -> Recording:
    """Open a bag for its messages alone. After a jump of its clock, time goes on as in parts."""
    parts = _open_epochs(path, import_frames, (), '', _PLAYBACK_RATE)
    first = parts[0]
    for text in first.warnings:
        warnings.warn(text, RecordingWarning, stacklevel=3)
    if len(parts) > 1:
        return _JoinedEpochs(parts, Path(path))
    metadata = dataclasses.replace(first.stored, start_ns=first.start_ns, topics=first.topics)
    return Recording(
        None,
        metadata,
        log=first.log,
        path=first.path,
        format='bag',
        warnings=first.warnings,
        on_close=[first.close],
    )


def _open_epochs(
    path: Path, import_frames: FrameImporter, msg_paths: Sequence[Path], clock: str, rate: float
) -> list[BagRecording]:
    with contextlib.ExitStack() as stack:
        bag = stack.enter_context(Bag(path, msg_paths))
        report = DamageReport(Path(path))
        epochs, notes = epochs_of(bag, clock)
        notes = [*notes, *bag.unread_notes(bag.names)]
        window_ns = round(DEFAULT_REORDER_WINDOW * NS_PER_S)
        settings = SamplerSettings(rate, window_ns, JOINT_TOPICS, uses_stamps=clock != 'received')
        parts = list[BagRecording]()
        for epoch in epochs:
            arrival = sum(len(part.axis.index) for part in parts)
            axis = BagAxis(epoch, settings, arrival)
            if axis.entries:
                stored = bag.notes.metadata(epoch.resets)
                stored.notes = [*stored.notes, *notes]
                parts.append(BagRecording(axis, stored, report, import_frames))
        if not parts:
            raise EmptyBagError(f'{path}: the bag has no messages ({"; ".join(bag.damage)})')
        report.warnings += bag.damage
        bag.on_damage = report.warn
        parts[0].on_close.append(stack.pop_all().close)
    for text in notes:  # What its writer noted is no news, as in any other format.
        warnings.warn(f'{path}: {text}', RecordingWarning, stacklevel=5)
    return parts
