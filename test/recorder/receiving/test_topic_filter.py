"""Which topics are recorded, and how the files name the others."""

import pytest
from support.harness import Harness
from support.processes import wait_until

from skelarm_recording.recorder.receiving.topic_filter import UNDECIDED, TopicFilter
from skelarm_recording.writing.settings import RecorderSettings

COMPRESSED = 'sensor_msgs/msg/CompressedImage'
PACKED_CLOUD = 'point_cloud_interfaces/msg/CompressedPointCloud2'
DESCRIPTIONS = {
    '/tf_static': 'tf2_msgs/msg/TFMessage',
    '/robot_description': 'std_msgs/msg/String',
}
GRAPH = {
    **DESCRIPTIONS,
    '/joint_states': 'sensor_msgs/msg/JointState',
    '/rosout': 'rcl_interfaces/msg/Log',
    '/a/image/compressed': COMPRESSED,
    '/a/image/theora': 'theora_image_transport/msg/Packet',
    '/a/image': 'sensor_msgs/msg/Image',
    '/a/camera_info': 'sensor_msgs/msg/CameraInfo',
    '/b/image/compressedDepth': COMPRESSED,
    '/b/image/compressed': COMPRESSED,
    '/b/depth/compressed': COMPRESSED,
    '/b/depth/compressedDepth': COMPRESSED,
    '/c/left': COMPRESSED,
    '/c/right': COMPRESSED,
    '/points/draco': PACKED_CLOUD,
    '/points/zstd': PACKED_CLOUD,
    '/points': 'sensor_msgs/msg/PointCloud2',
    '/dock/_action/status': 'action_msgs/msg/GoalStatusArray',
}


def decided(choice, graph):
    """Return the reason to leave out each topic, once no camera awaits its raw topic."""

    def reasons():
        found = {name: choice.reason_to_leave_out(name, graph) for name in graph}
        return UNDECIDED not in found.values() and found

    return wait_until(reasons)


@pytest.mark.parametrize(
    ('settings', 'expected'),
    [
        (
            {},
            '/joint_states /rosout /a/image /a/camera_info /b/image/compressed '
            '/b/depth/compressedDepth /c/left /c/right /points',
        ),
        ({'topics': ('rosout', '/c/*')}, '/rosout /c/left /c/right'),
        ({'topics': ('/a/image/compressed',)}, '/a/image/compressed /a/camera_info'),
        (
            {'exclude': ('/a/image', '/points', '/[bc]/*'), 'actions': ('/dock',)},
            '/joint_states /rosout /a/image/compressed /a/camera_info /points/zstd '
            '/dock/_action/status',
        ),
        ({'all': True}, ' '.join(GRAPH)),
    ],
)
def test_the_topics_chosen(settings, expected):
    reasons = decided(TopicFilter(RecorderSettings(**settings)), GRAPH)
    assert {name for name in GRAPH if not reasons[name]} == {*expected.split(), *DESCRIPTIONS}


def test_the_raw_topic_is_taken_though_a_plugin_was_advertised_first():
    choice = TopicFilter(RecorderSettings())
    assert not choice.matches('/a/image/compressed', {'/a/image/compressed': COMPRESSED})
    assert choice.matches('/a/image', GRAPH)
    assert not choice.matches('/a/image/compressed', GRAPH)


def test_a_camera_that_returns_without_its_raw_topic_is_taken_compressed():
    choice = TopicFilter(RecorderSettings())
    assert choice.matches('/a/image', GRAPH)
    assert decided(choice, {'/a/image/compressed': COMPRESSED}) == {'/a/image/compressed': ''}


def test_every_part_episode_and_snapshot_names_what_is_left_out(tmp_path):
    reasons = {'/a/image/theora': 'another transport of /a/image'}
    harness = Harness(tmp_path, split_duration=1, formats=('lac', 'sklog', 'mcap'))
    harness.recorder.note_left_out(reasons)
    harness.recorder.note_system(['/driver'], [])
    harness.move(1, 2.5).save()
    harness.recorder.start()
    harness.move(3, 3.5).save('run_2.lac')
    box = Harness(tmp_path, output=str(tmp_path / 'box'), black_box=1)
    box.recorder.note_left_out(reasons)
    box.move(1, 5).snapshot('box.lac')
    box.recorder.close('the test ended')
    for name in ('run', 'run.sklog.npz', 'run-part2.lac', 'run_2.lac', 'box.lac'):
        assert harness.open(name).metadata.system['left_out'] == reasons, name
