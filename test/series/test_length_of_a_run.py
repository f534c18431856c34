"""A run lasts as long as its messages, also when the joints that make its frames stop."""

import contextlib
import json

import pytest
from support.bags import SECOND, START, Messages

from skelarm_recording import list_recordings, open_recording
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.report.page import whole_window
from skelarm_recording.convert.files import ConversionJob, convert
from skelarm_recording.recording.joined import join_parts
from skelarm_recording.viewer.run_lines import RunLines


def write_bag(path, lag_s=0):
    """The joints stop at 18 s, and /arm/state goes on to 36 s."""
    make = Messages()
    entries = make.ramp(181, SECOND // 10)
    for time_ns in range(START, START + 36 * SECOND + 1, SECOND // 2):
        entries.append(('/arm/state', time_ns, make.joints(time_ns, [1, 2])))
    entries.sort(key=lambda entry: entry[1])
    return make.write(path, [(name, t + lag_s * SECOND, own) for name, t, own in entries])


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp('runs')
    write_bag(folder / 'lagging', lag_s=5)
    convert(ConversionJob(write_bag(folder / 'bag'), folder / 'archive.lac', 'lac'))
    return folder


@pytest.mark.parametrize('name', ['bag', 'archive.lac', 'lagging'])
def test_info_the_report_and_the_viewer_go_on_to_the_last_message(folder, name, run_cli):
    summary = json.loads(run_cli('info', folder / name, '--json').out)
    assert summary['duration'] == 36
    assert summary['frames_duration'] == 18
    with open_recording(folder / name) as recording:
        assert whole_window(recording) == (0, 36)
        run = PlottedRun(recording, assume_rate=True, outline=True)
        with contextlib.closing(RunLines(run)) as lines:
            assert lines.span == (0, 36)


@pytest.mark.parametrize('where', [None, 'duration == 36', 'duration == 36 and max(q.a) == 180'])
def test_ls_goes_on_to_the_last_message(folder, where):
    assert list_recordings(folder, where)['duration'].tolist() == [36] * 3


def test_check_takes_the_length_of_the_messages(folder, run_cli):
    assert 'it lasts' not in run_cli('check', folder / 'bag', '--min-duration', 30).out
    assert 'it lasts 36 s' in run_cli('check', folder / 'bag', '--min-duration', 40).out


def test_a_part_after_a_jump_of_the_clock_begins_after_the_last_message(folder):
    with open_recording(folder / 'bag') as first, open_recording(folder / 'bag') as second:
        second.metadata.part = 2
        second.metadata.began_because = 'the clock jumped'
        assert join_parts([first, second], folder).duration() == pytest.approx(72.001)
