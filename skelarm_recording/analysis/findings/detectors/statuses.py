"""Whether a diagnostics topic has anything to say, so that one that has not is read only once."""

from __future__ import annotations

import numpy as np

from skelarm_recording.analysis.findings.detectors.fields import Fields


class Statuses:
    """Watches one topic of ``DiagnosticArray``.

    Attributes
    ----------
    calm_messages
        How many messages could be read, and had only statuses that are OK.
    """

    def __init__(self) -> None:
        self.calm_messages = 0

    def add(self, fields: Fields) -> None:
        """Take the next messages."""
        lengths, (levels,) = fields.columns.elements(('status',), [('level',)])
        owners = np.arange(len(lengths)).repeat(lengths)
        self.calm_messages += len(lengths) - len(np.unique(owners[levels != 0]))
