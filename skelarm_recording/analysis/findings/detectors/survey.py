"""One reading of a run's messages, and what the detectors have kept of it."""

from __future__ import annotations

import numpy as np

from skelarm_recording.analysis.findings.detectors.feeding import feed
from skelarm_recording.analysis.findings.detectors.summaries import Slices
from skelarm_recording.analysis.findings.detectors.watched import Watched
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.habits import is_announcement

#: Of images and clouds one is read in this many seconds, and at most this many of a topic.
_MIN_SAMPLE_STEP_S = 0.25
_MAX_SAMPLES = 600


class Survey:
    """Reads a run. A file that holds no messages has no `topics`.

    Attributes
    ----------
    end
        When the last message came, in seconds.
    sample_step
        The seconds between the images or clouds that were read.
    """

    def __init__(self, recording: Recording) -> None:
        log = recording.recorded_log
        span_ns = log.span_ns() if log else None
        self.end = max(span_ns[1] - recording.start_ns, 0) / NS_PER_S if span_ns else 0.0
        self.slices = Slices(self.end)
        self.sample_step = max(_MIN_SAMPLE_STEP_S, self.end / _MAX_SAMPLES)
        self.topics = {
            name: Watched(topic, self.slices, recording.start_ns)
            for name, topic in sorted(log.topics.items() if log else ())
            if not is_announcement(topic)
        }
        with np.errstate(all='ignore'):
            feed(recording, self.topics, round(self.sample_step * NS_PER_S))

    def calm_diagnostics(self) -> list[str]:
        """Return the diagnostics topics in which every status of every message is OK."""
        return [
            name
            for name, own in self.topics.items()
            if own.statuses and own.statuses.calm_messages == own.arrivals.health.received
            if not own.damage
        ]
