"""Opening the viewer from Python."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skelarm_recording.errors import ParameterError
from skelarm_recording.plots.clips import Clip, as_plotted_run
from skelarm_recording.plots.play_recorder import PlayRecorder
from skelarm_recording.recording.recording import Recording
from skelarm_recording.viewer.settings import DEFAULT_HOST, DEFAULT_PORT

if TYPE_CHECKING:
    from skelarm_recording.viewer.server import Viewer


def serve(
    source: PlayRecorder | Recording | Clip,
    model: Any = None,
    *,
    feet: Sequence[str] = (),
    sole_z: float = 0.0,
    compare: Recording | Clip | None = None,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
) -> Viewer:
    """Serve the viewer's page from a background thread. Needs the ``view`` extra.

    Parameters
    ----------
    source
        What to show. A `Recording` must stay open while it is served.
    model, feet, sole_z, compare
        For a recording or a clip, as in `clip_channels`.
    host, port
        Where to listen. Port 0 picks a free one.

    Returns
    -------
    Viewer
        A context manager, with ``url`` and ``close()``.

    Raises
    ------
    ParameterError
        If the port is busy, the address is not this machine's, or a `PlayRecorder` is given with
        `model`, `feet` or `compare`.
    MissingExtraError
        If the ``view`` extra is not installed.
    """
    from skelarm_recording.viewer.file_run import FileRun
    from skelarm_recording.viewer.runs import LiveRun
    from skelarm_recording.viewer.server import Viewer

    if not isinstance(source, PlayRecorder):
        run = as_plotted_run(
            source,
            model,
            compare=compare,
            feet=feet,
            sole_z=sole_z,
            assume_rate=True,
            outline=True,
        )
        is_file = isinstance(model, Path | str) and os.path.isfile(model)
        return Viewer(FileRun(run, Path(model) if is_file else None), host, port)
    if model is not None or compare is not None or feet:
        raise ParameterError('a PlayRecorder has its own limits and reference: pass it alone')
    return Viewer(LiveRun(source, 'Simulation'), host, port)
