import numpy as np
import pytest
from support.harness import import_values
from support.played import MS, START, TOPICS, joints, pose, static_frame

from skelarm_recording import Recording, open_recording
from skelarm_recording.messages.images.pixels import image_to_array
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import default_values, header_stamp_ns, to_json
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.writing.settings import RecorderSettings

NAN = np.nan


def state_log(tmp_path, entries, **extra_topics):
    """Record messages at 100 Hz, and open only the state log."""
    known = {**TOPICS, **{f'/{name}': topic for name, topic in extra_topics.items()}}
    topics = [known[name] for name in dict.fromkeys(entry[0] for entry in entries)]
    path = tmp_path / 'run.sklog.npz'
    ordered = sorted(entries, key=lambda entry: entry[1])
    import_values({'sklog': path}, topics, ordered, RecorderSettings(rate=100.0))
    return open_recording(path)


def as_json(recording, topic):
    return [to_json(message.values) for message in recording.messages(topic)]


def plain(meta=None, times=None, **channels):
    arrays = {name: np.array(values, float) for name, values in channels.items()}
    times = np.arange(len(next(iter(arrays.values())))) / 10 if times is None else times
    return Recording(ArrayFrames(times, arrays, meta))


def test_each_value_is_sent_once_with_its_stamp_and_none_before_the_first_or_in_a_gap(tmp_path):
    sent = [joints(ms) for ms in (0, 33, 66, 900)]
    poses = [pose(ms) for ms in (204, 457)]
    recording = state_log(tmp_path, [*sent, *poses])
    assert len(recording) > 80
    assert as_json(recording, '/joint_states') == [to_json(entry[2]) for entry in sent]
    assert as_json(recording, '/pose') == [to_json(entry[2]) for entry in poses]
    assert [m.receive_ns - START for m in recording.messages('/pose')] == [210 * MS, 460 * MS]


def test_two_publishers_of_joints_get_their_own_messages_back(tmp_path):
    sent = [joints(0), joints(12, ['grip']), joints(15), joints(40, ['grip'])]
    assert as_json(state_log(tmp_path, sent), '/joint_states') == [to_json(e[2]) for e in sent]


def test_latched_topics_come_first_whole_and_latched(tmp_path):
    frames = [static_frame(-5, 'lidar'), static_frame(-4, 'camera')]
    recording = state_log(tmp_path, [*frames, joints(0), joints(10)])
    assert recording.topics['/tf_static'].latched
    assert [m.topic for m in recording.messages()][:3] == [*['/tf_static'] * 2, '/joint_states']
    assert as_json(recording, '/tf_static') == [to_json(entry[2]) for entry in frames]


def test_other_joint_topics_and_integer_fields_keep_their_types(tmp_path):
    battery = standard_topic('/battery', 'sensor_msgs/BatteryState')
    charge = {**default_values(battery.schema), 'header': joints(20)[2]['header']}
    charge.update(voltage=12.5, power_supply_status=2, present=True, location='rear')
    target = ('/targets', *joints(10, ['b'])[1:])
    recording = state_log(
        tmp_path,
        [joints(0), target, ('/battery', START + 20 * MS, charge), joints(30)],
        battery=battery,
        targets=standard_topic('/targets', 'sensor_msgs/JointState'),
    )
    assert as_json(recording, '/targets') == [to_json(target[2])]
    assert as_json(recording, '/battery') == [to_json(charge)]


def test_missing_joints_are_left_out_and_an_all_nan_field_is_sent_empty():
    recording = plain(q=[[NAN, NAN], [1, NAN], [2, 3]], dq=[[NAN, NAN]] * 2 + [[4, NAN]])
    first, second = (message.values for message in recording.messages())
    assert first['name'] == ['j1']
    assert list(first['position']) == [1]
    assert len(first['velocity']) == 0
    np.testing.assert_array_equal(second['velocity'], [4, NAN])
    assert header_stamp_ns(first) == 100 * MS


def test_other_channels_become_number_topics_with_legal_distinct_names():
    recording = plain(**{'left.wheel': [1], 'left/wheel': [2], '3d é': [np.eye(2)], 'clock': [5]})
    values = {message.topic: message.values for message in recording.messages()}
    assert list(values) == ['/left/wheel', '/left/wheel_2', '/n3d_', '/clock_2']
    assert values['/left/wheel_2'] == {'data': 2.0}
    assert [dim['stride'] for dim in values['/n3d_']['layout']['dim']] == [4, 2]


def test_reading_from_a_time_and_backwards_across_blocks():
    recording = plain(x=np.arange(100))
    recording.grid.block_rows = lambda names: 8
    log = recording.log
    assert [m.values['data'] for m in log.read(['/x'], 9700 * MS)] == [97, 98, 99]
    assert [m.values['data'] for m in log.before('/x', 2000 * MS)] == list(range(19, -1, -1))
    assert log.count('/x') == 100
    assert log.span_ns() == (0, 9900 * MS)


def test_times_that_fall_back_or_are_missing_keep_the_frames_in_order():
    recording = plain(times=[NAN, 1, 0.5, NAN, 2], x=range(5))
    found = [(m.receive_ns // MS, m.values['data']) for m in recording.messages()]
    assert found == [(1000, 0), (1000, 1), (1000, 2), (1000, 3), (2000, 4)]


def test_an_empty_recording_has_no_messages():
    assert list(Recording().messages()) == []
    assert Recording().log.span_ns() is None


def test_a_log_of_skelarm_plays_as_joint_states(shared):
    recording = open_recording(shared / 'reference/sklog/reach.sklog.npz')
    sent = [message.values for message in recording.messages('/joint_states')]
    assert sent[0]['name'] == ['j1', 'j2']
    for field, channel in (('position', 'q'), ('velocity', 'dq'), ('effort', 'tau')):
        np.testing.assert_array_equal([v[field] for v in sent], recording.channel(channel))


def test_an_archive_of_lac_data_plays_as_pose_imu_and_images(shared):
    recording = open_recording(shared / 'reference/lac/two_cameras_png.lac')
    last = {message.topic: message.values for message in recording.messages()}
    x, y, z, w = last['/pose']['pose']['orientation'].values()
    angles = {
        'roll': np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        'pitch': np.arcsin(2 * (w * y - z * x)),
        'yaw': np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    }
    assert angles == pytest.approx({name: recording.channel(name)[-1] for name in angles})
    assert last['/imu']['angular_velocity']['z'] == recording.channel('gyro_z')[-1]
    assert last['/imu']['orientation_covariance'][0] == -1
    assert any(camera.has_semantic for camera in recording.cameras.values())
    for name, camera in recording.cameras.items():
        np.testing.assert_array_equal(image_to_array(last[f'/{name}/image_raw']), camera[-1])
        if camera.has_semantic:
            labels = image_to_array(last[f'/{name}/semantic'])
            np.testing.assert_array_equal(labels, camera.semantic(len(camera) - 1))


@pytest.mark.parametrize(
    ('name', 'library'), [('hdf5/reach.h5', 'h5py'), ('rrd/sim_run.rrd', 'rerun')]
)
def test_episode_and_rerun_files_give_messages_that_fit_their_types(shared, name, library):
    pytest.importorskip(library)
    recording = open_recording(shared / 'reference' / name)
    messages = list(recording.messages())
    assert len(messages) >= len(recording) > 0
    for message in messages:
        fields = recording.topics[message.topic].schema.fields
        assert list(message.values) == [field.name for field in fields]
