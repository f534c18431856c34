"""The format ``bag``: a rosbag2 folder, which other readers open whatever became of the run."""

import shutil

import pytest
import yaml
from support.harness import Harness, health, image, noise

from skelarm_recording import open_recording
from skelarm_recording.errors import DamageError, RecordingWarning
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recorder.output_folder.retention import Retention
from skelarm_recording.writing.recovery.recover import recover

rosbag2 = pytest.importorskip('rosbags.rosbag2')

RATE = 20


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def stated(bag):
    return yaml.safe_load((bag / 'metadata.yaml').read_text())['rosbag2_bagfile_information']


def times_in(bag):
    """Return the time of each joint message as rosbags reads them, from ``metadata.yaml``."""
    with rosbag2.Reader(bag) as reader:
        found = [(own.topic, time_ns) for own, time_ns, _ in reader.messages()]
        assert reader.message_count == len(found)
    return [round(time_ns / 1e9, 3) for topic, time_ns in found if topic == '/joint_states']


def sent(start, stop):
    return [round(start + step / RATE, 3) for step in range(round((stop - start) * RATE))]


def in_parts(folder, count, **settings):
    """Return a harness that has saved all but the last of some parts of a second each."""
    harness = Harness(folder, **{'formats': ('bag',), **settings}).move(1, 2, RATE)
    for second in range(2, count + 1):
        harness.recorder.split()()
        harness.move(second, second + 1, RATE)
    harness.settle().run_writer.files._finisher.submit(int).result()
    return harness


@pytest.mark.parametrize('compression', ['none', 'zstd'])
def test_a_split_run_is_one_bag_with_a_file_for_each_part(tmp_path, compression, run_cli):
    bag = tmp_path / 'run'
    harness = in_parts(tmp_path, 3, compression=compression)
    assert harness.recorder.files == [str(bag)]
    assert harness.recorder.stop()() == f'saved {bag}'
    assert names_in(tmp_path) == ['run']
    assert names_in(bag) == ['metadata.yaml', 'run_0.mcap', 'run_1.mcap', 'run_2.mcap']
    assert times_in(bag) == sent(1, 4)
    assert (b'zstd' in (bag / 'run_1.mcap').read_bytes()) == (compression == 'zstd')
    assert run_cli('check', bag).code == 0


@pytest.mark.parametrize('compression', ['none', 'zstd'])
def test_a_split_bag_opens_with_its_health_marks_and_pictures(tmp_path, compression, run_cli):
    harness = in_parts(tmp_path, 3, compression=compression)
    harness.send('/image_raw', image(noise(1)))
    harness.recorder.mark('bump')()
    with harness.save('run') as run:
        assert run.metadata.complete is True
        assert health(run, '/joint_states')['stored'] == 60
        assert run.marks['text'].tolist() == ['bump']
        assert (run.cameras['/image_raw'][0] == noise(1)).all()
    assert run_cli('check', tmp_path / 'run').code == 0


def test_the_last_labels_of_a_split_bag_are_its_custom_data(tmp_path):
    harness = in_parts(tmp_path, 3, labels=('site=dock', 'gone=1'))
    harness.recorder.label(['gone=', 'success=true'])
    with harness.save('run') as run:
        assert run.metadata.labels == {'site': 'dock', 'success': True}
    assert stated(tmp_path / 'run')['custom_data'] == {'site': 'dock', 'success': 'true'}


def test_the_same_output_again_makes_another_bag_and_discard_removes_it(tmp_path):
    harness = in_parts(tmp_path, 1)
    harness.recorder.start()()
    harness.move(5, 6, RATE).recorder.split()()
    harness.move(6, 7, RATE).recorder.stop()()
    assert names_in(tmp_path / 'run_2') == ['metadata.yaml', 'run_2_0.mcap', 'run_2_1.mcap']
    harness.recorder.discard()
    assert names_in(tmp_path) == ['run']
    assert times_in(tmp_path / 'run') == sent(1, 2)


def test_a_jump_of_the_clock_begins_a_file_and_the_health_is_counted_once(tmp_path):
    with in_parts(tmp_path, 2).move(1, 1.5, RATE).save('run') as run:
        assert health(run, '/joint_states')['stored'] == len(run.table('/joint_states')) == 50
        assert run.table('/joint_states')['time'].is_monotonic_increasing
    assert [file['message_count'] for file in stated(tmp_path / 'run')['files']] == [20, 20, 10]


@pytest.fixture
def killed(tmp_path):
    """A folder with a bag of two files, and its third part as a kill leaves it."""
    harness = in_parts(tmp_path / 'live', 3, compression='zstd')
    harness.move(4, 5, RATE).settle()
    folder = shutil.copytree(tmp_path / 'live', tmp_path / 'killed')
    harness.recorder.discard()
    assert names_in(tmp_path / 'live') == []
    return folder


