"""An archive's batches, which come straight from its blocks."""

from types import SimpleNamespace

import numpy as np
import pytest

from skelarm_recording import Recording
from skelarm_recording.formats.lac.log import StoredLog, TopicBlocks
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.packed import Packer
from skelarm_recording.messages.packed_batch import PackedBatch
from skelarm_recording.messages.standard_types import standard_topic


class Blocks(TopicBlocks):
    """Blocks whose receive times overlap, repeat and are out of order. The third is damaged."""

    topic = standard_topic('/words', 'std_msgs/msg/String')

    def __init__(self, random):
        self.sent = []
        self._runs = []
        for number in range(8):
            count = int(random.integers(1, 30))
            received = 10 * number + random.integers(0, 35, count)
            arrivals = 100 * number + random.permutation(count)
            payloads = [random.bytes(random.integers(1, 9)) for _ in range(count)]
            packer = Packer(count)
            packer.add(payloads)
            batch = PackedBatch.arrived(self.topic, packer.finish(), received, arrivals)
            batch.time_ns = received - 3
            batch.frame = 7
            if number == 2:
                batch = None
            else:
                self.sent += zip(received, arrivals, received - 3, payloads, strict=True)
            span = {'first_ns': received.min(), 'last_ns': received.max()}
            self._runs.append(SimpleNamespace(batch=batch, **span))

    @property
    def index_rows(self):
        return list(self._runs)

    def block(self, run):
        return run.batch

    def messages(self, run):
        raise AssertionError('no message needs an object')


@pytest.mark.parametrize('seed', range(20))
def test_a_window_has_each_of_its_messages_once_in_order_of_arrival(seed, monkeypatch):
    monkeypatch.setattr('skelarm_recording.recording.recording.BATCH_MESSAGES', 16)
    random = np.random.default_rng(seed)
    blocks = Blocks(random)
    recording = Recording()
    recording.recorded_log = StoredLog({'/words': blocks})
    start, end = (0, 1000) if seed < 3 else (random.integers(0, 40), random.integers(60, 110))
    batches = list(recording.batches('/words', start, end))
    whole = Batch.joined(batches)
    found = zip(whole.receive_ns, whole.arrival, whole.time_ns, whole.payloads, strict=True)
    assert list(found) == sorted(own for own in blocks.sent if start <= own[0] < end)
    assert max(map(len, batches)) <= 16
    assert not whole.frame.any()
