"""The detectors, in the order in which a report lists their kinds."""

from __future__ import annotations

import importlib

from skelarm_recording.analysis.findings.detectors.detector import Detector

_MODULES = (
    'gaps',
    'late_starts',
    'slowdowns',
    'stamps',
    'frozen',
    'nans',
    'jumps',
    'impacts',
    'stuck',
    'links',
)
DETECTORS: list[Detector] = [
    importlib.import_module(f'{__package__}.{name}').DETECTOR for name in _MODULES
]