def test_a_killed_bag_is_valid_says_what_it_lacks_and_is_completed(killed, run_cli):
    bag = killed / 'run'
    assert times_in(bag) == sent(1, 3)
    with pytest.warns(RecordingWarning, match='run-part3.unfinished'), open_recording(bag) as run:
        assert not run.metadata.complete
    run_cli('label', bag, 'keep=true')
    assert run_cli('recover', bag).out == f'recovered {bag}\n'
    assert names_in(killed) == ['run']
    assert times_in(bag) == sent(1, 5)
    assert stated(bag)['custom_data'] == {'keep': 'true'}


def test_what_is_whole_of_a_damaged_part_joins_the_bag(killed):
    file = killed / 'run-part3.unfinished' / 'bag'
    content = bytearray(file.read_bytes())
    content[content.index(b'zstd') + 40] ^= 1
    file.write_bytes(content)
    with pytest.raises(DamageError):
        recover(file.parent)
    assert times_in(killed / 'run') == sent(1, 3) + sent(4, 5)


def test_a_part_is_not_put_into_another_runs_bag(killed):
    shutil.rmtree(killed / 'run')
    other = in_parts(killed.parent / 'other', 1)
    other.recorder.stop()()
    shutil.move(other.folder / 'run', killed)
    assert recover(killed / 'run-part3.unfinished') == [killed / 'run_2']
    assert times_in(killed / 'run') == sent(1, 2)
    assert times_in(killed / 'run_2') == sent(3, 5)


def test_a_file_that_is_gone_from_the_middle_is_named(tmp_path):
    harness = in_parts(tmp_path, 3)
    (tmp_path / 'run' / 'run_1.mcap').unlink()
    with pytest.warns(RecordingWarning, match='lacks part 2'), harness.save('run') as run:
        assert not run.metadata.complete


def test_each_snapshot_is_a_bag(tmp_path):
    harness = Harness(tmp_path, formats=('bag',), black_box=1).move(1, 4, RATE)
    harness.send('/image_raw', image(noise(1)))
    with harness.snapshot('run') as run:
        assert (run.cameras['/image_raw'][0] == noise(1)).all()
    harness.move(4, 6, RATE).recorder.close('the test ended')
    assert names_in(tmp_path) == ['run', 'run_2']
    assert set(sent(3, 4)) <= set(times_in(tmp_path / 'run')) < set(sent(2.5, 4))
    assert names_in(tmp_path / 'run_2') == ['metadata.yaml', 'run_2_0.mcap']


def test_keep_size_deletes_a_bags_oldest_files_unless_it_is_labelled(tmp_path, run_cli):
    in_parts(tmp_path, 4).recorder.stop()()
    bag = tmp_path / 'run'
    shutil.copytree(bag, tmp_path / 'copy')
    retention = Retention(2.5 * (bag / 'run_1.mcap').stat().st_size / 1e9, lambda *_: None)
    run_cli('label', bag, 'keep=true')
    retention.enforce(tmp_path)
    assert times_in(bag) == sent(1, 5)
    run_cli('label', bag, 'keep=')
    retention.enforce(tmp_path)
    assert times_in(bag) == sent(3, 5)
    assert times_in(tmp_path / 'copy') == sent(1, 5)


def test_a_bag_opens_by_the_output_that_it_was_given(tmp_path):
    with in_parts(tmp_path, 2, output=str(tmp_path / 'run.mcap')).save('run.mcap') as run:
        assert run.path == tmp_path / 'run'
        assert len(run.table('/joint_states')) == 40


def test_a_part_from_before_a_topic_spoke_leaves_its_loss_count_known(tmp_path):
    harness = Harness(tmp_path, formats=('bag',))
    harness.topic('/note')
    harness.move(1, 2, RATE).recorder.split()()
    harness.move(2, 3, RATE).send('/note')
    harness.deliver({'/note': {'lost': 0}})
    with harness.save('run') as run:
        assert health(run, '/note')['lost'] == 0


def test_recording_goes_on_once_the_metadata_is_too_long_to_read(tmp_path, monkeypatch):
    monkeypatch.setattr('skelarm_recording.formats.bag.layout.MAX_METADATA_BYTES', 100)
    in_parts(tmp_path, 3).recorder.stop()()
    assert times_in(tmp_path / 'run') == sent(1, 4)


def test_the_key_that_pauses_also_resumes(tmp_path):
    harness = Harness(tmp_path, formats=('bag',), start_paused=True)
    for second in range(1, 4):
        harness.recorder.toggle_paused()()
        harness.move(second, second + 1, RATE)
    harness.recorder.stop()()
    assert times_in(tmp_path / 'run') == sent(1, 2) + sent(3, 4)


def test_a_services_last_call_is_not_repeated_in_the_next_file(tmp_path):
    name = '/grasp/_service_event'
    harness = Harness(tmp_path, formats=('bag',)).move(1, 2, RATE)
    harness.topics[name] = Topic(name, 'a/srv/B_Event', 'uint8 event_type', latched=True)
    harness.send(name, {'event_type': 1})
    harness.move(2, 3, RATE).recorder.split()()
    with harness.move(3, 4, RATE).save('run') as run:
        assert run.log.count(name) == 1
