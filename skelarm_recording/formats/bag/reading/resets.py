"""Finding where the clock of a bag's recorder began again.

Time also falls in a bag that a script wrote one topic after another, and for a latched message
repeated in a later file. Only a reset makes the time of one topic fall.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.storage.base import StoredChunk
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.sampling.epochs import is_jump

#: A topic whose time falls by more than this saw its clock reset. A smaller fall is reordering.
RESET_NS = NS_PER_S


def may_have_resets(chunks: Sequence[StoredChunk]) -> bool:
    """Return whether time falls anywhere, reading few indexes.

    A reset inside a chunk makes it overlap a neighbour, unless it has none on that side.
    """
    if any(b.first_ns < a.last_ns - RESET_NS for a, b in itertools.pairwise(chunks)):
        return True
    for number, chunk in enumerate(chunks):
        is_worth_a_look = chunk.kept_index is not None or number in (0, len(chunks) - 1)
        with contextlib.suppress(FormatError):
            is_long = is_worth_a_look and chunk.last_ns - chunk.first_ns > RESET_NS
            if is_long and is_jump(np.diff(chunk.read_index().times), np.inf, RESET_NS).any():
                return True
    return False


def reset_rows(
    chunks: Iterable[tuple[np.ndarray, np.ndarray]],
) -> Iterator[tuple[np.ndarray, np.ndarray, list[int]]]:
    """Yield the times and topics of each chunk, and the rows at which the clock began again."""
    latest: dict[int, int] = {}
    previous_ns = 0
    for times, topics in chunks:
        steps = np.diff(times, prepend=previous_ns)
        falls = set(np.flatnonzero(is_jump(steps, np.inf, RESET_NS)).tolist())
        pairs = zip(topics.tolist(), times.tolist(), strict=True)
        resets = []
        fall = None
        if falls:
            for row, (topic, time) in enumerate(pairs):
                if row in falls:
                    fall = row
                if fall is not None and topic >= 0 and time < latest.get(topic, time) - RESET_NS:
                    resets.append(fall)
                    fall = None
                    latest.clear()
                latest[topic] = time
        else:
            latest.update(pairs)
        previous_ns = int(times[-1]) if len(times) else previous_ns
        yield times, topics, resets
