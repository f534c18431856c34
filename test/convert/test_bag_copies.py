"""A copy of a bag has all that the bag had, and its ``custom_data`` are its labels."""

import shutil
import sqlite3

import pytest
import yaml
from support.bags import Messages

from skelarm_recording import open_recording

mcap_reader = pytest.importorskip('mcap.reader')
mcap_writer = pytest.importorskip('mcap.writer')

ROS2 = Messages()
HASH = 'RIHS01_' + 'ab' * 32
CUSTOM_DATA = {'site': 'dock: 3', 'version': '1.10', 'tries': '2', 'ok': 'true', 'none': ''}
LABELS = {'site': 'dock: 3', 'version': '1.10', 'tries': 2, 'ok': True, 'none': ''}
QOS = {
    'history': 1,
    'depth': 7,
    'reliability': 2,
    'durability': 2,
    'deadline': {'sec': 1, 'nsec': 5},
    'lifespan': {'sec': 2, 'nsec': 0},
    'liveliness': 3,
    'liveliness_lease_duration': {'sec': 3, 'nsec': 0},
    'avoid_ros_namespace_conventions': False,
}


def write_rich_mcap(path):
    with path.open('wb') as file:
        writer = mcap_writer.Writer(file)
        writer.start('ros2')
        schema = writer.register_schema('std_msgs/msg/String', 'ros2msg', b'string data\n')
        about = {
            'offered_qos_profiles': yaml.dump([QOS], sort_keys=False),
            'topic_type_hash': HASH,
        }
        channel = writer.register_channel('/note', 'cdr', schema, about)
        for number in range(3):
            data = ROS2.serialised(ROS2.text(f'line {number}'))
            writer.add_message(channel, 1000 + number, data, 900 + number, sequence=40 + number)
        writer.add_metadata('calibration', {'camera': 'left', 'fx': '612.3'})
        writer.add_attachment(5, 6, 'map.pgm', 'image/x-portable-graymap', b'P5 the map')
        described = {'version': 8, 'custom_data': CUSTOM_DATA, 'ros_distro': 'jazzy'}
        writer.add_metadata('rosbag2', {'serialized_metadata': yaml.dump(described)})
        writer.finish()
    return path


def all_of(path):
    """Return what the mcap library finds in a file, through its indexes."""
    with path.open('rb') as file:
        reader = mcap_reader.make_reader(file, validate_crcs=True)
        records = {record.name: record.metadata for record in reader.iter_metadata()}
        described = yaml.safe_load(records['rosbag2']['serialized_metadata'])
        (channel,) = reader.get_summary().channels.values()
        return {
            'messages': [
                (message.log_time, message.publish_time, message.sequence, message.data)
                for _, _, message in reader.iter_messages()
            ],
            'hash': channel.metadata['topic_type_hash'],
            'qos': yaml.safe_load(channel.metadata['offered_qos_profiles']),
            'calibration': records['calibration'],
            'attachments': list(reader.iter_attachments()),
            'custom_data': described['custom_data'],
            'ros_distro': described['ros_distro'],
        }


def stated(folder):
    return yaml.safe_load((folder / 'metadata.yaml').read_text())['rosbag2_bagfile_information']


def test_a_copy_of_a_copy_has_all_that_the_file_had(tmp_path, run_cli):
    source = write_rich_mcap(tmp_path / 'in.mcap')
    assert run_cli('convert', source, tmp_path / 'bag', '--to', 'bag').code == 0
    done = run_cli('convert', tmp_path / 'bag', tmp_path / 'out.mcap')
    assert done.code == 0
    assert 'left out' not in done.err
    assert all_of(tmp_path / 'out.mcap') == all_of(source)
    (topic,) = stated(tmp_path / 'bag')['topics_with_message_count']
    assert topic['topic_metadata']['type_description_hash'] == HASH
    assert stated(tmp_path / 'bag')['custom_data'] == CUSTOM_DATA


def test_labelling_a_copy_keeps_its_attachments_and_records(tmp_path, run_cli):
    source = write_rich_mcap(tmp_path / 'in.mcap')
    run_cli('convert', source, tmp_path / 'out.mcap')
    assert run_cli('label', tmp_path / 'out.mcap', 'tries=3').code == 0
    expected = {**all_of(source), 'custom_data': {**CUSTOM_DATA, 'tries': '3'}}
    assert all_of(tmp_path / 'out.mcap') == expected


def test_a_damaged_attachment_is_named_and_not_copied(tmp_path, run_cli):
    source = write_rich_mcap(tmp_path / 'in.mcap')
    source.write_bytes(source.read_bytes().replace(b'the map', b'the mop'))
    assert 'damaged attachment' in run_cli('convert', source, tmp_path / 'out.mcap').err
    assert all_of(tmp_path / 'out.mcap')['attachments'] == []


@pytest.mark.filterwarnings('ignore:.*attachments are left out')
def test_custom_data_and_type_hashes_come_back_from_an_archive(tmp_path, run_cli):
    done = run_cli('convert', write_rich_mcap(tmp_path / 'in.mcap'), tmp_path / 'run.lac')
    assert 'left out: calibration' in done.err
    with open_recording(tmp_path / 'run.lac') as run:
        assert run.metadata.labels == LABELS
        assert run.topics['/note'].type_hash == HASH
    run_cli('convert', tmp_path / 'run.lac', tmp_path / 'bag', '--to', 'bag')
    assert stated(tmp_path / 'bag')['custom_data'] == CUSTOM_DATA


@pytest.mark.parametrize('storage', ['mcap', 'sqlite3'])
def test_label_changes_only_the_custom_data_of_another_writers_bag(tmp_path, run_cli, storage):
    bag = ROS2.write(tmp_path / 'bag', ROS2.ramp(3), storage)
    (file,) = bag.glob('bag.*')
    before = stated(bag)
    content = file.read_bytes()
    assert run_cli('label', bag, 'success=true', 'gone=1').code == 0
    assert run_cli('label', file, 'gone=', 'who=Zoë').code == 0
    assert stated(bag) == {**before, 'custom_data': {'success': 'true', 'who': 'Zoë'}}
    assert file.read_bytes() == content
    for path in (bag, file):
        with open_recording(path) as run:
            assert run.metadata.labels == {'success': True, 'who': 'Zoë'}


def test_a_database_that_has_left_its_folder_has_its_custom_data(tmp_path):
    bag = ROS2.write(tmp_path / 'bag', ROS2.ramp(3), 'sqlite3')
    alone = shutil.move(next(bag.glob('*.db3')), tmp_path / 'alone.db3')
    database = sqlite3.connect(alone)
    with database:
        text = yaml.dump({'custom_data': CUSTOM_DATA})
        database.execute('INSERT INTO metadata (metadata_version, metadata) VALUES (9, ?)', [text])
    database.close()
    with open_recording(alone) as run:
        assert run.metadata.labels == LABELS


def test_a_bag_with_malformed_metadata_is_not_labelled(tmp_path, run_cli):
    bag = ROS2.write(tmp_path / 'bag', ROS2.ramp(3))
    (bag / 'metadata.yaml').write_text('rosbag2_bagfile_information: [')
    done = run_cli('label', bag, 'a=1')
    assert done.code == 1
    assert 'metadata.yaml is malformed' in done.err
    assert (bag / 'metadata.yaml').read_text() == 'rosbag2_bagfile_information: ['
