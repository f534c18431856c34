"""The whole QoS of a bag's publishers is read, and is in what is made from the bag."""

import pytest
import yaml
from support.harness import Harness

from skelarm_recording import open_recording
from skelarm_recording.formats.bag.qos import merged_qos, offered_qos

NAMED = """\
- history: keep_all
  depth: 0
  reliability: best_effort
  durability: transient_local
  deadline:
    sec: 1
    nsec: 500
  lifespan:
    sec: 0
    nsec: 100000000
  liveliness: manual_by_topic
  liveliness_lease_duration:
    sec: 9223372036
    nsec: 854775807
  avoid_ros_namespace_conventions: false"""
NUMBERED = {
    'history': 2,
    'depth': 0,
    'reliability': 2,
    'durability': 1,
    'deadline': {'sec': 1, 'nsec': 500},
    'lifespan': {'sec': 0, 'nsec': 100_000_000},
    'liveliness': 3,
    'liveliness_lease_duration': {'sec': 9223372036, 'nsec': 854775807},
    'avoid_ros_namespace_conventions': False,
}


@pytest.mark.parametrize(
    'text',
    [
        f'{NAMED}\n{NAMED}',
        yaml.safe_dump([NUMBERED], sort_keys=False) * 2,
        yaml.safe_dump([NUMBERED], sort_keys=False, default_flow_style=None) * 2,
    ],
)
def test_each_spelling_is_read_as_numbers(text):
    reliable, latched, qos = offered_qos(text)
    assert reliable is False
    assert latched is True
    assert yaml.safe_load(qos) == [NUMBERED] * 2


@pytest.mark.parametrize('text', ['', '[]', '\0 - {', '- 7'])
def test_text_with_no_profile_is_unknown_qos(text):
    assert offered_qos(text) == (True, False, '')


def test_a_publisher_that_is_in_two_files_is_listed_once():
    other = NAMED.replace('best_effort', 'reliable')
    merged = yaml.safe_load(merged_qos(NAMED, f'{NAMED}\n{other}'))
    assert merged == [NUMBERED, {**NUMBERED, 'reliability': 1}]


def test_rosbags_reads_the_same_qos_after_a_trip_through_an_archive(shared, tmp_path, run_cli):
    rosbag2 = pytest.importorskip('rosbags.rosbag2')

    def offered(bag):
        with rosbag2.Reader(bag) as reader:
            spoken = (each for each in reader.connections if each.msgcount)
            return {each.topic: each.ext.offered_qos_profiles for each in spoken}

    source = shared / 'public' / 'bags' / 'cdr_test'
    assert run_cli('convert', source, tmp_path / 'run.lac').code == 0
    assert run_cli('convert', tmp_path / 'run.lac', tmp_path / 'bag', '--to', 'bag').code == 0
    assert all(offered(source).values())
    assert offered(tmp_path / 'bag') == offered(source)


def test_unknown_qos_is_exported_as_that_of_an_ordinary_publisher(tmp_path):
    harness = Harness(tmp_path, formats=('mcap',)).move(1, 2)
    harness.send('/robot_description')
    harness.recorder.stop()()
    [profile] = yaml.safe_load(
        open_recording(tmp_path / 'run.mcap').topics['/robot_description'].qos
    )
    assert profile['reliability'] == 1
    assert profile['durability'] == 1
    assert profile['depth'] == 10
