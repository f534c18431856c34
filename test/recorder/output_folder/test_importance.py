"""``keep_size`` and a low disk give up what matters least."""

import shutil
from pathlib import Path

import pytest
from support.harness import Harness

from skelarm_recording.recorder.output_folder.importance import least_important_first
from skelarm_recording.recorder.output_folder.inventory import OwnRecording
from skelarm_recording.recorder.output_folder.retention import Retention
from skelarm_recording.recording.causes import Cause
from skelarm_recording.recording.metadata import Metadata


def recording(name, *causes, awaits=False):
    """Each cause is ``KIND`` or ``KIND SOURCE``."""
    words = [cause.partition(' ') for cause in causes]
    stored = [Cause(kind=kind, source=source, text='') for kind, _, source in words]
    return OwnRecording(Path(name), [], 10, Metadata(causes=stored), awaits)


def order(*oldest_first, reserved_bytes=0):
    return ' '.join(own.prefix.name for own in least_important_first(oldest_first, reserved_bytes))


def test_windows_and_repeats_go_before_crashes_and_those_before_incidents():
    assert (
        order(
            recording('episode'),
            recording('crash', 'crash'),
            recording('repeat', 'repeat lidar'),
            recording('window', 'shutdown'),
            recording('newest', 'first arm'),
            recording('later_window', 'shutdown'),
        )
        == 'window later_window repeat crash episode'
    )


def test_what_on_saved_has_not_had_goes_last():
    assert (
        order(
            recording('awaiting_error', 'first arm', awaits=True),
            recording('awaiting_window', 'shutdown', awaits=True),
            recording('handed_over', 'mark'),
            recording('newest', 'mark'),
        )
        == 'handed_over awaiting_window awaiting_error'
    )


def test_a_node_with_endless_new_errors_loses_its_own_but_not_one_that_holds_another():
    noise = [recording(f'noise{number}', 'first tracker') for number in range(3)]
    amid_noise = recording('amid', 'first tracker', 'first bumper')
    assert order(recording('real', 'first arm'), amid_noise, *noise) == 'noise0 noise1 real amid'


@pytest.mark.parametrize(('reserved_bytes', 'expected'), [(30, 'error a b'), (10, 'a b error')])
def test_marks_go_after_errors_unless_they_take_over(reserved_bytes, expected):
    runs = [recording('a', 'mark'), recording('b', 'mark'), recording('error', 'first arm')]
    assert order(*runs, recording('c', 'mark'), reserved_bytes=reserved_bytes) == expected


def test_the_newest_crash_stays_beside_the_newest_incident_and_a_lone_window_too():
    assert order(recording('error', 'first arm'), recording('crash', 'crash')) == ''
    assert order(recording('a', 'shutdown'), recording('b', 'shutdown')) == 'a'


def save(folder, name, is_marked):
    harness = Harness(folder, output=str(folder / name), black_box=1, formats=('lac',)).move(
        1, 2, rate=10
    )
    if is_marked:
        harness.recorder.mark('look')()
    harness.recorder.close('the recorder was shut down')


def names_in(folder):
    return sorted(path.stem for path in folder.glob('*.lac'))


def test_restarts_do_not_push_out_a_mark(tmp_path):
    save(tmp_path, 'marked', is_marked=True)
    retention = Retention(2.5 * (tmp_path / 'marked.lac').stat().st_size / 1e9, lambda *_: None)
    for number in range(3):
        save(tmp_path, f'window{number}', is_marked=False)
        retention.enforce(tmp_path)
    assert names_in(tmp_path) == ['marked', 'window2']


def test_a_disk_that_another_program_fills_costs_an_incident_only_for_a_new_one(tmp_path):
    for name in 'abc':
        save(tmp_path, name, is_marked=True)
    save(tmp_path, 'window', is_marked=False)
    more_than_is_free = shutil.disk_usage(tmp_path).total / 1e9
    retention = Retention(1.0, lambda *_: None, min_free_space=more_than_is_free)
    for _ in range(2):
        retention.enforce(tmp_path)
        assert names_in(tmp_path) == ['a', 'b', 'c']
    with (tmp_path / 'a.lac').open('ab') as file:  # So that one is enough, to the byte.
        file.write(bytes(512))
    save(tmp_path, 'd', is_marked=True)
    for _ in range(2):
        retention.enforce(tmp_path)
        assert names_in(tmp_path) == ['b', 'c', 'd']
