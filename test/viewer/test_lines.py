"""The lines that the server reads from messages."""

import contextlib

import numpy as np
import pytest
from support.faulty_run import record_faults
from support.harness import Harness, joints

from skelarm_recording import ParameterError, open_recording
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.schema import SEPARATOR
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import default_values
from skelarm_recording.series import line_reader
from skelarm_recording.series.numbers import number_reader
from skelarm_recording.viewer import run_lines


@pytest.fixture(scope='module')
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp('runs')
    record_faults(folder)
    return folder


@contextlib.contextmanager
def lines_of(path, **options):
    with open_recording(path) as recording:
        run = PlottedRun(recording, assume_rate=True, outline=True, **options)
        with contextlib.closing(run_lines.RunLines(run)) as lines:
            yield lines


def whole(lines, *arguments):
    while (found := lines.lines(*arguments)).fraction_read < 1:
        pass
    return found


@pytest.mark.parametrize('name', ['bad.lac', 'bad.mcap'])
def test_blocks_keep_every_message_each_spike_and_each_gap(runs, name, monkeypatch):
    monkeypatch.setattr(line_reader, '_BLOCK_MESSAGES', 330)
    monkeypatch.setattr(line_reader, '_MAX_SAMPLES', 500)
    monkeypatch.setattr(run_lines, 'PARTIAL_REPLY_AFTER_S', 0)
    with lines_of(runs / name) as lines:
        assert 0 < lines.lines(['tau:elbow'], 0, 15, 50).fraction_read < 1
        effort, gyro = whole(lines, ['tau:elbow', 'gyro_x'], 0, 15, 50).measured
        assert len(effort.times) < 160
        assert effort.values.min() == -12.5
        assert gyro.times[np.isnan(gyro.values)] == pytest.approx([4], abs=0.3)
        (angle,) = whole(lines, ['elbow'], 0, 15, 1000).measured
        assert angle.values == pytest.approx(0.5 * np.sin(np.arange(1501) / 100))
        assert angle.times == pytest.approx(np.arange(1501) / 100)


def test_the_last_sample_before_a_gap_is_exact_however_far_back_it_is(runs):
    with lines_of(runs / 'bad.lac') as lines:
        assert lines.last('gyro_x', 4.5, False) == (pytest.approx(4), 0)
        assert lines.last('elbow', 900, False) == pytest.approx((15, 0.5 * np.sin(15)))
        assert lines.last('elbow', -1, False) is None


def test_a_bag_is_not_sampled_for_its_lines(runs):
    with lines_of(runs / 'bad.mcap') as lines:
        whole(
            lines,
            ['elbow', 'imu.orientation.w', 'root_yaw', 'imu.orientation_covariance.4'],
            0,
            15,
            50,
        )
        (age,) = whole(lines, ['age./imu'], 0, 15, 50).measured
        assert np.nanmax(age.values) == pytest.approx(0.9)
        assert not lines.sides[0].recording.grid._sampled


def test_a_command_stands_until_the_next(tmp_path):
    harness = Harness(tmp_path, rate=10, formats=('lac',)).at(1)
    harness.send('/joint_commands', joints({'a': 7}))
    harness.move(1, 9, 10)
    harness.recorder.stop()()
    with lines_of(tmp_path / 'run.lac', command_topic='/joint_commands') as lines:
        (command,) = whole(lines, ['a'], 6, 7, 100).references
    assert command.values.tolist() == [7]
    assert command.is_held is True


def batch_of(kind, *messages):
    topic = standard_topic('/t', kind)
    payloads = [encode(default_values(topic.schema) | own, topic.schema) for own in messages]
    return Batch.received(topic, payloads, 0, 0)


def test_a_transform_or_joint_is_found_by_name_and_a_nested_number_by_place():
    def link(child, x):
        values = default_values(standard_topic('/t', 'geometry_msgs/TransformStamped').schema)
        values['transform']['translation']['x'] = x
        return {**values, 'child_frame_id': child}

    def read(batch, path):
        rows, values = number_reader(batch.topic, path)(batch)
        return dict(zip(rows.tolist(), values[:, 0].tolist(), strict=True))

    messages = [link('a.b', 1)], [link('c', 2)], [link('c', 3), link('a.b', 4)]
    tf = batch_of('tf2_msgs/TFMessage', *({'transforms': own} for own in messages))
    assert read(tf, 'transforms.@a.b.transform.translation.x') == {0: 1, 2: 4}
    arms = batch_of('sensor_msgs/JointState', joints({'a': 1}), joints({'b': 2, 'a': 3}))
    assert read(arms, 'position.@a') == {0: 1, 1: 3}
    for path in ('name.0', 'header', 'position', 'position.x', ''):
        with pytest.raises(ParameterError, match='is no number in /t'):
            read(arms, path)
    nested = Topic('/t', 'a/msg/B', f'Row[] rows\n{SEPARATOR}\nMSG: a/Row\nfloat64[] cells\n')
    payload = encode({'rows': [{'cells': np.zeros(1)}, {'cells': np.arange(3.0)}]}, nested.schema)
    assert read(Batch.received(nested, [payload], 0, 0), 'rows.1.cells.2') == {0: 2}
