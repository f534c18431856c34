import pytest
from support.played import MS, Bench, joints, pose, recording_of, text

from skelarm_recording.playback.lockstep import Lockstep, PlaybackError, default_trigger


class SlowNode:
    """Answers each message on `input_topic` on some topics after a delay."""

    def __init__(self, bench, delay_ms, topics, input_topic):
        self.input_topic = input_topic
        self.bench = bench
        self.delay_ns = delay_ms * MS
        self.topics = topics
        self.due = []

    def sent(self, topic):
        if topic == self.input_topic:
            self.due += [(self.bench.now_ns + self.delay_ns, name) for name in self.topics]

    def busy(self):
        return []

    def received(self):
        while self.due and self.due[0][0] <= self.bench.now_ns:
            yield self.due.pop(0)[1], b''


def in_lockstep(entries, delay_ms, answered=('/a', '/b'), input_topic='/joint_states', **settings):
    bench = Bench(entries, **settings)
    node = SlowNode(bench, delay_ms, answered, input_topic)
    bench.player.lockstep = Lockstep(node, ['/a', '/b'], '/joint_states', timeout=1.0)
    bench.player.lockstep.outputs = []
    return bench


@pytest.mark.parametrize('rate', [0.0, 1.0])
def test_a_node_ten_times_too_slow_gets_each_frame_only_after_answering_the_last(rate):
    bench = in_lockstep([joints(ms) for ms in range(0, 50, 10)], 100, rate=rate).run()
    assert bench.times() == [0, 100, 200, 300, 400]
    assert bench.now_ns == 500 * MS
    assert list(dict.fromkeys(bench.of('clock'))) == [0, 10, 20, 30, 40]
    causes = [output.cause.frame for output in bench.player.lockstep.outputs]
    assert causes == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]


def test_the_rest_of_a_frame_is_sent_before_its_answer_is_awaited():
    entries = [joints(0), pose(3, stamp_ms=0), pose(8), text('/event', 15, 'x'), joints(30)]
    bench = in_lockstep(entries, 100, rate=0.0).run()
    assert bench.times('/pose') == [0, 100]
    assert bench.times('/event') == [100]
    assert bench.times() == [0, 100]


def test_trigger_messages_that_share_a_frame_are_each_answered():
    bench = in_lockstep([joints(ms) for ms in (2, 4, 6)], 100, rate=0.0).run()
    assert bench.times() == [0, 100, 200]
    causes = [output.cause for output in bench.player.lockstep.outputs[::2]]
    assert [(cause.frame, cause.arrival) for cause in causes] == [(1, 0), (1, 1), (1, 2)]


def test_a_node_that_answers_the_clock_is_heard_for_the_frame_that_moved_it():
    bench = in_lockstep(
        [joints(ms) for ms in range(0, 30, 10)], 0, rate=0.0, input_topic='/clock'
    ).run()
    assert [output.cause.frame for output in bench.player.lockstep.outputs] == [0, 0, 1, 1, 2, 2]


def test_a_timeout_names_the_silent_topic():
    bench = in_lockstep([joints(0), joints(10)], 5, answered=['/a'])
    with pytest.raises(PlaybackError, match='no answer on /b within 1 s of message 1 on /joint_'):
        bench.run()
    assert bench.positions() == [0]


def test_joint_states_or_else_the_busiest_topic_is_the_default_trigger():
    log = recording_of([joints(0), pose(0), pose(1), text('/event', 0, 'x')]).log
    assert default_trigger(log, log.topics) == '/joint_states'
    assert default_trigger(log, ['/event', '/pose']) == '/pose'
