"""Recordings that overlap, read as one, against a sorted list of their messages."""

import random

import pytest
from support.played import MS, START, recording_of, text

from skelarm_recording.reading.interleaved import interleave


@pytest.fixture(params=range(5))
def mixed(request):
    """A view of four recordings, and the time and text of each of their messages, in order."""
    chance = random.Random(request.param)
    recordings = []
    sent = []
    for number in range(4):
        first_ms = chance.randrange(60)
        times_ms = sorted(chance.choices(range(first_ms, first_ms + 30), k=chance.randrange(12)))
        named = [(ms, f'{number}.{index:02}') for index, ms in enumerate(times_ms)]
        recordings.append(recording_of([text('/event', ms, name) for ms, name in named]))
        sent += named
    return interleave(recordings), sorted(sent)


def seen(messages):
    return [((each.receive_ns - START) // MS, each.values['data']) for each in messages]


def test_messages_come_in_order_of_time(mixed):
    view, sent = mixed
    assert seen(view.messages()) == sent


def test_reading_may_begin_anywhere(mixed):
    view, sent = mixed
    found = view.log.read(['/event'], START + 40 * MS)
    assert seen(found) == [each for each in sent if each[0] >= 40]


def test_earlier_messages_come_newest_first(mixed):
    view, sent = mixed
    found = view.log.before('/event', START + 40 * MS)
    assert seen(found) == [each for each in reversed(sent) if each[0] < 40]
