"""Comparing every field of every message."""

import copy
import itertools

import numpy as np
import pytest
from support import golden
from support.harness import image
from support.paths import GOLDEN

from benchmarks.traffic import topics_of, traffic
from skelarm_recording import ParameterError, Recording, open_recording
from skelarm_recording.analysis.comparison import topics as pairing
from skelarm_recording.analysis.comparison.compare import compare
from skelarm_recording.messages.cdr import decode, encode
from skelarm_recording.messages.clouds.points import cloud_to_array
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import Message, MessageLog, Topic
from skelarm_recording.messages.values import default_values, make_header
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.streams import ListTable, LoadedCamera
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

TOPICS = {
    **topics_of('robot'),
    '/mode': standard_topic('/mode', 'std_msgs/String'),
    '/camera': standard_topic('/camera', 'sensor_msgs/Image'),
    golden.REPORT.name: golden.REPORT,
}


class ListLog(MessageLog):
    def __init__(self, messages, topics):
        self.messages = messages
        self.topics = {message.topic: topics[message.topic] for message in messages}

    def read(self, topics, start_ns=None):
        return (message for message in self.messages if message.topic in topics)

    count = span_ns = before = None


def held(*sent, topics=TOPICS, delay_ns=0):
    """Return a recording of (topic, values or bytes), a tenth of a second apart."""
    messages = []
    for n, (name, own) in enumerate(sent):
        data = own if isinstance(own, bytes) else encode(own, topics[name].schema)
        messages.append(Message(topics[name], n, n * 10**8, n * 10**8 + delay_ns, n, data=data))
    return Recording(log=ListLog(messages, topics))


def made(topic, **fields):
    return topic, {**default_values(TOPICS[topic].schema), **fields}


def joints(**positions):
    return made('/joint_states', name=list(positions), position=list(positions.values()))


def transforms(**xs):
    schema = TOPICS['/tf'].schema.fields[0].type
    items = [{**default_values(schema), 'child_frame_id': name} for name in xs]
    for item, x in zip(items, xs.values(), strict=True):
        item['transform']['translation']['x'] = x
    return made('/tf', transforms=items)


def firsts(*recordings, **options):
    found = compare(*recordings, **options).differences
    return {d.first.path: (d.first_time, *d.first.values) for d in found if d.first}


@pytest.fixture(scope='module')
def robot():
    """The first message of each topic of Robot, for each set of transforms."""
    first = {}
    for name, _, data in traffic('robot', 0.01):
        first.setdefault((name, len(data)), (name, decode(data, TOPICS[name].schema)))
    return list(first.values())


