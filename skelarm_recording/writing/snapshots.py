"""Snapshots: unfinished recordings with a window, whose log is links to a ring's segments.

Whatever the ring deletes stays in them. They are saved in one way by a running recorder and after
a kill, and any step can be cut short and done again.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from skelarm_recording.errors import DamageError, FormatError
from skelarm_recording.files import atomic_output, move_into_place, sync
from skelarm_recording.formats import naming, unfinished
from skelarm_recording.formats.folder_kinds import ring_home
from skelarm_recording.formats.log.entry import Entry
from skelarm_recording.formats.log.log_reader import LogReader, segment_files
from skelarm_recording.formats.log.log_writer import LOG
from skelarm_recording.formats.unfinished import FINISHED, GIVEN_UP, KILLED, SCRATCH, WINDOW
from skelarm_recording.messages.images.stubs import ImageConverter
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.causes import CRASH, Cause, with_cause
from skelarm_recording.recording.health import HealthReport
from skelarm_recording.writing.importing import write_run
from skelarm_recording.writing.run_setup import Setup
from skelarm_recording.writing.run_writer import TopicRegistry
from skelarm_recording.writing.snapshot_window import Window, drains_within

_KILL = Cause(kind=CRASH, source='', text=KILLED)


@dataclass
class Saved:
    """The files of a snapshot, the health of each of its parts, and what could not be read."""

    paths: list[Path]
    reports: list[HealthReport] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)


class _Tail(NamedTuple):
    """The snapshot of a ring's last seconds."""

    name: str
    window: Window


@dataclass
class SnapshotMaker:
    """Makes recordings of a ring's entries.

    Attributes
    ----------
    registry, convert
        The topics, and what converts images. Only a running recorder has them.
    """

    setup: Setup
    registry: TopicRegistry = field(default_factory=TopicRegistry)
    convert: ImageConverter | None = None

    def make(
        self, entries: Iterable[Entry], damage: list[str], window: Window, prefix: Path
    ) -> Saved:
        """Write the files of a window.

        Parameters
        ----------
        entries
            Those of the ring, oldest first.
        damage
            Sentences on what cannot be read. Their reader adds to it while `entries` are taken.
        prefix
            The path of the files, without their endings.
        """
        registry = TopicRegistry(dict(self.registry.topics), dict(self.registry.absent))
        setup = self.setup.writing_to(str(prefix))
        run_writer = setup.begin(registry, self.convert, causes=window.causes)
        lacks: list[str] = []

        def note_lack(text: str) -> None:
            lacks.append(text)
            run_writer.note(text)

        def is_complete() -> bool:
            for text in damage[:5]:
                note_lack(text)
            return not lacks and not window.because.endswith(KILLED)

        drains = drains_within(window, entries, note_lack)
        paths = write_run(run_writer, drains, window.because, is_complete)
        return Saved(paths, [part.health for part in run_writer.files.saved], damage)

    def save(self, folder: Path, window: Window, log: LogReader | None = None) -> Saved:
        """Turn a snapshot's `folder` into the files of its `window`.

        `log` is that of the folder, if it is open. A damaged log is kept, renamed.
        """
        log = log or LogReader(folder)
        shutil.rmtree(folder / SCRATCH, ignore_errors=True)
        prefix = folder / SCRATCH / naming.split_ending(folder)[0].name
        saved = self.make(log.entries(), log.damage, window, prefix)
        unfinished.declare_finished(folder, {path: path.name for path in saved.paths})
        if saved.damage:  # Under another name, the next recorder does not save it again.
            kept = naming.free_path(folder.with_suffix('.damaged'))
            (folder / LOG).rename(kept)
            saved.damage = [*saved.damage, f'its log is kept as {kept}']
        saved.paths = unfinished.hand_out(folder)
        unfinished.remove_folder(folder)
        return saved


def hold_name(prefix: Path) -> Path:
    """Make the folder of a snapshot, choosing a name that is free."""
    while True:
        folder = naming.unfinished_folder(naming.free_prefix(prefix))
        folder.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):  # Another recorder took it just now.
            folder.mkdir()
            return folder


def write_window(folder: Path, window: Window) -> None:
    """Store a snapshot's window, which comes before its log."""
    unfinished.write_note(folder / WINDOW, window.to_dict())
    (folder / LOG).mkdir(exist_ok=True)
    sync(folder)
    sync(folder.parent)


def link_segment(path: Path, folder: Path) -> bool:
    """Give a snapshot a file of a ring. Return False if its filesystem cannot link them."""
    try:
        os.link(path, folder / LOG / path.name)
    except FileExistsError:
        pass
    except OSError:
        return False
    return True


def recover_ring(ring: Path, prefix: Path | None) -> list[Path]:
    """Save the pending snapshots and the last seconds of a ring that the caller holds."""
    home = ring_home(ring)
    log = LogReader(home)
    last = log.last_entry()
    description = log.description()
    windows = _windows_of(ring)
    tail = None
    #: The windows that a full disk has cut short, and no kill.
    ended: dict[Path, Window] = {}
    if last and description and (ring / GIVEN_UP).exists():
        ended = {folder: _ended_at(window, last.elapsed_ns) for folder, window in windows.items()}
    elif last and description and all(each.end_ns <= last.elapsed_ns for each in windows.values()):
        tail = _tail(ring, home, _setup_of(ring, description), last.elapsed_ns)
    elif not description:
        for _ in log.entries():
            pass
        if log.damage:
            raise FormatError(f'{ring}: {"; ".join(log.damage)}, and nothing of it can be read')
    if prefix:
        saved = [_save_elsewhere(folder, prefix, home, ended.get(folder)) for folder in windows]
        if tail:
            saved.append(_save_elsewhere(home, prefix, home, tail.window))
        return _paths_of(ring, saved)

    if tail:
        folder = hold_name(ring.with_name(tail.name))
        write_window(folder, tail.window)
        windows[folder] = tail.window
    for folder, window in ended.items():
        write_window(folder, window)
    for folder in windows:
        _complete_log(folder, home)
    if home != ring:
        unfinished.remove_folder(home)
    unfinished.remove_folder(ring)
    saved = []
    for folder in windows:
        with unfinished.holding(folder), unfinished.finishing_errors(folder):
            saved.append(_save_abandoned(folder))
    return _paths_of(ring, saved)


