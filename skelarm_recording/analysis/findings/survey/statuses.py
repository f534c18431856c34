"""Whether a diagnostics topic has anything to say, so that one that has not is read only once."""

from __future__ import annotations

import numpy as np

from skelarm_recording.analysis.findings.survey.fields import Fields
from skelarm_recording.analysis.findings.survey.summaries import Slices
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.analysis.findings.survey.watched import Watcher
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.logs import DIAGNOSTICS


class Statuses(Watcher):
    """Watches one topic of ``DiagnosticArray``.

    Attributes
    ----------
    calm_messages
        How many messages could be read, and had only statuses that are OK.
    """

    def __init__(self, topic: Topic, slices: Slices) -> None:
        super().__init__(topic, slices)
        self.calm_messages = 0

    @staticmethod
    def suits(topic: Topic) -> bool:
        return is_standard(topic, DIAGNOSTICS)

    def add(self, fields: Fields) -> None:
        lengths, (levels,) = fields.columns.elements(('status',), [('level',)])
        owners = np.arange(len(lengths)).repeat(lengths)
        self.calm_messages += len(lengths) - len(np.unique(owners[levels != 0]))


def calm_diagnostics(survey: Survey) -> list[str]:
    """Return the diagnostics topics in which every status of every message is OK."""
    calm = []
    for name, statuses in survey.watchers(Statuses).items():
        watched = survey.topics[name]
        if statuses.calm_messages == watched.arrivals.health.received and not watched.damage:
            calm.append(name)
    return calm