def leaves(holder, key, path):
    """Yield the holder, key and name of each value; of a long sequence, only of three."""
    value = holder[key]
    if isinstance(value, dict):
        for name in value:
            yield from leaves(value, name, f'{path}.{name}')
    elif isinstance(value, list | np.ndarray):
        size = len(value)
        for index in range(size) if size <= 12 else (0, size // 2, size - 1):
            yield from leaves(value, index, path)
    else:
        yield holder, key, path


def paths(schema, name):
    for field in schema.fields:
        own = f'{name}.{field.name}'
        yield from [own] if isinstance(field.type, str) else paths(field.type, own)


def nudged(value):
    if isinstance(value, str):
        return value + 'x'
    if isinstance(value, bool | np.bool_):
        return not value
    if isinstance(value, int | np.integer):
        return value ^ 1
    return value * 1.000001 if np.isfinite(value) and value else 0.001


@pytest.mark.slow
def test_changing_any_one_value_of_robot_is_found(robot):
    assert {name for name, _ in robot} == set(topics_of('robot'))
    tried = set()
    for name, values in copy.deepcopy(robot):
        expected = held((name, values))
        places = list(leaves([values], 0, name[1:]))
        if name == '/points':
            points = cloud_to_array(values)
            places = [place for place in places if place[2] != 'points.data']
            for field, index in itertools.product(points.dtype.names, (0, -1)):
                places.append((points[field].reshape(-1), index, 'points.data'))
        for holder, key, path in places:
            before = holder[key]
            holder[key] = nudged(holder[key])
            names = [each.name for each in compare(held((name, values)), expected).differences]
            holder[key] = before
            assert len(names) == 1, (path, names)
            assert path.startswith(names[0]), (path, names)
            tried.add(path)
    assert tried == {path for name, _ in robot for path in paths(TOPICS[name].schema, name[1:])}


@pytest.fixture(scope='module')
def archives(tmp_path_factory):
    """Robot with a mode and a camera; and the same with four outputs wrong from 0.5 s."""
    folder = tmp_path_factory.mktemp('compared')

    def messages(is_wrong):
        start_ns = None
        for name, time_ns, data in traffic('robot', 1):
            start_ns = start_ns or time_ns
            is_late = is_wrong and time_ns - start_ns > 0.499e9
            if is_late and name in ('/scan', '/tf', '/plan'):
                values = decode(data, TOPICS[name].schema)
                if name == '/scan':
                    values['ranges'][:360] = 0
                elif name == '/tf':
                    values['transforms'][0]['transform']['translation']['x'] += 99
                else:
                    values['poses'][7]['pose']['position']['y'] += 1
                data = encode(values, TOPICS[name].schema)
            yield name, time_ns, data
            if name == '/points':
                text = {'data': '<b>STOP' if is_late else 'AUTO'}
                yield '/mode', time_ns, encode(text, TOPICS['/mode'].schema)
                picture = {**image(golden.pixels(1)), 'header': make_header(time_ns)}
                yield '/camera', time_ns, encode(picture, TOPICS['/camera'].schema)

    for name in ('good', 'bad'):
        files = {'lac': folder / f'{name}.lac', 'sklog': folder / f'{name}.sklog.npz'}
        import_messages(files, TOPICS.values(), messages(name == 'bad'), RecorderSettings())
    return folder


@pytest.fixture
def compare_bad_with_good(archives, run_cli):
    def run(*flags):
        return run_cli('compare', archives / 'bad.lac', archives / 'good.lac', *flags)

    return run


@pytest.mark.slow
def test_a_wrong_scan_text_transform_and_path_are_four_differences(compare_bad_with_good):
    code, out, _ = compare_bad_with_good()
    assert code == 1
    assert sorted(line.split()[1] for line in out.splitlines() if line.startswith('DIFFERS')) == [
        'mode.data',
        'plan.poses.pose.position.y',
        'scan.ranges',
        'tf.transforms.transform.translation.x',
    ]
    assert "'<b>STOP' in A and 'AUTO' in B" in out
    assert 'plan.poses.7.pose.position.y is' in out
    assert '4 of 12 topics differ' in out
    assert 'not compared: receive times' in out


@pytest.mark.slow
def test_the_report_draws_each_difference_and_escapes_text(compare_bad_with_good, tmp_path):
    assert compare_bad_with_good('--report', tmp_path / 'page.html').code == 1
    html = (tmp_path / 'page.html').read_text()
    assert [html.count(each) for each in ('<section', '<svg', '<img')] == [4, 5, 2]
    assert html.count('stroke-dasharray') == 5
    assert '<b>STOP' not in html


@pytest.mark.slow
def test_a_report_is_replaced_only_when_forced(compare_bad_with_good, tmp_path):
    page = tmp_path / 'page.html'
    page.write_text('earlier')
    assert '--force' in compare_bad_with_good('--report', page).err
    assert page.read_text() == 'earlier'
    compare_bad_with_good('--report', page, '--force')
    assert '<section' in page.read_text()


@pytest.mark.slow
def test_exclusions_and_tolerances_by_name_accept_the_differences(compare_bad_with_good, tmp_path):
    lenient = '--exclude', '/mode', '--tolerance', 'scan=100', 'tf.*.x=99.1', '/plan=1.1,0'
    assert compare_bad_with_good('--report', tmp_path / 'page.html', *lenient).code == 0


@pytest.mark.slow
def test_a_tolerance_needs_a_name(compare_bad_with_good):
    assert 'NAME=ATOL' in compare_bad_with_good('--tolerance', '3').err


def test_an_archive_matches_its_state_log_and_lists_what_that_lacks(archives, run_cli):
    code, out, _ = run_cli('compare', archives / 'good.lac', archives / 'good.sklog.npz')
    lost = next(line for line in out.splitlines() if line.startswith('not compared'))
    names = set(lost.removeprefix('not compared: ').partition(' (')[0].split(', '))
    assert code == 0
    assert names >= {'tf', 'points', 'camera', 'mode', 'scan.ranges', 'imu.header'}
    assert not names & {'imu', 'joint_states', 'joint_states.position', 'cmd_vel'}


@pytest.mark.slow
def test_the_page_draws_channels_pixels_points_and_stamps(archives, run_cli, tmp_path):
    def changed():
        with open_recording(archives / 'good.lac') as good:
            for message in good.messages():
                values = message.values
                if message.topic in ('/camera', '/points'):
                    values['data'][0] ^= 1
                elif message.topic == '/imu':
                    values['header']['stamp']['nanosec'] += 1000
                elif message.topic == '/joint_states':
                    values['effort'][1] += 1
                yield message.topic, message.receive_ns, encode(values, message.schema)

    run = tmp_path / 'run.lac'
    page = tmp_path / 'page.html'
    import_messages({'lac': run}, TOPICS.values(), changed(), RecorderSettings())
    for expected, drawn in (('good.lac', [4, 2, 4]), ('good.sklog.npz', [2, 2, 0])):
        assert run_cli('compare', run, archives / expected, '--report', page, '--force').code == 1
        assert [page.read_text().count(each) for each in ('<section', '<svg', '<img')] == drawn


def test_the_report_of_a_run_shows_its_scan_and_cloud_from_above(archives, run_cli, tmp_path):
    assert run_cli('report', archives / 'good.lac', '-o', tmp_path / 'page.html').code == 0
    html = (tmp_path / 'page.html').read_text()
    assert '<figcaption>/scan at' in html
    assert '<figcaption>/points at' in html


def test_an_archive_matches_its_bag(archives, run_cli, tmp_path):
    assert run_cli('convert', archives / 'good.lac', tmp_path / 'good.mcap').code == 0
    code, out, _ = run_cli('compare', tmp_path / 'good.mcap', archives / 'good.lac')
    assert code == 0
    assert out.splitlines()[-1] == 'all 12 topics match'


def test_channels_of_the_frames_can_still_be_chosen_and_left_out(archives):
    with (
        open_recording(archives / 'bad.lac') as bad,
        open_recording(archives / 'good.lac') as good,
    ):
        result = compare(bad, good, channels=['q', '/imu'])
        assert [name for name, _ in result.matches()] == ['/imu', 'time', 'q']
        assert not result.differs
        assert 'scan, tf, wrench' in '\n'.join(result.lines())
        lines = compare(bad, good, exclude=['tau', 'age']).lines()
        assert 'not compared: joint_states.effort (as asked)' in lines


def test_both_versions_of_the_archive_hold_the_same_messages():
    with (
        open_recording(GOLDEN / 'robot_archive_v1.lac') as old,
        open_recording(GOLDEN / 'robot_archive_v2.lac') as new,
    ):
        assert compare(old, new).lines(only_differences=True)[-1].startswith('all')


def test_stamps_count_to_the_nanosecond_unless_they_are_given_a_tolerance():
    zero, early, late = (held(made('/imu', header=make_header(n))) for n in (0, 2**60, 2**60 + 1))
    assert firsts(zero, early)['imu.header.stamp'] == (0, '0 s', '1152921504.606846976 s')
    assert compare(early, late, atol=1, rtol=1, tolerances={'/imu': 1, 'imu.*': 1}).differs
    assert not compare(early, late, tolerances={'*.stamp': 1e-9}).differs
    assert not compare(zero, late, exclude=['*.stamp']).differs


def test_receive_times_count_only_when_asked():
    runs = held(made('/mode'), delay_ns=5_000_000), held(made('/mode'))
    assert not compare(*runs).differs
    assert firsts(*runs, receive_times=True) == {'mode.receive_time': (0, '0.005 s', '0 s')}
    assert not compare(*runs, receive_times=True, tolerances={'*.receive_time': 0.01}).differs


def test_a_quaternion_equals_its_negative_and_not_its_conjugate():
    def runs(*parts):
        values = dict(zip('xyzw', parts, strict=True))
        frames = ArrayFrames([0.0], {f'o.{n}': np.array([v]) for n, v in values.items()})
        return held(made('/imu', orientation=values)), Recording(frames)

    for expected, negative, conjugate in zip(
        runs(0.6, 0, 0, 0.8), runs(-0.6, 0, 0, -0.8), runs(-0.6, 0, 0, 0.8), strict=True
    ):
        assert not compare(negative, expected).differs
        assert compare(conjugate, expected).differs


def test_channels_that_are_only_named_like_a_quaternion_differ_from_their_negative():
    runs = [
        Recording(ArrayFrames([0.0], {f'box.{name}': np.array([value]) for name in 'xyzw'}))
        for value in (2.0, -2.0)
    ]
    assert firsts(*runs)['box.x'] == (0, '2.0', '-2.0')


def test_what_is_empty_in_both_is_not_called_a_match():
    run = Recording(tables={'full': ListTable(['load'], [[1]]), 'bare': ListTable(['load'], [])})
    result = compare(run, run)
    assert [name for name, _ in result.matches()] == ['full']
    assert ('bare', 'empty in both', False) in result.omissions


def test_joints_pair_by_name_and_take_their_own_tolerance():
    expected = held(joints(a=1, b=2))
    assert not compare(held(joints(b=2, a=1)), expected).differs
    swapped = held(joints(b=1, a=2))
    assert firsts(swapped, expected, tolerances={'joint_states.position.b': 1}) == {
        'joint_states.position.a': (0, '2.0', '1.0')
    }
    assert firsts(held(joints(a=1)), expected) == {'joint_states.name.b': (0, 'absent', 'present')}
    assert not compare(held(joints(a=1)), expected, exclude=['joint_states.*.b']).differs
    no_positions = held(made('/joint_states', name=['a', 'b']))
    assert firsts(no_positions, expected)['joint_states.position'][1] == 'of length 0'


@pytest.mark.parametrize('batch', [1, 2, 100])
def test_publishers_of_transforms_may_interleave_but_not_reorder(monkeypatch, batch):
    monkeypatch.setattr(pairing, 'BATCH_MESSAGES', batch)
    arm = transforms(a=1, b=2)
    later_arm = transforms(a=3, b=4)
    base = transforms(base=5)
    expected = held(arm, later_arm, base)
    assert not compare(held(base, transforms(b=2, a=1), later_arm), expected).differs
    assert firsts(held(base, later_arm, arm), expected) == {
        'tf.transforms.a.transform.translation.x': (0.1, '3.0', '1.0')
    }
    assert firsts(held(arm, later_arm), expected) == {'tf': (0.2, 'absent', 'present')}


def test_messages_that_never_find_a_partner_are_not_kept(monkeypatch):
    monkeypatch.setattr(pairing, 'BATCH_MESSAGES', 2)
    monkeypatch.setattr(pairing, 'MAX_WAITING_MESSAGES', 3)
    a = [transforms(a=1)] * 4
    b = [transforms(b=1)] * 4
    assert compare(held(*a, *b), held(*b, *a)).differs


def test_diagnostics_pair_by_name_and_key(robot):
    name, values = next(each for each in robot if each[0] == '/diagnostics')
    shuffled = copy.deepcopy(values)
    shuffled['status'].reverse()
    status = shuffled['status'][0]
    status['values'].reverse()
    assert not compare(held((name, shuffled)), held((name, values))).differs
    item = status['values'][0]
    before = item['value']
    item['value'] = 'hot'
    assert firsts(held((name, shuffled)), held((name, values))) == {
        f'diagnostics.status.{status["name"]}.values.{item["key"]}.value': (
            0,
            "'hot'",
            repr(before),
        )
    }


def test_images_take_only_their_own_tolerance():
    pixels = golden.pixels(1)
    brighter = pixels.copy()
    brighter[2, 3, 1] += 3
    messages = [held(made('/camera', **image(own))) for own in (brighter, pixels)]
    cameras = [
        Recording(cameras={'camera': LoadedCamera('camera', [0], [0], lambda _, own=own: own)})
        for own in (brighter, pixels)
    ]
    for runs in (messages, cameras):
        assert list(firsts(*runs, atol=9, image_atol=2)) == ['camera.data.2.3.1']
        assert not compare(*runs, image_atol=3).differs
        assert not compare(*runs, tolerances={'camera': 3}).differs
    assert 'the times of the images of camera' in str(compare(*cameras).omissions)


def test_custom_tables_are_compared():
    runs = [
        Recording(tables={'notes': ListTable(['frame', 'load', 'text'], [[0, 1, 'a'], row])})
        for row in ([1, 2.5, 'b'], [1, 2, 'c'])
    ]
    assert firsts(*runs) == {'notes.load': (1, '2.5', '2.0'), 'notes.text': (1, "'b'", "'c'")}


def test_large_integers_and_nested_sequences_are_exact():
    def run(serial, tags):
        part = {'tags': tags, 'range': np.zeros(2)}
        return held(made('/a/report', serial=serial, parts=[part] * 2))

    assert firsts(run(2**64 - 1, ['x']), run(2**64 - 2, ['x', ''])) == {
        'a/report.serial': (0, str(2**64 - 1), str(2**64 - 2)),
        'a/report.parts.0.tags': (0, "['x']", "['x', '']"),
    }


def test_other_topics_counts_definitions_and_malformed_messages_differ():
    def described(*runs):
        return {each.name: each.describe() for each in compare(*runs).differences}

    mode = made('/mode')
    assert described(held(mode, mode), held(mode, made('/imu'))) == {
        '/mode': 'A has 2 messages and B has 1, first at 0.1 s: present in A and absent in B',
        '/imu': 'missing from A',
    }
    for good in (mode, joints(a=1)):
        found = described(held((good[0], b'\0\1\0\0\xff')), held(good))
        assert 'malformed in A and valid in B' in found[good[0]]
    runs = [
        held(('/x', b'\0\1\0\0\1\0\0\0'), topics={'/x': Topic('/x', 'a/msg/X', f'{kind} n')})
        for kind in ('int32', 'float32')
    ]
    assert described(*runs)['x.n'].startswith('int32 in A and float32 in B')


def test_comparing_nothing_is_a_failure():
    only_nans = Recording(ArrayFrames([0.0], {'x': np.array([np.nan]), 'age': np.zeros(1)}))
    for run in (only_nans, Recording()):
        assert compare(run, run).lines()[-1] == 'nothing was compared, which is a failure'
        assert compare(run, run).differs
    run = held(made('/mode'))
    for options in ({'exclude': ['/mode']}, {'tolerances': {'mdoe': 0}}, {'image_atol': -1}):
        with pytest.raises(ParameterError):
            compare(run, run, **options)


def test_choosing_a_field_does_not_hide_a_missing_joint():
    both = held(joints(a=1.0, b=2.0))
    one = held(joints(a=1.0))
    missing = {'joint_states.position.b': (0, 'absent', 'present')}
    assert firsts(one, both, channels=['joint_states.position']) == missing
    assert firsts(one, both, exclude=['joint_states.name']) == missing
    assert not compare(one, both, channels=['joint_states.position'], exclude=['*.b']).differs


def test_choosing_a_field_does_not_hide_a_missing_element():
    both = held(transforms(a=1.0, b=2.0))
    one = held(transforms(a=1.0))
    chosen = ['tf.transforms.transform.translation']
    assert firsts(one, both, channels=chosen) == {'tf.transforms.b': (0, 'absent', 'present')}
    assert not compare(one, both, channels=chosen, exclude=['tf.transforms.b']).differs
    topics = {'/plan': standard_topic('/plan', 'nav_msgs/Path')}
    empty = default_values(topics['/plan'].schema)
    pose = default_values(topics['/plan'].schema.fields[1].type)
    plans = [held(('/plan', {**empty, 'poses': own}), topics=topics) for own in ([], [pose])]
    assert firsts(*plans, channels=['plan.poses.pose.position.x']) == {
        'plan.poses': (0, 'of length 0', 'of length 1')
    }
    assert not compare(*plans, channels=['plan.header']).differs


def test_choosing_a_field_does_not_hide_receive_times():
    prompt, late = (held(joints(a=1.0), delay_ns=ns) for ns in (0, 5))
    options = {'channels': ['joint_states.position'], 'receive_times': True}
    assert list(firsts(prompt, late, **options)) == ['joint_states.receive_time']
    assert not compare(prompt, late, exclude=['*.receive_time'], **options).differs


def test_receive_times_that_a_state_log_lacks_are_listed():
    names = 'replay_archive_v1.lac', 'replay_state_log_v1.sklog.npz'
    with open_recording(GOLDEN / names[0]) as archive, open_recording(GOLDEN / names[1]) as log:
        lines = compare(archive, log, receive_times=True).lines()
    assert 'not compared: receive times (no messages in B)' in lines


def test_the_same_bytes_in_another_encoding_are_other_pixels():
    layout = {'height': 1, 'width': 1, 'step': 3, 'data': np.array([255, 0, 0], np.uint8)}
    red, blue = (held(made('/camera', encoding=own, **layout)) for own in ('rgb8', 'bgr8'))
    assert compare(red, blue, channels=['camera.data']).differs


@pytest.mark.parametrize('cells', [[2**60, None], [2**60, 0.5], [2**63, 1]])
def test_large_integers_in_a_table_are_told_apart(cells):
    ours, theirs = (
        Recording(tables={'ids': ListTable(['id'], [(cell,) for cell in own])})
        for own in (cells, [cells[0] + 1, cells[1]])
    )
    assert firsts(ours, theirs) == {'ids.id': (0, str(cells[0]), str(cells[0] + 1))}
