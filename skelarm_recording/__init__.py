"""A robot's flight recorder whose files are ready to use."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from skelarm_recording.errors import (
    FormatError,
    MetricError,
    MissingExtraError,
    MissingFileError,
    ParameterError,
    RecordingError,
    RecordingWarning,
    WriteError,
)
from skelarm_recording.version import __version__ as __version__

if TYPE_CHECKING:
    from skelarm_recording.analysis.listing.runs import list_recordings
    from skelarm_recording.formats.toml_text import dump_toml
    from skelarm_recording.reading.opening import open_recording
    from skelarm_recording.recorder.python_api.robot_recorder import RobotRecorder
    from skelarm_recording.recorder.python_api.state_log import StateLog
    from skelarm_recording.recording.recording import Recording

__all__ = [
    'FormatError',
    'MetricError',
    'MissingExtraError',
    'MissingFileError',
    'ParameterError',
    'Recording',
    'RecordingError',
    'RecordingWarning',
    'RobotRecorder',
    'StateLog',
    'WriteError',
    'dump_toml',
    'list_recordings',
    'open_recording',
]

# Imported on first use, so that a node loads only what it runs.
_HOMES = {
    'Recording': 'recording.recording',
    'RobotRecorder': 'recorder.python_api.robot_recorder',
    'StateLog': 'recorder.python_api.state_log',
    'dump_toml': 'formats.toml_text',
    'list_recordings': 'analysis.listing.runs',
    'open_recording': 'reading.opening',
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(importlib.import_module(f'{__name__}.{_HOMES[name]}'), name)


def __dir__() -> list[str]:
    return [*__all__, '__version__']
