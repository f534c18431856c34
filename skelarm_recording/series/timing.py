"""How late messages are: after their stamps, and after the messages that caused them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import MetricError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.packed_batch import stamps_of
from skelarm_recording.messages.stamps import FOREIGN_NS, STAMPS_ARE_THE_AXIS, leading_times_ns
from skelarm_recording.messages.topics import TF_MESSAGE, Message, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.series.batches import messages_near
from skelarm_recording.series.lines import Line, in_order
from skelarm_recording.series.run_series import RunSeries


class _Arrivals(NamedTuple):
    """When a topic's messages were received, ascending, and their stamps; 0 is no stamp."""

    received_ns: np.ndarray
    stamps_ns: np.ndarray


def latencies(run: RunSeries, topic: str, start: float = -math.inf, end: float = math.inf) -> Line:
    """Return receive time less stamp in seconds, at the receive times in and around a span.

    Parameters
    ----------
    run
        The recording's series.
    topic
        One with stamps. MetricError for another.
    start, end
        The span, in seconds on the run's axis.
    """
    recording = run.recording
    if not _has_stamps(recording.topics[topic]):
        raise MetricError(f'{topic} has no header stamp, and so no latency')
    if any(STAMPS_ARE_THE_AXIS in note for note in recording.metadata.notes):
        raise MetricError('the receive times were on another clock than the stamps')
    received_ns, stamps_ns = _arrivals(run, topic, start, end)
    lags_ns = np.where(stamps_ns == 0, np.nan, received_ns - stamps_ns)
    if stamps_ns.any() and np.nanmin(np.abs(lags_ns)) > FOREIGN_NS:
        raise MetricError(f'the stamps of {topic} are on another clock than the receive times')
    return Line((received_ns - recording.start_ns) / NS_PER_S, lags_ns / NS_PER_S)


def delays(run: RunSeries, source: str, result: str, notes: list[str]) -> Line:
    """Return the seconds from each message of `source` to its `result`, at the source's times.

    If most results have the stamp of a source, that is theirs. If not, each source has the next.

    Parameters
    ----------
    run
        The recording's series.
    source, result
        The two topics.
    notes
        Gets a sentence on the messages that have no result.
    """
    sent = _arrivals(run, source)
    came = _arrivals(run, result)
    if not (len(sent.received_ns) and len(came.received_ns)):
        raise MetricError(f'{result if len(sent.received_ns) else source} has no message')
    stamps_ns, firsts = np.unique(came.stamps_ns, return_index=True)
    places = stamps_ns.searchsorted(sent.stamps_ns).clip(max=len(stamps_ns) - 1)
    is_answered = (stamps_ns[places] == sent.stamps_ns) & (sent.stamps_ns != 0)
    rows = firsts[places]
    if 2 * len(np.unique(rows[is_answered])) <= min(len(stamps_ns), len(sent.stamps_ns)):
        rows = came.received_ns.searchsorted(sent.received_ns)
        is_answered = rows < len(came.received_ns)
    if not is_answered.any():
        raise MetricError(f'no message of {result} comes after one of {source}')
    if lone := np.count_nonzero(~is_answered):
        notes.append(f'{lone} of {len(rows)} messages of {source} have no result on {result}')
    received_ns = sent.received_ns[is_answered]
    waits_ns = came.received_ns[rows[is_answered]] - received_ns
    return in_order([Line((received_ns - run.recording.start_ns) / NS_PER_S, waits_ns / NS_PER_S)])


def _has_stamps(topic: Topic) -> bool:
    return topic.schema.stamped or topic.type == TF_MESSAGE


def _arrivals(
    run: RunSeries, name: str, start: float = -math.inf, end: float = math.inf
) -> _Arrivals:
    topic = run.recording.topics[name]
    if topic.is_bulky:
        messages = messages_near(run.recording, [name], start, end)
        pairs = [(message.receive_ns, _stamp_of(message)) for message in messages]
        table = np.array(pairs, np.int64).reshape(-1, 2).T
    else:
        blocks = ([batch.receive_ns, _stamps(batch)] for batch in run.batches(name, start, end))
        table = np.hstack([np.empty((2, 0), np.int64), *blocks])
    return _Arrivals(*table[:, np.argsort(table[0], kind='stable')])


def _stamps(batch: Batch) -> np.ndarray:
    if batch.topic.type == TF_MESSAGE:
        # The length of the sequence comes before the first transform's stamp.
        return leading_times_ns([data[:4] + data[8:16] for data in batch.payloads])
    return stamps_of(batch) if batch.topic.schema.stamped else np.zeros(len(batch), np.int64)


def _stamp_of(message: Message) -> int:
    """A time that is not the receive time is the stamp, which saves decoding an image."""
    if message.time_ns != message.receive_ns:
        return message.time_ns
    return int(leading_times_ns([message.data_on_axis()])[0]) if message.schema.stamped else 0
