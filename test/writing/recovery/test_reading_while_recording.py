"""A run is read while its recorder goes on, and while that finishes it."""

from pathlib import Path

import pytest
from support.harness import Harness

from skelarm_recording import open_recording
from skelarm_recording.formats.unfinished import BAG

pytestmark = pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning')


@pytest.mark.parametrize('kind', ['lac', 'mcap', 'bag'])
def test_a_run_that_was_opened_can_be_read_after_its_recorder_has_ended(tmp_path, kind):
    # Each tick ends a chunk, so there are more of them than a reader keeps in memory.
    harness = Harness(tmp_path, formats=(kind,)).move(1, 2, tick_every=10).at(3).settle()
    with open_recording(tmp_path / 'run') as run:
        harness.move(3, 4).recorder.stop()()
        positions = [values[0] for values in run.table('/joint_states')['position']]
    assert positions == pytest.approx([1 + step / 100 for step in range(100)])


@pytest.mark.parametrize('kind', ['lac', 'mcap', 'bag'])
def test_the_folder_of_a_part_stands_for_it_once_it_is_finished(tmp_path, kind):
    """The folder may have been listed a moment before."""
    harness = Harness(tmp_path, formats=(kind,)).move(1, 2).at(3).settle()
    harness.recorder.split()()
    harness.move(3, 3.5).recorder.stop()()
    for name, count in (('run.unfinished', 100), ('run-part2.unfinished', 50)):
        with open_recording(tmp_path / name) as part:
            assert len(part.table('/joint_states')) == count


def test_a_bag_opens_that_grows_after_its_size_was_taken(tmp_path, monkeypatch):
    harness = Harness(tmp_path, formats=('mcap',)).move(1, 2).at(3).settle()
    bag = tmp_path / 'run.unfinished' / BAG
    earlier = bag.stat()
    harness.move(3, 4).settle()
    stat = Path.stat
    monkeypatch.setattr(
        Path, 'stat', lambda path, **options: earlier if path == bag else stat(path, **options)
    )
    with open_recording(bag) as run:
        assert len(run.table('/joint_states')) == 100
    harness.recorder.stop()()
