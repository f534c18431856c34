"""Open any source as the recordings that the user asked for."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from skelarm_recording.conversion.bags import BagSource
from skelarm_recording.conversion.options import Reading
from skelarm_recording.conversion.retiming import retime
from skelarm_recording.conversion.selecting import select
from skelarm_recording.conversion.watching import Watch
from skelarm_recording.errors import WriteError
from skelarm_recording.formats.csv_log import read_csv_log
from skelarm_recording.model.recording import Recording
from skelarm_recording.opening import format_of, open_recording


def scratch_folder(beside: Path) -> tempfile.TemporaryDirectory[str]:
    """Make a hidden folder on the disk of `beside`, as the temporary one is often small."""
    try:
        beside.parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix='.partial-', dir=beside.parent)
    except OSError as error:
        raise WriteError(f'cannot write {beside}: {error.strerror}') from error


@contextlib.contextmanager
def open_parts(
    source: Path,
    reading: Reading,
    scratch: Path,
    notes: list[str],
    watch: Watch,
    frames_only: bool = False,
) -> Iterator[list[Recording]]:
    """Yield one recording, or one for each stretch of a bag's clock; add warnings to `notes`.

    With `frames_only`, a bag's messages and images are not stored on the way.
    """
    kind, cut = format_of(source), reading.cut
    with contextlib.ExitStack() as stack:
        if kind == 'bag':
            with BagSource(source, reading, watch) as bag:
                paths = bag.sample('sklog' if frames_only else 'lac', scratch)
                notes += bag.notes()
            parts = [stack.enter_context(open_recording(path)) for path in paths]
            for part in parts:
                part.path = source
            yield parts
            return
        if kind == 'csv':
            recording = stack.enter_context(read_csv_log(source, reading.csv))
            notes += recording.warnings
        else:
            recording = stack.enter_context(open_recording(source))
        if cut.topics:
            recording = select(recording, cut.topics)
        yield [retime(recording, cut) if cut.trims or cut.rate else recording]
