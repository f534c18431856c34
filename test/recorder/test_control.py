"""Episodes, parts, limits and the black box."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.harness import Harness, health, image, joints, noise, ns

from skelarm_recording import FormatError, ParameterError, RecordingWarning, WriteError
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import default_values
from skelarm_recording.writing.settings import RecorderSettings


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def transforms(child):
    schema = standard_topic('/tf', 'tf2_msgs/msg/TFMessage').schema.fields[0].type
    return {'transforms': [{**default_values(schema), 'child_frame_id': child}]}


def latch(harness):
    harness.send('/robot_description', {'data': '<robot name="r"><link name="a"/></robot>'})
    for child in ('lidar', 'camera', 'lidar'):
        harness.send('/tf_static', transforms(child))


def latched_children(run):
    return {m.values['transforms'][0]['child_frame_id'] for m in run.messages('/tf_static')}


def test_each_episode_holds_what_was_latched_before_a_paused_start(tmp_path):
    harness = Harness(tmp_path, start_paused=True).at(1)
    latch(harness)
    assert harness.recorder.state == 'paused'
    assert names(tmp_path) == []
    for start, name in ((10, 'run.lac'), (20, 'run_2.lac')):
        harness.at(start - 0.5).recorder.start()
        run = harness.move(start, start + 1).save(name)
        assert run.metadata.start_ns == run.log.span_ns()[0] == ns(start)
        assert latched_children(run) == {'lidar', 'camera'}
        assert 'robot' in run.metadata.urdf


def test_quick_episodes_of_one_name_share_no_row_and_overwrite_nothing(tmp_path):
    (tmp_path / 'run.sklog.npz').write_text('mine')
    harness = Harness(tmp_path, rate=0).move(1, 1.1)
    first = harness.save('run_2.lac')
    harness.recorder.start()
    second = harness.move(1.1, 1.2).save('run_3.lac')
    assert_allclose(
        np.vstack([first.channel('q'), second.channel('q')])[:, 0], np.arange(100, 120) / 100
    )
    assert (tmp_path / 'run.sklog.npz').read_text() == 'mine'
    with pytest.raises(FormatError, match=r'not a|holds 3 recordings'):
        harness.open('.')


def test_start_saves_a_running_episode_but_not_an_empty_one(tmp_path):
    harness = Harness(tmp_path)
    harness.recorder.start()()
    harness.move(1, 2).recorder.start()()
    assert names(tmp_path) == ['run.lac', 'run.sklog.npz', 'run_2.unfinished']


def test_discard_deletes_every_part_of_the_episode_and_nothing_else(tmp_path):
    harness = Harness(tmp_path, split_duration=0.3, task='stack the cups')
    assert harness.move(1, 1.2).save().metadata.task == 'stack the cups'
    harness.recorder.start()
    harness.move(2, 3).recorder.discard()
    assert names(tmp_path) == ['run.lac', 'run.sklog.npz']
    assert harness.recorder.state == 'stopped'
    with pytest.raises(ParameterError, match='nothing is being recorded'):
        harness.recorder.stop()


@pytest.mark.slow
@pytest.mark.parametrize(
    'settings', [{'split_duration': 1}, {'split_size': 2e-5}, {'split_duration': 1, 'rate': 0}, {}]
)
def test_parts_have_no_gap_or_overlap_and_open_as_one(tmp_path, settings):
    def record(folder, split):
        folder.mkdir()
        harness = Harness(
            folder, **(settings if split else {'rate': settings.get('rate', 50)})
        ).at(1)
        latch(harness)
        for step in range(350):
            harness.at(1 + step / 100)
            harness.send('/joint_states', joints({'a': step, **({'b': 1} if step > 150 else {})}))
            harness.send('/imu')
            if step % 10 == 0:
                harness.send('/image_raw', image(noise(step)))
            if step % 50 == 49:
                harness.settle()
            if split and not settings and step in (120, 240):
                harness.recorder.split()()
        return harness, harness.save('.')

    (harness, parts), (_, whole) = (
        record(tmp_path / 'parts', True),
        record(tmp_path / 'whole', False),
    )
    assert parts.format == 'parts'
    assert parts.metadata.complete
    assert_allclose(parts.to_dataframe(), whole.to_dataframe(), atol=1e-12)
    assert parts.channel_meta == whole.channel_meta
    for topic in ('/joint_states', '/imu', '/image_raw'):
        rows = [[(m.frame, m.time_ns) for m in run.messages(topic)] for run in (parts, whole)]
        assert rows[0] == rows[1]
        assert health(parts, topic)['received'] == health(whole, topic)['received']
    assert_array_equal(parts.camera('/image_raw')[30], noise(300))
    assert_allclose(parts.camera('/image_raw').times, whole.camera('/image_raw').times)
    last = harness.open('run-part3.lac')
    assert last.times[0] == 0
    assert latched_children(last) == {'lidar', 'camera'}
    assert last.metadata.urdf
    assert last.metadata.part == 3


def test_a_missing_part_is_named(tmp_path):
    harness = Harness(tmp_path, split_duration=1, formats=('sklog',)).move(1, 4)
    assert len(harness.save('run-part2.sklog.npz')) == 50
    (tmp_path / 'run-part2.sklog.npz').unlink()
    with pytest.warns(RecordingWarning, match='lacks part 2'):
        assert not harness.open('run').metadata.complete


@pytest.mark.slow
def test_max_size_is_forecast_early_and_then_stops(tmp_path):
    harness = Harness(tmp_path, max_size=0.0003)
    for second in range(1, 300):
        harness.move(second, second + 1).settle()
        harness.review(second)
        if harness.recorder.limit:
            break
    assert harness.recorder.limit == 'max_size was reached'
    assert harness.save().metadata.complete
    (forecast,) = (text for _, text in harness.said if 'will be reached in' in text)
    assert float(forecast.split()[-2]) == pytest.approx(second - 6, rel=0.3)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) == pytest.approx(3e5, rel=0.2)


def test_a_folder_as_output_gets_a_dated_name(tmp_path):
    Harness(tmp_path, output=f'{tmp_path}/new/', formats=('lac',)).move(1, 2).recorder.stop()()
    (name,) = names(tmp_path / 'new')
    assert name.startswith('run-20')
    assert name.endswith('.lac')


@pytest.mark.parametrize('settings', [{}, {'start_paused': True}, {'black_box': 1}])
def test_an_unwritable_output_is_refused_at_the_start(tmp_path, settings):
    (tmp_path / 'file').touch()
    with pytest.raises(WriteError, match=r'cannot write.*file'):
        Harness(tmp_path, output=str(tmp_path / 'file' / 'run'), **settings)


def test_a_skeleton_or_urdf_file_is_embedded(tmp_path):
    link = 'length = 1.0\nmass = 1.0\ninertia = 0.1\ncom = [0.5, 0.0]\nlimits = [-90.0, 90.0]\n'
    (tmp_path / 'arm.toml').write_text(f'[[skeleton.link]]\n{link}')
    (tmp_path / 'arm.urdf').write_text('\ufeff\n<robot name="r"><link name="a"/></robot>')
    run = Harness(tmp_path, robot_file=str(tmp_path / 'arm.toml')).move(1, 2).save('run.sklog.npz')
    assert run.metadata.skeleton['links'][0]['qmax'] == pytest.approx(np.pi / 2)
    run = Harness(tmp_path, robot_file=str(tmp_path / 'arm.urdf')).move(1, 2).save('run_2.lac')
    assert run.metadata.urdf.startswith('<robot')
    with pytest.raises(ParameterError, match=r'robot_file: .*gone.urdf: no such file'):
        Harness(tmp_path, robot_file=str(tmp_path / 'gone.urdf'))


@pytest.mark.parametrize(
    'wrong',
    [
        *({'rate': rate} for rate in (-1, float('nan'), 1e6)),
        *({'formats': formats} for formats in ((), ('db3',), ('mcap', 'bag'))),
        *({'image_format': 'gif'}, {'on_static': 'skip'}, {'jpeg_quality': 0}),
        *({'semantic': ('/labels',)}, {'queue_size': 0}),
    ],
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(ParameterError, match=next(iter(wrong))):
        RecorderSettings(**wrong)


def test_a_latched_joint_is_in_every_episode_and_starts_none(tmp_path):
    harness = Harness(tmp_path, start_paused=True).at(20)
    harness.topic('/hand/joint_states', latched=True)
    harness.send('/hand/joint_states', joints({'grip': 7}), stamp=5)
    for start, name in ((30, 'run.lac'), (40, 'run_2.lac')):
        harness.at(start - 3).recorder.start()
        run = harness.move(start, start + 1).save(name)
        assert_array_equal(run.channel('q')[0], [7, start])
        assert run.log.count('/hand/joint_states') == 1


def test_a_stream_with_latched_qos_is_treated_as_a_stream(tmp_path):
    harness = Harness(tmp_path, rate=0)
    harness.topic('/joint_states', latched=True)
    harness.move(1, 2).move(6, 7).send('/joint_states', joints({'a': 0}), stamp=200)
    first = harness.save()
    report = health(first, '/joint_states')
    assert len(first) == 201
    assert report['foreign_clock'] == 1
    assert report['longest_gap'] == 4.01
    harness.recorder.start()
    assert len(harness.move(7, 8).save('run_2.lac').table('/joint_states')) == 100
