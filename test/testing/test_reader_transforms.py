"""Where the transforms of a TFMessage are placed in time."""

import pytest
from support.harness import import_values

from skelarm_recording import open_recording
from skelarm_recording.formats.rrd import write_rrd
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import TF_MESSAGE
from skelarm_recording.messages.values import make_header
from skelarm_recording.testing import reader
from skelarm_recording.writing.settings import RecorderSettings

START = 1_700_000_000 * 10**9
MS = 10**6
LATCHED = {'/tf': False, '/a/tf': True, '/tf_static': True, '/a/tf_static': False, '/mounts': True}


def links(second):
    now = START + second * 1000 * MS
    stamped = {
        'now': now,
        'ahead': now + 500 * MS,
        'late': now - 250 * MS * second,
        'swapped': START + (2 - second) * 1000 * MS,
        'zero': 0,
        'foreign': (5 + second) * 1000 * MS,
    }
    pose = {
        'translation': {'x': float(second), 'y': 0.0, 'z': 0.0},
        'rotation': {'x': 0.0, 'y': 0.0, 'z': 0.0, 'w': 1.0},
    }
    return [
        {'header': make_header(stamp, 'map'), 'child_frame_id': child, 'transform': pose}
        for child, stamp in stamped.items()
    ]


@pytest.fixture(scope='module', params=['.lac', '.rrd'])
def run(request, tmp_path_factory):
    path = tmp_path_factory.mktemp('tf') / 'run.lac'
    topics = [standard_topic(name, TF_MESSAGE, latched=kept) for name, kept in LATCHED.items()]
    messages = [
        (name, START + second * 1000 * MS, {'transforms': links(second)})
        for second in range(3)
        for name in LATCHED
    ]
    import_values({'lac': path}, topics, messages, RecorderSettings(all=True, rate=50))
    if request.param == '.rrd':
        pytest.importorskip('rerun')
        write_rrd(open_recording(path), path.with_suffix('.rrd'))
    return reader.load(path.with_suffix(request.param))


@pytest.mark.parametrize(
    ('entity', 'expected'),
    [
        ('/tf/now', [0, 1, 2]),
        ('/tf/ahead', [0.5, 1.5, 2.5]),
        ('/tf/late', [0, 0.75, 1.5]),
        ('/a/tf/ahead', [0.5, 1.5, 2.5]),
    ],
)
def test_each_transform_of_a_message_is_at_its_own_stamp(run, entity, expected):
    times, positions = reader.get_column(run, f'{entity}:Transform3D:translation')
    assert times.tolist() == expected
    assert positions[:, 0].tolist() == [0, 1, 2]


def test_transforms_are_in_the_order_of_their_stamps(run):
    times, positions = reader.get_column(run, '/tf/swapped:Transform3D:translation')
    assert times.tolist() == [0, 1, 2]
    assert positions[:, 0].tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    'entity',
    ['/tf/zero', '/tf/foreign', '/tf_static/ahead', '/a/tf_static/late', '/mounts/ahead'],
)
def test_an_unstamped_foreign_or_static_transform_is_at_its_receive_time(run, entity):
    assert reader.get_column(run, f'{entity}:Transform3D:quaternion')[0].tolist() == [0, 1, 2]
