"""A week of nuisance, restarts and clock steps costs none of three real incidents."""

import pytest

pytest.importorskip('psutil')

from benchmarks.simulated_week import COLLISION, INCIDENTS, MARK, STRAIN, Week, incidents_in
from skelarm_recording import open_recording

KEEP_BYTES = 250_000


@pytest.mark.slow
def test_all_three_incidents_are_kept_and_handed_over_and_the_disk_stays_flat(tmp_path):
    week = Week(tmp_path / 'robot', tmp_path / 'server', step_s=900, keep_size=KEEP_BYTES / 1e9)
    week.run()
    for folder in (week.robot, week.server):
        found = incidents_in(folder)
        assert found.keys() == INCIDENTS.keys()
        assert 'collision' in open_recording(found[COLLISION]).table('/rosout')['msg'].tolist()
        assert open_recording(found[STRAIN]).channel('tau').max() == 80
        assert MARK in open_recording(found[MARK]).marks['text'].tolist()
    saved = len(list(week.server.rglob('*.lac')))
    assert 2 * len(list(week.robot.glob('*.lac'))) < saved < week.nuisance_errors / 4
    assert any(text.startswith('on_saved failed') for text in week.said)
    assert not any('on_saved has not had it' in text for text in week.said)
    assert max(day.disk_bytes for day in week.days) < 1.2 * KEEP_BYTES
