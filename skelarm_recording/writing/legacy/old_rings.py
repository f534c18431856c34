"""Saving the ring, and the snapshots, that the black box of an earlier release left."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path

from skelarm_recording.errors import DamageError, FormatError
from skelarm_recording.formats import naming
from skelarm_recording.formats.legacy import ring as old_ring
from skelarm_recording.formats.unfinished import KILLED, move_finished
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.writing.run_setup import Setup
from skelarm_recording.writing.snapshot_window import Window
from skelarm_recording.writing.snapshots import SnapshotMaker, save_as


def recover_old_black_box(folder: Path, prefix: Path | None) -> list[Path]:
    """Save a ring's pending snapshots and last seconds, or what is made in a snapshot's folder."""
    if not old_ring.is_ring(folder):
        return _move_out(folder)
    paths: list[Path] = []
    damage: list[str] = []
    if (folder / old_ring.DESCRIPTION).exists():
        maker = SnapshotMaker(Setup.from_dict(old_ring.read_json(folder / old_ring.DESCRIPTION)))
        for name, window in _windows(folder, maker.setup):
            snapshot = naming.unfinished_folder(folder.parent / name)
            if not prefix and old_ring.ring_name_of(snapshot) and (made := _move_out(snapshot)):
                paths += made
                continue
            entries = old_ring.read_ring(folder, damage)
            paths += save_as(maker, entries, damage, window, prefix or folder.parent / name).paths
    if damage:
        kept = folder
        if not prefix:  # Under another name, the next recorder does not save it again.
            kept = folder.rename(naming.free_path(folder.with_suffix('.damaged')))
        raise DamageError(folder, damage, paths, f'The ring is kept as {kept}')
    if not prefix:
        for marker in list(folder.parent.glob(f'*/{old_ring.SNAPSHOT}')):
            if old_ring.ring_name_of(marker.parent) == folder.name:
                paths += _move_out(marker.parent)
        old_ring.remove_ring(folder)
    return paths


def _windows(ring: Path, setup: Setup) -> list[tuple[str, Window]]:
    """Return the name and window of each pending snapshot, and of the last seconds."""
    end_ns = old_ring.end_of(ring)
    if end_ns is None:
        return []
    windows = []
    for path in old_ring.pending_snapshots(ring):
        stored = old_ring.read_json(path)
        try:
            name = Path(stored['name']).name
            window = Window.from_dict(stored)
        except (LookupError, TypeError, FormatError) as error:
            raise FormatError(f'{path} is malformed ({error!r})') from error
        if window.end_ns > end_ns and window.because != KILLED:
            window.because += f', and then {KILLED}'
        windows.append((name, window))
    is_covered = any(window.end_ns > end_ns for _, window in windows)
    if not is_covered and not (ring / old_ring.STOPPED).exists():
        written_at = max(path.stat().st_mtime for path in ring.iterdir())
        name = Path(setup.settings.output).name or naming.dated_name(written_at, setup.host)
        start_ns = end_ns - round(setup.settings.black_box * NS_PER_S)
        windows.append((name, Window(start_ns, end_ns + 1, KILLED)))
    return windows


def _move_out(folder: Path) -> list[Path]:
    """Move a snapshot's finished files, if it has any, out of its folder, and remove that."""
    made = sorted(
        (folder / old_ring.MADE).glob('*'), key=lambda p: (len(naming.stem_of(p)), p.name)
    )
    paths = [move_finished(path, folder.parent / path.name) for path in made]
    for name in (old_ring.MAKING, old_ring.MADE):
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / old_ring.SNAPSHOT).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # What someone else put there stays.
        folder.rmdir()
    return paths
