"""Saving a span of a black box's ring as a recording, for a running recorder or after a kill.

A snapshot's name is held by a folder ``NAME.unfinished``. Its files are made in ``making`` there,
which is renamed ``made``; the ring then forgets the snapshot, and the files move out. Any step can
be cut short and done again.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError, WriteError
from skelarm_recording.files import sync
from skelarm_recording.formats import naming, ring
from skelarm_recording.formats.finishing import KILLED, move_finished
from skelarm_recording.formats.lac.journal import lock_folder
from skelarm_recording.messages.image_files import ImageConverter
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.sampling.chunk import Chunk, one_reading
from skelarm_recording.sampling.events import SystemState
from skelarm_recording.sampling.latched import LatchedCache
from skelarm_recording.writing.episode import Episode, TopicRegistry
from skelarm_recording.writing.importing import write_episode
from skelarm_recording.writing.robot_description import RobotDescription
from skelarm_recording.writing.settings import RecorderSettings

_MAKING, _MADE = 'making', 'made'


@dataclass
class Snapshot:
    """A span of a ring's elapsed time, and the prefix of the files that it is to become."""

    name: str
    start_ns: int
    end_ns: int
    because: str


@dataclass
class SnapshotMaker:
    """Makes recordings of one ring, with what its recorder was given."""

    folder: Path
    settings: RecorderSettings
    clock: str
    robot: RobotDescription
    registry: TopicRegistry = dataclasses.field(default_factory=TopicRegistry)
    convert: ImageConverter | None = None
    damage: list[str] = dataclasses.field(default_factory=list)

    _lacks_start: bool = False

    def describe(self) -> None:
        """Write what `of_folder` reads."""
        stored = {'settings': vars(self.settings), 'clock': self.clock, 'robot': vars(self.robot)}
        is_dated = naming.is_folder(self.settings.output)
        name = '' if is_dated else naming.prefix_for(self.settings.output).name
        ring.write_json(self.folder / ring.DESCRIPTION, {**stored, 'name': name})

    @classmethod
    def of_folder(cls, folder: Path) -> SnapshotMaker:
        """Return the maker of a ring that a recorder left."""
        stored = ring.read_json(folder / ring.DESCRIPTION)
        settings = RecorderSettings.from_dict(stored['settings'], output=stored['name'])
        return cls(folder, settings, stored['clock'], RobotDescription(**stored['robot']))

    def make(
        self, snapshot: Snapshot, holder: Path, complete: bool = True
    ) -> list[dict[str, Any]]:
        """Make the files inside the snapshot's own folder. Return the health of each part."""
        shutil.rmtree(holder / _MAKING, ignore_errors=True)
        prefix = holder / _MAKING / naming.split_ending(holder)[0].name
        # The space that is kept free is for this.
        limits: dict[str, Any] = dict.fromkeys(('duration', 'max_size', 'min_free_space'), 0.0)
        settings = dataclasses.replace(self.settings, output=str(prefix), **limits)
        registry = TopicRegistry(dict(self.registry.topics), dict(self.registry.absent))
        episode = Episode.begin(settings, self.clock, self.robot, registry, convert=self.convert)
        chunks, self._lacks_start = self._chunks(snapshot, episode), False
        write_episode(
            episode,
            chunks,
            snapshot.because,
            lambda: complete and not (self.damage or self._lacks_start),
        )
        (holder / _MAKING).rename(holder / _MADE)
        sync(holder)
        return [health for _, health in episode.files.saved]

    def _chunks(self, snapshot: Snapshot, episode: Episode) -> Iterator[Chunk]:
        """Yield what was in force at the start, and then the chunks of the span."""
        latched, state, has_begun = LatchedCache(), SystemState(), False
        began_ns = None
        for chunk, elapsed_ns, now_ns, is_first in ring.read_ring(
            self.folder, snapshot.start_ns, self.damage
        ):
            if began_ns is None:
                began_ns = elapsed_ns
                if (missing_ns := began_ns - max(snapshot.start_ns, 0)) > 0:
                    seconds = missing_ns / NS_PER_S
                    episode.note(f'the black box had no room for its first {seconds:.1f} s')
                    self._lacks_start = True
            if is_first and has_begun:
                continue
            before, within = chunk, None
            if elapsed_ns >= snapshot.start_ns and not is_first:
                offset_ns = now_ns - elapsed_ns
                span = max(snapshot.start_ns, began_ns) + offset_ns, snapshot.end_ns + offset_ns
                is_cut = not has_begun and snapshot.start_ns > began_ns
                before, within = _cut(chunk, span[0] if is_cut else None, span[1])
                first_ns = span[0]
            for batch in before.batches:
                latched.remember(batch)
            for event in before.events:
                state.apply(event)
            if within and not has_begun:
                has_begun, held = True, latched.messages(first_ns)
                yield Chunk(held, one_reading(first_ns), events=state.events())
            if within:
                yield within
            if elapsed_ns > snapshot.end_ns:
                return


