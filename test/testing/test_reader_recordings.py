import json
import subprocess
import sys

import numpy as np
import pytest
from support.harness import import_values
from support.scenes import arm_recording, picture

from skelarm_recording import open_recording
from skelarm_recording.demo.robot import simulate
from skelarm_recording.formats.rrd import write_rrd
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import POINT_CLOUD, TF_MESSAGE, Topic
from skelarm_recording.messages.values import make_header
from skelarm_recording.testing import reader
from skelarm_recording.writing.settings import RecorderSettings

REPORT = Topic(
    '/report', 'acme_msgs/msg/Report', 'int64 id\nstring mode\nfloat64[2] load\nbool ok'
)
WITH_NO_ROS_OR_RERUN = """
import json, sys
sys.modules.update(dict.fromkeys(['rclpy', 'rerun', 'pyarrow', 'rosbags']))
from skelarm_recording import open_recording
from skelarm_recording.testing import reader
lac, log, csv = sys.argv[1:]
loads = [reader.get_column(path, '/report:Report:load')[1].tolist() for path in (lac, log)]
ids = reader.get_column(lac, '/report:Report:id')[1].tolist()
modes = open_recording(lac).table('/report')['mode'].tolist()
from skelarm_recording.cli.main import main
assert main(['convert', lac, csv]) == 0
print(json.dumps([*loads, ids, modes]))
"""


def in_format(ending, folder, tmp_path):
    if ending != '.rrd':
        return folder / f'run{ending}'
    pytest.importorskip('rerun')
    write_rrd(open_recording(folder / 'run.lac'), tmp_path / 'run.rrd')
    return tmp_path / 'run.rrd'


@pytest.fixture(scope='module')
def custom_run(tmp_path_factory):
    """Three reports, transforms and clouds, 0.1 s apart, sampled at 50 Hz."""
    folder = tmp_path_factory.mktemp('custom')
    messages = []
    axes = [{'name': x, 'offset': 4 * i, 'datatype': 7, 'count': 1} for i, x in enumerate('xyz')]
    for n in range(3):
        header = make_header(stamp := 10**9 + n * 10**8, 'odom')
        report = {'id': 2**60 + n, 'mode': f'm{n}', 'load': np.array([n, 0.5]), 'ok': n == 1}
        pose = {
            'translation': {'x': float(n), 'y': 0.0, 'z': 0.0},
            'rotation': {'x': 0.0, 'y': 0.0, 'z': 0.0, 'w': 1.0},
        }
        links = [{'header': header, 'child_frame_id': 'base', 'transform': pose}]
        points = np.arange(3 * (n + 2), dtype=np.float32)
        cloud = {'header': header, 'height': 1, 'width': n + 2, 'fields': axes, 'is_dense': True}
        cloud |= {'is_bigendian': False, 'point_step': 12, 'row_step': points.nbytes}
        messages += [
            ('/report', stamp, report),
            ('/tf', stamp, {'transforms': links}),
            ('/points', stamp, {**cloud, 'data': points.view(np.uint8)}),
        ]
    topics = [REPORT, standard_topic('/tf', TF_MESSAGE), standard_topic('/points', POINT_CLOUD)]
    outputs = {'lac': folder / 'run.lac', 'sklog': folder / 'run.sklog.npz'}
    import_values(outputs, topics, messages, RecorderSettings(all=True, rate=50))
    return folder


@pytest.mark.parametrize('ending', ['.lac', '.sklog.npz', '.rrd'])
def test_one_test_asserts_on_every_format(demo_run, tmp_path, ending):
    run = reader.load(in_format(ending, demo_run, tmp_path))
    sent = {(topic, stamp): values for topic, stamp, values in simulate(1.0)}
    half_second = 510_000_000
    assert reader.get_timelines(run) == ['sim_time']
    assert {'/joint_states', '/tip_pose', '/q/elbow'} <= set(reader.get_entity_paths(run))
    table = reader.to_dataframe(run, ['/joint_states', '/tip_pose', '/q/**'], 'sim_time', 0.1)
    row = table.iloc[5]
    q = sent['/joint_states', half_second]['position']
    position = sent['/tip_pose', half_second]['pose']['position']
    assert row['sim_time'] == 0.5
    assert row['/q/elbow:Scalars:scalars'] == q[1]
    assert row['/joint_states:JointState:position'].tolist() == q.tolist()
    assert row['/tip_pose:PoseStamped:pose.position.x'] == position['x']
    assert row['/tip_pose:Transform3D:translation'] == pytest.approx(list(position.values()))
    times, positions = reader.get_column(run, '/joint_states:JointState:position')
    assert positions.shape == (len(times), 3)
    assert reader.get_message_count(run, 'joint_states') == len(times) >= 150


