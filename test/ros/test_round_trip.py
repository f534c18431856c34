"""A big robot in miniature, through the recorder's defaults and back out of playback."""

import pytest

from benchmarks.bench_round_trip import round_trip
from benchmarks.traffic import topics_of

pytest.importorskip('rclpy')


@pytest.mark.slow
def test_with_no_arguments_every_message_is_recorded_and_played_back_unchanged(tmp_path):
    whole = dict.fromkeys(topics_of('big_in_miniature'), 1)

    trip = round_trip('big_in_miniature', 2, tmp_path)

    assert {topic: tally.share for topic, tally in trip.recorded.items()} == whole
    assert {topic: tally.share for topic, tally in trip.played.items()} == whole
    assert trip.is_complete
