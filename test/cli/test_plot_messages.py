"""What ``plot`` and ``info`` take from messages: poses, elements and latency."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from support.harness import import_values
from support.played import MS, START, joints, text
from support.transforms import TOPICS, tf, yaw

from skelarm_recording import open_recording
from skelarm_recording.analysis.listing import summary
from skelarm_recording.analysis.plotting.message_lines import message_lines, message_name
from skelarm_recording.messages.values import default_values, make_header
from skelarm_recording.writing.settings import RecorderSettings

pytest.importorskip('matplotlib')


def scan(ms):
    ranges = np.full(2000 if ms != 30 else 5, ms, np.float32)
    values = {**default_values(TOPICS['/scan'].schema), 'ranges': ranges}
    header = make_header(START + ms * MS, 'laser')
    return '/scan', START + (ms + ms // 5 % 3) * MS, {**values, 'header': header}


@pytest.fixture(scope='module')
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp('plot') / 'run.lac'
    ticks = range(0, 1000, 5)
    entries = [*map(scan, ticks), *map(joints, ticks), text('/event', 5, 'go')]
    entries += (tf(ms, 'map', 'tool', (ms, 0, ms % 7), yaw(ms / 100)) for ms in ticks)
    pitches = {ms: (0, np.sin(ms / 200), 0, np.cos(ms / 200)) for ms in ticks}
    entries += (tf(ms, 'tool', 'wheel', turn=turn) for ms, turn in pitches.items())
    entries.sort(key=lambda entry: entry[1])
    import_values({'lac': path}, TOPICS.values(), entries, RecorderSettings(all=True))
    return path


def test_lines_have_every_message(path):
    with open_recording(path) as run:
        wanted = 'scan.ranges[1540]', 'latency.scan', 'latency.tf'
        names = [message_name(run, text) for text in wanted]
        *pose, element, latency, of_tf = message_lines(run, run, ['map:tool'], names).lines
        assert [message_name(run, text) for text in ('action[0]', 'tau:*', 'q')] == [None] * 3
    ticks = np.arange(0, 1000, 5)
    np.testing.assert_allclose(element.times, ticks / 1000)
    np.testing.assert_array_equal(element.values, np.where(ticks == 30, np.nan, ticks))
    np.testing.assert_array_equal(element.reference, element.values)
    assert latency.values.tolist() == (ticks // 5 % 3).tolist()
    assert of_tf.values.tolist() == [7] * 2 * len(ticks)
    np.testing.assert_allclose(pose[5].values[:50], pose[5].times[:50] * 10, atol=1e-9)


def test_pitch_goes_on_past_a_quarter_turn(path):
    with open_recording(path) as run:
        *_, roll, pitch, turn = message_lines(run, None, ['tool:wheel'], []).lines
    np.testing.assert_allclose(pitch.values[:50], pitch.times[:50] * 10, atol=1e-9)
    np.testing.assert_allclose([roll.values[:50], turn.values[:50]], 0, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize('channels', [(), ('--channels', 'a', 'latency.scan', 'scan.ranges[-1]')])
def test_a_pose_is_drawn_over_time_and_as_a_path(run_cli, path, tmp_path, channels):
    output = tmp_path / 'out.svg'
    assert run_cli('plot', path, '--tf', 'map:tool', *channels, '-o', output).code == 0
    texts = {each.text for each in ElementTree.parse(output).iterfind('.//{*}text')}
    assert texts >= {'tool in map', 'Path of tool in map', 'x (m)', 'z (m)', 'yaw'}
    others = {'a', '/scan', 'ranges[-1]'}
    assert texts & others == (others if channels else set())


@pytest.mark.parametrize(
    ('flag', 'value', 'cause'),
    [
        ('--tf', 'map', 'TARGET:SOURCE'),
        ('--tf', 'map:tol', 'The tree is:\n  map\n    tool'),
        ('--channels', 'scan.range[3]', 'did you mean scan.ranges'),
        ('--channels', 'scan.ranges[9999]', 'in no message'),
        ('--channels', 'joint_states.name[0]', 'is text'),
        ('--channels', 'latency.event', 'no header stamp'),
        ('--channels', 'latency.lidar', 'nor do the messages of a topic'),
    ],
)
def test_what_cannot_be_drawn_is_refused(run_cli, path, tmp_path, flag, value, cause):
    code, _, errors = run_cli('plot', path, flag, value, '-o', tmp_path / 'out.png')
    assert code == 1, errors
    assert cause in errors, errors
    assert not list(tmp_path.iterdir())


def test_info_shows_the_tree_and_says_when_it_read_only_part(run_cli, path, monkeypatch):
    assert 'tf tree\n  map\n    tool  (/tf)\n      wheel' in run_cli('info', path)[1]
    monkeypatch.setattr(summary, 'TREE_ENDS_S', 0.1)
    assert ' s of /tf give it\n  map\n    tool' in run_cli('info', path)[1]
    tree = json.loads(run_cli('info', path, '--json')[1])['tf']
    assert tree['read_in_part'] == ['/tf']
    assert tree['frames'][1] == {'frame': 'tool', 'parent': 'map', 'source': '/tf', 'depth': 1}