def _cut(chunk: Chunk, start_ns: int | None, end_ns: int) -> tuple[Chunk, Chunk]:
    """Return what a chunk has before a span of the clock, and what it has within it."""
    first_ns = -np.inf if start_ns is None else start_ns
    before, within = Chunk(), dataclasses.replace(chunk, batches=[], events=[])
    within.clock = np.vstack([chunk.clock[0], chunk.clock[1].clip(start_ns, end_ns)])
    for batch in chunk.batches:
        is_early = batch.receive_ns < first_ns
        before.batches += filter(len, [batch.where(is_early)])
        within.batches += filter(len, [batch.where(~is_early & (batch.receive_ns <= end_ns))])
    for event in chunk.events:
        time_ns = event.get('time_ns') or first_ns
        if time_ns <= end_ns:
            (before if time_ns < first_ns else within).events.append(event)
    return before, within


def hold_name(prefix: Path, ring_folder: Path) -> Path:
    """Make the folder that holds a snapshot's name, choosing one that is free."""
    while True:
        holder = naming.unfinished_folder(naming.free_prefix(prefix))
        holder.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):  # Another recorder took it just now.
            holder.mkdir()
            (holder / ring.SNAPSHOT).write_bytes(os.fsencode(ring_folder.name))
            return holder


def move_out(holder: Path) -> list[Path]:
    """Move a snapshot's finished files, if it has any, out of its folder, and remove that."""
    made = sorted((holder / _MADE).glob('*'), key=lambda p: (len(naming.stem_of(p)), p.name))
    paths = [move_finished(path, holder.parent / path.name) for path in made]
    for name in (_MAKING, _MADE):
        shutil.rmtree(holder / name, ignore_errors=True)
    (holder / ring.SNAPSHOT).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # What someone else put there stays.
        holder.rmdir()
    return paths


def recover_snapshot(holder: Path, prefix: Path | None = None) -> list[Path]:
    """Finish a snapshot's folder, which the caller holds, by way of its ring if that is there."""
    folder = holder.parent / (ring.ring_name_of(holder) or '')
    if not (folder / ring.DESCRIPTION).is_file():
        return move_out(holder)
    lock = lock_folder(folder)
    if lock is None:
        raise WriteError(f'{folder} is in use: a recorder or another recover is still running')
    try:
        return recover_ring(folder, prefix)
    finally:
        os.close(lock)


def recover_ring(folder: Path, prefix: Path | None = None) -> list[Path]:
    """Save the pending snapshots and the last seconds of a ring that the caller holds.

    The ring is then removed, unless the files go to a `prefix` or part of it cannot be read.
    """
    if not (folder / ring.DESCRIPTION).exists():
        ring.remove_ring(folder)
        return []
    try:
        maker = SnapshotMaker.of_folder(folder)
        end_ns = ring.end_of(folder)
        pending = {p: Snapshot(**ring.read_json(p)) for p in ring.pending_snapshots(folder)}
    except (LookupError, TypeError) as error:
        raise FormatError(f'{folder}: its description is malformed ({error!r})') from error
    if not prefix and not maker.folder.joinpath(ring.STOPPED).exists():
        pending = _with_tail(maker, pending, end_ns)
    elif prefix and end_ns is not None and all(s.end_ns <= end_ns for s in pending.values()):
        pending[folder] = _tail(maker, end_ns)
    paths = []
    for record, snapshot in pending.items():
        holder = naming.unfinished_folder(folder.parent / Path(snapshot.name).name)
        if prefix or not (holder / ring.SNAPSHOT).exists():
            holder = hold_name(prefix or naming.split_ending(holder)[0], folder)
        if end_ns is not None and not (holder / _MADE).is_dir():
            is_cut_short = snapshot.end_ns > end_ns
            if is_cut_short and snapshot.because != KILLED:
                snapshot.because += f', and then {KILLED}'
            maker.make(snapshot, holder, complete=not is_cut_short)
        if not prefix and not maker.damage:
            record.unlink()
        paths += move_out(holder)
    if maker.damage:
        # Under another name, the next recorder does not save it again.
        kept = (
            folder if prefix else folder.rename(naming.free_path(folder.with_suffix('.damaged')))
        )
        raise FormatError(
            f'{folder}: {"; ".join(maker.damage)}. All that is whole is in '
            f'{", ".join(map(str, paths))}. The ring is kept as {kept}'
        )
    if not prefix:
        for holder in _holders_of(folder):
            paths += move_out(holder)
        ring.remove_ring(folder)
    return paths


def _tail(maker: SnapshotMaker, end_ns: int) -> Snapshot:
    name = maker.settings.output or naming.dated_name(ring.written_at(maker.folder))
    return Snapshot(name, end_ns - round(maker.settings.black_box * NS_PER_S), end_ns + 1, KILLED)


def _with_tail(
    maker: SnapshotMaker, pending: dict[Path, Snapshot], end_ns: int | None
) -> dict[Path, Snapshot]:
    """Add the last seconds as one more pending snapshot, unless an open one will hold them."""
    if end_ns is not None and all(snapshot.end_ns <= end_ns for snapshot in pending.values()):
        tail, record = _tail(maker, end_ns), ring.pending_path(maker.folder, 10**9 - 1)
        tail.name = naming.free_prefix(maker.folder.parent / Path(tail.name).name).name
        ring.write_json(record, vars(tail))
        pending = {**pending, record: tail}
    (maker.folder / ring.STOPPED).touch()
    return pending


def _holders_of(folder: Path) -> Iterator[Path]:
    """Yield the folders of a ring's snapshots that a kill left with no record in the ring."""
    for marker in folder.parent.glob(f'*/{ring.SNAPSHOT}'):
        if ring.ring_name_of(marker.parent) == folder.name:
            yield marker.parent
