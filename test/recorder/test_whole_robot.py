"""Every message of a whole robot, byte for byte, in each format."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.harness import Harness, health, joints

from benchmarks.traffic import topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.topics import Topic
from skelarm_recording.writing.recovery.recover import recover

ALL = ('sklog', 'lac', 'mcap')


def feed(harness, workload, seconds):
    harness.topics.update(topics_of(workload))
    sent = list(traffic(workload, seconds))
    for number, (topic, time_ns, data) in enumerate(sent):
        harness.at_ns(time_ns).send_bytes(topic, data)
        if number % 700 == 699:
            harness.settle()
    harness.settle()
    return sent


def stored(run):
    return [(message.topic, message.receive_ns, message.data) for message in run.messages()]


def bagged(path):
    """Read a bag with the format's own library, through its index."""
    reader = pytest.importorskip('mcap.reader')
    with open(path, 'rb') as file:
        found = reader.make_reader(file, validate_crcs=True).iter_messages()
        return [(channel.topic, message.log_time, message.data) for _, channel, message in found]


@pytest.mark.slow
@pytest.mark.parametrize('formats', [ALL, ('mcap',)])
@pytest.mark.parametrize('is_killed', [False, True])
def test_each_format_holds_every_message_and_the_health(tmp_path, formats, is_killed, run_cli):
    harness = Harness(tmp_path / 'live', formats=formats)
    sent = feed(harness, 'robot', 2)
    if is_killed:
        paths = recover(shutil.copytree(harness.writer.folder, tmp_path / 'run.unfinished'))
        harness.recorder.discard()
    else:
        harness.recorder.stop()()
        paths = sorted(harness.folder.iterdir())
    assert len(paths) == len(formats)
    for path in paths:
        with open_recording(path) as run:
            assert run.metadata.complete != is_killed
            assert health(run, '/imu')['stored'] == 800
            assert health(run, '/tf')['received'] == 320
            assert run.format == 'sklog' or sorted(stored(run)) == sorted(sent)
        assert path.suffix != '.mcap' or sorted(bagged(path)) == sorted(sent)
        assert path.suffix != '.lac' or path.stat().st_size < 0.8 * sum(len(m[2]) for m in sent)
        assert run_cli('check', path).code == is_killed


@pytest.mark.slow
def test_bags_are_split_as_archives_are_and_open_as_one(tmp_path):
    harness = Harness(tmp_path, formats=('mcap',), compression='zstd', split_duration=1)
    sent = feed(harness, 'robot', 2.5)
    harness.recorder.stop()()
    parts = [bagged(tmp_path / f'run/run_{number}.mcap') for number in range(3)]
    assert sorted(message for part in parts for message in part) == sorted(sent)
    assert all(part[-1][1] - part[0][1] < 1.01e9 for part in parts)
    assert harness.open('run').log.count('/joint_states') == 1250


@pytest.mark.slow
def test_an_exported_bag_has_the_bytes_that_were_received(tmp_path, run_cli):
    sent = feed(harness := Harness(tmp_path), 'robot', 1)
    assert run_cli('convert', harness.save().path, tmp_path / 'out.mcap').code == 0
    assert sorted(bagged(tmp_path / 'out.mcap')) == sorted(sent)


def test_a_spike_between_two_frames_is_in_the_archive(tmp_path):
    harness = Harness(tmp_path)
    for step in range(200):
        harness.at(1 + step / 200).send(
            '/joint_states', joints({'a': 0}, [0], [step in (101, 102)])
        )
    run = harness.save()
    assert run.channel('tau').max() == 0
    assert np.flatnonzero(np.vstack(run.table('/joint_states')['effort'])).tolist() == [101, 102]


@pytest.mark.parametrize('text', [b'55 \xb0C', b'a\0b'])
def test_text_that_python_or_c_would_change_keeps_its_bytes(tmp_path, text):
    data = b'\0\1\0\0' + (len(text) + 1).to_bytes(4, 'little') + text + b'\0'
    harness = Harness(tmp_path, formats=ALL).at(1)
    harness.send_bytes('/note', data)
    run = harness.save()
    assert stored(run) == stored(harness.open('run.mcap')) == [('/note', 10**9, data)]
    assert run.table('/note')['data'][0] == text.decode(errors='replace')


@pytest.mark.slow
def test_a_latched_mesh_of_20_mb_is_recorded_and_recovered(tmp_path):
    mesh = Topic('/mesh', 'demo_msgs/msg/Mesh', 'uint8[] data\n', latched=True)
    values = {'data': np.full(20_000_000, 200, np.uint8)}
    harness = Harness(tmp_path / 'live').at(1)
    harness.topics['/mesh'] = mesh
    harness.send_bytes('/mesh', data := encode(values, mesh.schema))
    harness.move(1, 2).settle()
    _, recovered = recover(shutil.copytree(harness.writer.folder, tmp_path / 'run.unfinished'))
    for run in (harness.save(), open_recording(recovered)):
        assert [message.data for message in run.messages('/mesh')] == [data]
        assert len(run) > 49
    assert len(harness.open('run.sklog.npz')) > 49


def test_a_gap_across_a_split_has_its_whole_length_on_the_joined_axis(tmp_path):
    harness = Harness(tmp_path, split_duration=4)
    for step in range(160):
        harness.move(10 + step / 20, 10 + (step + 1) / 20, rate=20)
        if not 60 < step < 110:
            harness.send('/imu')
        if step % 10 == 0:
            harness.settle()
    report = health(harness.save('run'), '/imu')
    assert_allclose(report['gaps'], [[3, 5.5]])
    assert report['longest_gap'] == pytest.approx(2.5)
