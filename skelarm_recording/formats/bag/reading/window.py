"""The messages of a window of a bag, after the latched ones that still hold at its start."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skelarm_recording.formats.bag.reading.clocks import BagEpoch
from skelarm_recording.formats.bag.reading.epoch_log import EpochLog
from skelarm_recording.messages.video.lead_in import readable_packet
from skelarm_recording.sampling.drain import FileMessage
from skelarm_recording.sampling.latched import still_holding
from skelarm_recording.sampling.trim import Trim


class BagWindow(NamedTuple):
    """Serialised messages; and by video stream, how many of them are from before the window."""

    messages: Iterator[FileMessage]
    lead_in: dict[str, int]


def unlatched_extent_ns(epoch: BagEpoch) -> tuple[int, int]:
    """Return an epoch's ends, from its first message that is not latched, if it has any."""
    first_ns, last_ns = epoch.extent_ns
    unlatched = [name for name, topic in epoch.bag.topics.items() if not topic.latched]
    entries = next(epoch.entry_groups(unlatched), None)
    if entries is not None:
        first_ns = int(entries['time'][0])
    return first_ns, last_ns


def read_window(
    epoch: BagEpoch, names: Sequence[str], trim: Trim, earlier: Sequence[BagEpoch]
) -> BagWindow:
    """Return a window's messages, of which only the carried ones have been read yet.

    Parameters
    ----------
    epoch, trim
        The epoch, and the window of it.
    names
        The topics to read.
    earlier
        The epochs before it whose latched messages are carried into the window too.
    """
    topics = [epoch.bag.topics[name] for name in names]
    before = []
    for other in earlier:
        before += Trim(other.extent_ns[1] + 1).carried(EpochLog(other), topics)
    before += trim.carried(EpochLog(epoch), topics)
    begin_ns = trim.first_ns if trim.cuts_start else epoch.extent_ns[0]
    carried: list[FileMessage] = []
    lead_in = {}
    for topic in topics:
        # All at one time, so that the bag's order counts, and not its clock.
        held = [message.moved(0, 0, 0) for message in before if message.topic == topic.name]
        if held and readable_packet(held[0], topic):
            lead_in[topic.name] = len(held)
        else:
            held = still_holding(topic, held)
        carried += [(topic.name, begin_ns, message.data) for message in held]
    groups = epoch.entry_groups(set(names), trim.first_ns, trim.last_ns)
    inside = itertools.chain.from_iterable(map(epoch.bag.sent_messages, groups))
    return BagWindow(itertools.chain(carried, inside), lead_in)
