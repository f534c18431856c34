"""``dropped_frames``, which only the health reports of earlier releases have."""

import numpy as np

from skelarm_recording import StateLog, open_recording


def old_log(path, dropped_frames, part=1):
    stored = {
        'version': 1,
        'recording_id': 'old',
        'part': part,
        'start_ns': part * 10**9,
        'health': {'topics': {}, 'dropped_frames': dropped_frames, 'problems': []},
    }
    log = StateLog(extra={'skelarm_recording': stored})
    log.record(0.0, q=np.zeros(2))
    log.save(path)
    return path


def test_check_holds_dropped_frames_to_max_drops(tmp_path, run_cli):
    path = old_log(tmp_path / 'run.sklog.npz', dropped_frames=3)
    assert run_cli('check', path, '--max-drops', 2).code == 1
    assert run_cli('check', path, '--max-drops', 3).code == 0


def test_a_selection_keeps_the_dropped_frames(tmp_path, run_cli):
    path = old_log(tmp_path / 'run.sklog.npz', dropped_frames=3)
    run_cli('convert', path, tmp_path / 'copy.sklog.npz', '--topics', 'q')
    assert open_recording(tmp_path / 'copy.sklog.npz').metadata.health['dropped_frames'] == 3


def test_the_dropped_frames_of_parts_are_summed(tmp_path):
    old_log(tmp_path / 'run.sklog.npz', dropped_frames=3)
    old_log(tmp_path / 'run-part2.sklog.npz', dropped_frames=4, part=2)
    assert open_recording(tmp_path / 'run').metadata.health['dropped_frames'] == 7