@pytest.mark.parametrize('ending', ['.lac', '.sklog.npz', '.rrd'])
def test_a_slow_topic_has_a_row_per_message_and_not_per_frame(custom_run, tmp_path, ending):
    run = reader.load(in_format(ending, custom_run, tmp_path))
    times, flags = reader.get_column(run, '/report:Report:ok')
    assert times.tolist() == [0, 0.1, 0.2]
    assert flags.tolist() == [False, True, False]
    assert reader.get_message_count(run, '/report') == 3


@pytest.mark.parametrize('ending', ['.lac', '.rrd'])
def test_text_large_integers_transforms_and_clouds_are_columns(custom_run, tmp_path, ending):
    run = reader.load(in_format(ending, custom_run, tmp_path))
    assert reader.get_final_message(run, '/report:Report:id') == 2**60 + 2
    assert reader.get_column(run, '/report:Report:mode')[1].tolist() == ['m0', 'm1', 'm2']
    assert reader.get_final_message(run, '/tf/base:Transform3D:translation').tolist() == [2, 0, 0]
    assert reader.get_final_message(run, '/tf/base:Transform3D:parent_frame') == 'odom'
    _, clouds = reader.get_column(run, '/points:Points3D:positions')
    assert [cloud.shape for cloud in clouds] == [(2, 3), (3, 3), (4, 3)]
    assert clouds[0].tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.slow
def test_a_custom_message_is_read_by_name_and_exported_with_no_ros(custom_run, tmp_path):
    paths = (custom_run / 'run.lac', custom_run / 'run.sklog.npz', tmp_path / 'run.csv')
    command = [sys.executable, '-c', WITH_NO_ROS_OR_RERUN, *paths]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    loads = [[0, 0.5], [1, 0.5], [2, 0.5]]
    expected = [loads, loads, [2**60, 2**60 + 1, 2**60 + 2], ['m0', 'm1', 'm2']]
    assert json.loads(done.stdout.splitlines()[-1]) == expected
    assert 'report.load.0' in paths[2].read_text()


@pytest.mark.slow
def test_a_custom_field_is_plotted_by_name(custom_run, tmp_path, run_cli):
    pytest.importorskip('matplotlib')
    words = (
        'plot',
        custom_run / 'run.lac',
        '--channels',
        'report.load*',
        '-o',
        tmp_path / 'a.svg',
    )
    assert run_cli(*words).code == 0
    assert 'report.load' in (tmp_path / 'a.svg').read_text()


def test_channels_records_and_cameras_of_a_run_with_no_topics():
    run = reader.load(arm_recording())
    assert reader.get_columns(run, '/q/elbow joint') == ['/q/elbow\\ joint:Scalars:scalars']
    assert reader.get_final_message(run, '/q/elbow joint:Scalars:scalars') == 1.9
    assert reader.get_final_message(run, '/gain:Scalars:scalars').tolist() == [76, 77, 78, 79]
    assert reader.get_final_message(run, '/pose:Transform3D:translation').tolist() == [1.9, 3.8, 0]
    times, modes = reader.get_column(run, '/control:Record:mode')
    assert times.tolist() == [0.2, 0.9]
    assert modes.tolist() == ['go', 'stop']
    assert reader.get_final_message(run, '/cam:Image:buffer').tolist() == [*picture(4).flat]
    assert reader.get_message_count(run, '/depth') == 5
    table = reader.to_dataframe(run, '/control', step=0.3)
    assert table['/control:Record:speed'].tolist() == [1, 0.5, 0.5, 0.5]


def test_changing_an_answer_does_not_change_the_next():
    run = reader.load(arm_recording())
    for array in reader.get_column(run, '/x:Scalars:scalars'):
        array[:] = -1
    reader.to_dataframe(run, '/pose').iloc[0, -1][:] = -1
    assert [x[0] for x in reader.get_column(run, '/x:Scalars:scalars')] == [0, 0]
    assert reader.get_column(run, '/pose:Transform3D:translation')[1][0].tolist() == [0, 0, 0]


def test_skelarms_own_log_reads_as_scalars(shared):
    folder = shared / 'reference' / 'sklog'
    q = json.loads((folder / 'reach.expected.json').read_text())['arrays']['q']
    table = reader.to_dataframe(folder / 'reach.sklog.npz', '/q/**')
    assert len(table) == 51
    assert table.iloc[-1, 1:].tolist() == q['last']
