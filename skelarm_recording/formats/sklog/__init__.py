"""The state log, ``.sklog.npz``: channels on a time axis, and a TOML document."""

from __future__ import annotations

from pathlib import Path

from skelarm_recording.formats.sklog.contents import open_contents
from skelarm_recording.formats.sklog.draft import StateLogDraft
from skelarm_recording.formats.sklog.writing import write_sklog
from skelarm_recording.recording.recording import Recording

__all__ = ['StateLogDraft', 'read_sklog', 'write_sklog']


def read_sklog(path: Path) -> Recording:
    """Open a state log, whose channels are read on demand."""
    return open_contents(path).to_recording('sklog')
