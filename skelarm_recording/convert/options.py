"""What to keep of a source, and how to read it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skelarm_recording.convert.transcoding import CodecOptions
from skelarm_recording.errors import ParameterError
from skelarm_recording.formats.csv_log import CsvOptions
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.selection import matches
from skelarm_recording.sampling.latched import STATIC_TOPICS
from skelarm_recording.sampling.trim import Trim, trims_over
from skelarm_recording.writing.settings import MAX_RATE

MIN_RATE = 1e-3
#: An end that is after every clock reading.
_FOREVER_S = 1e11


@dataclass(frozen=True)
class Selection:
    """What to keep: a window in seconds from the source's start, a frame rate, and topics.

    A `rate` of 0 leaves the frames as they are, and no `topics` means all. A negative time counts
    from the end. With `start_at`, the text of a mark or a log line, `start` counts from that, and
    the window lasts `duration` at most; `locating.py` turns these into seconds.
    """

    start: float = 0.0
    end: float = math.inf
    rate: float = 0.0
    topics: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    start_at: str = ''
    duration: float = math.inf

    def __post_init__(self) -> None:
        if not abs(self.start) < 1e9:
            raise ParameterError(f'--start must be from -1e9 to 1e9 seconds, not {self.start:g}')
        is_ordered = self.end >= self.start or -1e9 < self.end < 0 <= self.start
        if not (is_ordered or self.start_at):
            raise ParameterError(f'--end ({self.end:g}) must not be before {self.start:g} s')
        if self.rate and not MIN_RATE <= self.rate <= MAX_RATE:
            raise ParameterError(
                f'--rate must be from {MIN_RATE} to {MAX_RATE} Hz, not {self.rate:g}'
            )

    @property
    def trims(self) -> bool:
        """Whether the window leaves anything out."""
        return self.start != 0 or self.end < math.inf

    def trims_over(
        self, source: object, extents_ns: Sequence[tuple[int, int]]
    ) -> list[Trim | None]:
        """Return the window on each of a source's epochs. ParameterError if it is on none."""
        if not self.trims:
            return [Trim() for _ in extents_ns]
        duration = sum(last_ns - first_ns for first_ns, last_ns in extents_ns) / NS_PER_S
        start = self.start + duration if self.start < 0 else self.start
        end = self.end + duration if self.end < 0 else self.end
        start_ns = round(max(start, 0) * NS_PER_S)
        trims = trims_over(extents_ns, start_ns, round(min(end, _FOREVER_S) * NS_PER_S))
        if not any(trims):
            raise self.empty_window_error(source, duration)
        return trims

    def keeps(self, name: str) -> bool:
        """Return whether to keep a topic. Static topics are kept unless they are excluded."""
        is_asked = not self.topics or matches(name, (*self.topics, *STATIC_TOPICS))
        return is_asked and not matches(name, self.exclude)

    def empty_window_error(self, source: object, duration: float) -> ParameterError:
        """Return the error for a window with nothing in it."""
        until = f'to {self.end:g} s' if self.end < math.inf else 'on'
        return ParameterError(
            f'{source} lasts {duration:g} s, and has nothing from {self.start:g} s {until}'
        )


@dataclass(frozen=True)
class ReadOptions:
    """How sources are read."""

    selection: Selection = field(default_factory=Selection)
    csv: CsvOptions = field(default_factory=CsvOptions)
    msg_paths: tuple[Path, ...] = ()
    joint_topics: tuple[str, ...] = ()
    #: A bag's time axis: ``stamps`` or ``received``. If empty, the bag's clocks decide.
    clock: str = ''
    codecs: CodecOptions = field(default_factory=CodecOptions)
