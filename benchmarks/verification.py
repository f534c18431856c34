"""Comparing a recorded file with the traffic that was sent."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import floor
from benchmarks.traffic import JOINT_TOPIC, WORKLOADS, topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.values import NS_PER_S, header_stamp_ns

_MAX_MEAN_PIXEL_ERROR = 4
_MAX_POINT_ERROR = 0.000501


class Sent(NamedTuple):
    """The arguments of `traffic`."""

    name: str
    seconds: float
    start_ns: int


class Tally(NamedTuple):
    """A topic's messages: those sent, those of them in the file byte for byte, and further copies.

    Others in the file do not count, since the recorder also publishes on ``/diagnostics``.
    """

    sent: int
    intact: int
    repeated: int

    @property
    def share(self) -> float:
        """1 only if no message is missing, changed or repeated."""
        return self.intact / (self.sent + self.repeated)


def tally(path: Path, sent: Sent, is_lossy: bool = False) -> dict[str, Tally]:
    """Count each topic's messages in an archive, an MCAP file or the floor's file."""
    found = _read(path, topics_of(sent.name))
    if is_lossy:
        found = _with_originals(found, sent)
    recorded = _digests(found)
    tallies = {}
    for topic, digests in _digests((topic, data) for topic, _, data in traffic(*sent)).items():
        intact = (digests & recorded[topic]).total()
        copies = sum(recorded[topic][digest] for digest in digests)
        tallies[topic] = Tally(digests.total(), intact, copies - intact)
    return tallies


def first_missing(path: Path, sent: Sent, is_lossy: bool = False) -> int | None:
    """Return the index in `traffic` of the first message that a file lacks, if it lacks any."""
    found = _read(path, topics_of(sent.name))
    recorded = _digests(_with_originals(found, sent) if is_lossy else found)
    for index, (topic, _, data) in enumerate(traffic(*sent)):
        digest = hashlib.sha256(data).digest()
        if not recorded[topic][digest]:
            return index
        recorded[topic][digest] -= 1
    return None


def check_state_log(path: Path, sent: Sent) -> None:
    """Raise unless there are frames, each with the joints of a message that was sent."""
    schema = topics_of(sent.name)[JOINT_TOPIC].schema
    joints = (decode(data, schema) for topic, _, data in traffic(*sent) if topic == JOINT_TOPIC)
    known = {np.hstack([m['position'], m['velocity'], m['effort']]).tobytes() for m in joints}
    with open_recording(path) as log:
        rows = np.hstack([log.channel(channel) for channel in ('q', 'dq', 'tau')])
    written = {row.tobytes() for row in rows if not np.isnan(row).all()}
    if not written or written - known:
        raise RuntimeError(f'{len(written - known)} of {len(written)} frames were never sent')


def _read(path: Path, topics: Collection[str]) -> Iterator[tuple[str, bytes]]:
    if path.suffix == floor.SUFFIX:
        yield from floor.read(path, list(topics))
    elif path.suffix == '.mcap':
        from mcap.reader import make_reader

        with path.open('rb') as file:
            reader = make_reader(file, validate_crcs=True)
            for _, channel, record in reader.iter_messages(list(topics)):
                yield channel.topic, record.data
    else:
        with open_recording(path) as recording:
            for message in recording.messages([t for t in topics if t in recording.topics]):
                yield message.topic, message.data


def _digests(messages: Iterable[tuple[str, bytes]]) -> dict[str, Counter[bytes]]:
    digests: dict[str, Counter[bytes]] = defaultdict(Counter)
    for topic, data in messages:
        digests[topic][hashlib.sha256(data).digest()] += 1
    return digests


def _with_originals(
    messages: Iterable[tuple[str, bytes]], sent: Sent
) -> Iterator[tuple[str, bytes]]:
    """Replace each image or cloud by the one sent with its stamp, if the two are near."""
    senders = {s.topic.name: s for s in WORKLOADS[sent.name] if s.topic.is_bulky}
    for topic, data in messages:
        if sender := senders.get(topic):
            values = decode(data, sender.topic.schema)
            stamp_ns = header_stamp_ns(values)
            index = round((stamp_ns - sent.start_ns) * sender.rate / NS_PER_S)
            original = sender.payload(index, stamp_ns)
            ours = values['data']
            theirs = decode(original, sender.topic.schema)['data']
            if sender.topic.is_image:
                is_near = np.abs(theirs.astype(np.int16) - ours).mean() < _MAX_MEAN_PIXEL_ERROR
            else:
                is_near = np.abs(theirs.view('<f4') - ours.view('<f4')).max() < _MAX_POINT_ERROR
            data = original if is_near else data
        yield topic, data