def recover_snapshot(folder: Path, prefix: Path | None) -> list[Path]:
    """Save a snapshot that the caller holds, and whose ring is gone."""
    saved = _save_elsewhere(folder, prefix, folder) if prefix else _save_abandoned(folder)
    return _paths_of(folder, [saved])


def _windows_of(ring: Path) -> dict[Path, Window]:
    windows = {}
    for note in sorted(ring.parent.glob(f'*{naming.UNFINISHED}/{WINDOW}')):
        with contextlib.suppress(FormatError):  # Such a one is recovered by itself.
            window = Window.from_dict(unfinished.read_note(note))
            if window.ring == ring.name:
                windows[note.parent] = window
    return windows


def _ended_at(window: Window, end_ns: int) -> Window:
    if window.end_ns <= end_ns:
        return window
    because = f'{window.because}, and then the disk was full'
    return dataclasses.replace(window, end_ns=end_ns, because=because)


def _tail(ring: Path, home: Path, setup: Setup, end_ns: int) -> _Tail:
    """Name and bound a ring's last seconds, which end at this elapsed time."""
    written_at = max(path.stat().st_mtime for path in segment_files(home))
    start_ns = end_ns - round(setup.settings.black_box * NS_PER_S)
    name = Path(setup.settings.output).name or naming.dated_name(written_at, setup.host)
    return _Tail(name, Window(start_ns, end_ns + 1, KILLED, ring.name, [_KILL]))


def _complete_log(folder: Path, ring: Path) -> None:
    """Give a snapshot the segments that it did not get to link, or to copy to their end."""
    if (folder / FINISHED).exists():
        return
    (folder / LOG).mkdir(exist_ok=True)
    for path in segment_files(ring):
        target = folder / LOG / path.name
        if target.exists():
            is_whole = target.stat().st_size >= path.stat().st_size
        else:
            is_whole = link_segment(path, folder)
        if not is_whole:
            with atomic_output(target, overwrite=True) as temporary:
                shutil.copyfile(path, temporary)
    sync(folder / LOG)


def _setup_of(folder: Path, description: dict[str, Any]) -> Setup:
    try:
        return Setup.from_dict(description)
    except FormatError as error:
        raise FormatError(f'{folder}: {error}') from error


def _stored_window(folder: Path, log: LogReader) -> Window:
    """Return a snapshot's window, which the kill may have cut short."""
    try:
        window = Window.from_dict(unfinished.read_note(folder / WINDOW))
    except (FormatError, FileNotFoundError):
        log.damage.append(f'its {WINDOW} is missing or damaged, so all that it holds is saved')
        return Window(0, 2**62, KILLED, causes=[_KILL])
    last = log.last_entry()
    if last and window.end_ns > last.elapsed_ns and window.because != KILLED:
        window.because += f', and then {KILLED}'
        if window.causes:  # That of an earlier release may matter more.
            window.causes = with_cause(window.causes, _KILL)
    return window


def _save_abandoned(folder: Path) -> Saved:
    log = LogReader(folder)
    if (folder / FINISHED).exists():
        saved = Saved(unfinished.hand_out(folder))
    elif description := log.description():
        maker = SnapshotMaker(_setup_of(folder, description))
        return maker.save(folder, _stored_window(folder, log), log)
    elif any(log.entries()) or log.damage:
        raise FormatError(f'{folder}: no whole entry of its log says how it was recorded')
    else:
        saved = Saved([])
    unfinished.remove_folder(folder)
    return saved


def _save_elsewhere(folder: Path, prefix: Path, ring: Path, window: Window | None = None) -> Saved:
    log = LogReader(folder if segment_files(folder) else ring)
    maker = SnapshotMaker(_setup_of(folder, log.description()))
    return save_as(maker, log.entries(), log.damage, window or _stored_window(folder, log), prefix)


def save_as(
    maker: SnapshotMaker, entries: Iterable[Entry], damage: list[str], window: Window, prefix: Path
) -> Saved:
    """Do as `SnapshotMaker.make` does, under `prefix` or the next name that is free.

    The files appear whole.
    """
    prefix = naming.free_prefix(prefix)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix='.partial-', dir=prefix.parent) as scratch:
        saved = maker.make(entries, damage, window, Path(scratch, prefix.name))
        made = saved.paths
        saved.paths = [prefix.parent / path.name for path in saved.paths]
        for path, target in zip(made, saved.paths, strict=True):
            move_into_place(path, target)
    return saved


def _paths_of(folder: Path, saved: list[Saved]) -> list[Path]:
    """Return all of the files. DamageError if any lacks something that could not be read."""
    paths = [path for snapshot in saved for path in snapshot.paths]
    damage = list(dict.fromkeys(text for snapshot in saved for text in snapshot.damage))
    if damage:
        raise DamageError(folder, damage, paths, 'Nothing that could not be read is deleted')
    return paths
