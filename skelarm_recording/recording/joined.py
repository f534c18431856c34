"""The parts of one recording, read as a whole."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.joined_metadata import joined_metadata
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.video_parts import repeated_video
from skelarm_recording.recording.view.part import Offsets, Part
from skelarm_recording.recording.view.view import View

#: Missing parts are looked for below this number, and only the first few are named.
_HIGHEST_PART = 100_000
_MISSING_PARTS_NAMED = 20
#: After a jump of the clock, time goes on this long after the last frame, if there is no rate.
_STEP_WITHOUT_RATE_S = 0.001


class JoinedRecording(View):
    """Parts that are read as one. After a jump of the clock, time goes on from where it was.

    Parameters
    ----------
    sources
        The parts, in order. Closing this closes them.
    path
        What was opened: the prefix of the parts' names, or their folder.
    missing
        The numbers of the parts that are not there.
    """

    def __init__(
        self, sources: Sequence[Recording], path: Path | None, missing: Sequence[int] = ()
    ) -> None:
        first = next((source for source in sources if len(source)), sources[0]).metadata
        repeats = [{}, *itertools.starmap(repeated_video, itertools.pairwise(sources))]
        self.parts = list(map(Part, sources, _offsets(sources, first.start_ns), repeats))

        shifted = [(part.source.metadata, part.offsets.clock_ns) for part in self.parts]
        metadata = joined_metadata(shifted, first)
        if missing:
            metadata.complete = False
        beginnings = [
            {'time': part.offsets.seconds, 'label': f'part {part.source.metadata.part}'}
            for part in self.parts
        ]
        metadata.extra = {**first.extra, 'episodes': beginnings}

        warnings = [f'{path} lacks part {number}' for number in missing[:_MISSING_PARTS_NAMED]]
        for source in sources:
            warnings += source.warnings
        super().__init__(
            self.parts,
            metadata,
            path=path,
            format='parts',
            warnings=warnings,
            on_close=[source.close for source in sources],
        )

    def verify(self) -> None:
        for part in self.parts:
            part.source.verify()
            self.warnings += [text for text in part.source.warnings if text not in self.warnings]

    def epochs(self) -> list[tuple[Recording, float]]:
        """Return what lies between the jumps of the clock, each with the time at which it begins.

        Each epoch is on its own clock. It is incomplete if the whole is.
        """
        groups: list[list[Part]] = []
        for part in self.parts:
            if not groups or follows_jump(part.source.metadata):
                groups.append([])
            groups[-1].append(part)
        if len(groups) == 1:
            return [(self, 0.0)]
        epochs: list[tuple[Recording, float]] = []
        for group in groups:
            epoch = JoinedRecording([part.source for part in group], self.path)
            epoch.metadata.complete &= self.metadata.complete
            epoch.metadata.extra = dict(group[0].source.metadata.extra)
            epochs.append((epoch, group[0].offsets.seconds))
        return epochs


def join_parts(parts: Sequence[Recording], path: Path) -> JoinedRecording:
    """Join parts that are in order, and warn of the numbers that are missing among them."""
    numbers = [part.metadata.part for part in parts]
    expected = range(1, min(numbers[-1], _HIGHEST_PART))
    return JoinedRecording(parts, path, sorted(set(expected) - set(numbers)))


def follows_jump(metadata: Metadata) -> bool:
    """Return whether a part began because the clock jumped."""
    return 'clock jumped' in metadata.began_because


def _offsets(parts: Sequence[Recording], origin_ns: int) -> Iterator[Offsets]:
    """Yield what puts each part after those before it, on an axis that begins at `origin_ns`."""
    are_bags = all(part.format == 'bag' for part in parts)
    frames = 0
    clock_ns = 0
    arrivals = 0
    end_ns = origin_ns
    for number, part in enumerate(parts):
        metadata = part.metadata
        if number and follows_jump(metadata):
            # Messages may outlast the frames, and the epochs must not overlap.
            earlier = parts[number - 1].recorded_log
            if earlier and (span := earlier.span_ns()):
                end_ns = max(end_ns, span[1] + clock_ns + 1)
            clock_ns = end_ns - metadata.start_ns
        start_ns = metadata.start_ns + clock_ns
        yield Offsets(frames, (start_ns - origin_ns) / NS_PER_S, clock_ns, arrivals)
        if len(part):
            frames += int(part.frame_numbers[-1]) + 1
            step = 1 / metadata.rate if metadata.rate else _STEP_WITHOUT_RATE_S
            last = max(part.times[-1], part.end_of_messages)
            end_ns = start_ns + round((last + step) * NS_PER_S)
        # The arrival numbers of every bag begin at 0. Those of our archives go on.
        if are_bags and (log := part.recorded_log):
            arrivals += sum(map(log.count, log.topics))
