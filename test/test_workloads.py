"""The benchmarks' workloads are what their figures claim."""

from collections import Counter

import pytest

from benchmarks import feeding
from benchmarks.payloads import CYCLE_SECONDS
from benchmarks.traffic import START_NS, WORKLOADS, topics_of, traffic
from benchmarks.verification import Sent, Tally, first_missing, tally
from skelarm_recording.messages.cdr import decode, encode
from skelarm_recording.messages.values import header_stamp_ns


def test_robot_sends_1692_messages_and_3_6_mb_a_second():
    sizes = [len(data) for _, _, data in traffic('robot', 1)]
    assert len(sizes) == 1692
    assert sum(sizes) == pytest.approx(3.6e6, rel=0.01)


@pytest.mark.slow
def test_big_sends_4040_messages_and_94_mb_a_second_on_153_topics():
    sizes = [len(data) for _, _, data in traffic('big', 1)]
    assert len(topics_of('big')) == 153
    assert len(sizes) == 4040
    assert sum(sizes) == pytest.approx(94e6, rel=0.01)


def test_no_robot_message_repeats_within_a_cycle():
    for sender in WORKLOADS['robot']:
        count = CYCLE_SECONDS * sender.rate
        assert len({sender.payload(index, 0) for index in range(count)}) == count


def test_a_longer_run_begins_with_the_shorter_one():
    short = list(traffic('heavy', 1.1))
    long = list(traffic('heavy', 2))
    assert Counter(topic for topic, _, _ in short) == {'/joint_states': 110, '/plan': 22}
    assert long[: len(short)] == short


@pytest.mark.slow
@pytest.mark.parametrize(
    'name', ['robot', 'big_in_miniature', 'joints', 'cameras', 'heavy', 'markers']
)
def test_messages_are_in_order_well_formed_padded_and_stamped(name):
    topics = topics_of(name)
    latest_ns = START_NS
    for topic, time_ns, data in traffic(name, 0.05):
        assert time_ns >= latest_ns
        latest_ns = time_ns
        values = decode(data, topics[topic].schema)
        plain = encode(values, topics[topic].schema)
        assert data == plain + bytes(-len(plain) % 4)
        parts = [values, *values.get('poses', ()), *values.get('transforms', ())]
        assert {header_stamp_ns(part) for part in parts if 'header' in part} <= {time_ns}


def test_the_tally_sees_a_missing_a_changed_and_a_repeated_message(tmp_path):
    writing = pytest.importorskip('mcap.writer')
    sent = Sent('one_joint', 0.1, START_NS)
    _, changed, *rest = (data for _, _, data in traffic(*sent))
    with (tmp_path / 'run.mcap').open('wb') as file:
        writer = writing.Writer(file)
        writer.start()
        channel = writer.register_channel('/joint_states', 'cdr', 0)
        for data in (changed + b'\0', *rest, rest[0]):
            writer.add_message(channel, 0, data, 0)
        writer.finish()
    assert tally(tmp_path / 'run.mcap', sent) == {'/joint_states': Tally(10, 8, 1)}


def test_the_first_missing_message_is_found_though_later_ones_are_there(tmp_path):
    writing = pytest.importorskip('mcap.writer')
    sent = Sent('one_joint', 0.1, START_NS)
    with (tmp_path / 'run.mcap').open('wb') as file:
        writer = writing.Writer(file)
        writer.start()
        channel = writer.register_channel('/joint_states', 'cdr', 0)
        for index, (_, _, data) in enumerate(traffic(*sent)):
            if index not in (4, 9):
                writer.add_message(channel, 0, data, 0)
        writer.finish()
    assert first_missing(tmp_path / 'run.mcap', sent) == 4
    assert first_missing(tmp_path / 'run.mcap', sent._replace(seconds=0.04)) is None


@pytest.mark.slow
def test_a_workload_that_is_fed_faster_than_real_time_is_recorded_whole():
    sent = Sent('big_in_miniature', 10, START_NS)
    with feeding.recording() as (recorder, prefix):
        feeding.feed_quickly(recorder, sent.name, sent.seconds)
        feeding.close(recorder)
        archive = prefix.with_suffix('.lac')
        assert first_missing(archive, sent) is None
        assert feeding.share_stored(archive, sent.name, sent.seconds) == 1
