import pytest
from support.processes import wait_until

from skelarm_recording import FormatError
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import Message
from skelarm_recording.playback.read_ahead import DECODERS, MAX_BYTES, ReadAhead
from skelarm_recording.playback.schedule import ScheduledMessage

IMAGE = bytes(1 << 20)


def scheduled_images(count):
    return (
        ScheduledMessage(i, i, Message(standard_topic('/camera', 'sensor_msgs/Image'), i, i, i, i))
        for i in range(count)
    )


@pytest.mark.slow
def test_two_thousand_large_frames_come_in_order_with_a_bounded_number_decoded_ahead():
    decoded = []
    taken = []
    leads = []

    def encode(message):
        decoded.append(message.frame)
        leads.append(len(decoded) - len(taken))
        return IMAGE

    queue = ReadAhead(scheduled_images(2000), encode, lambda: None, ['/camera'])
    wait_until(lambda: len(decoded) >= MAX_BYTES // len(IMAGE))
    while not queue.exhausted:
        if queue.peek():
            taken.append(queue.ready.popleft().scheduled.due_ns)
            queue.refill()
    queue.close()
    assert taken == list(range(2000))
    assert max(leads) <= MAX_BYTES // len(IMAGE) + DECODERS + 2


def test_a_failure_of_the_reader_is_raised_after_what_it_had_read():
    def failing():
        yield from scheduled_images(1)
        raise FormatError('cut off')

    queue = ReadAhead(failing(), lambda message: b'x', lambda: None, ['/camera'])
    assert wait_until(queue.peek).payload == b'x'
    queue.ready.popleft()
    with pytest.raises(FormatError, match='cut off'):
        wait_until(queue.peek)
    assert not queue.exhausted
