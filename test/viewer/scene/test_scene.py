"""What the scene's server places, for recordings and live."""

import math
import sys

import numpy as np
import pytest
from support import scene_messages as made
from support.played import MS, START, joints, recording_of, text
from support.scene_messages import TOPICS, cloud, grid, grid_update, marker, path, scan
from support.transforms import tf, yaw

from skelarm_recording import Recording
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.cdr import encode
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.robot.model import load_skeleton, load_urdf
from skelarm_recording.robot.skeleton import Link, Skeleton
from skelarm_recording.viewer.scene import LiveScene, RecordedScene, drawings, live, unavailable
from skelarm_recording.viewer.scene.placing import Choice, Placer

SLIDER = """<robot><link name="base"><visual><geometry><box size="1 2 3"/></geometry></visual>
</link><link name="cart"/><joint name="a" type="prismatic"><parent link="base"/>
<child link="cart"/></joint></robot>"""
ARM = Skeleton((Link(1.0, 1, 1), Link(0.5, 1, 1)), 0.25)
#: The base drives along x at 1 m/s, with a laser that looks to its left.
DRIVE = [
    tf(0, 'base', 'laser', (0, 0, 1), yaw(math.pi / 2), '/tf_static'),
    *(tf(ms, 'map', 'base', (ms / 1000, 0, 0), delay_ms=0) for ms in range(0, 5001, 500)),
]


def batches(entries):
    for topic, receive_ns, body in sorted(entries, key=lambda entry: entry[1]):
        data = body if isinstance(body, bytes) else encode(body, TOPICS[topic].schema)
        yield Batch.received(TOPICS[topic], [data], [receive_ns], [0])


def recorded(entries, urdf=''):
    return Placer(RecordedScene(recording_of(entries, TOPICS, urdf=urdf)))


def streamed(entries, urdf=''):
    """The panel is open while the messages come, so that the tree grows piece by piece."""
    source = LiveScene()
    placer = Placer(source)
    for batch in batches([text('/robot_description', 0, urdf), *entries]):
        source.add([batch], START)
        placer.view(Choice())
    return placer


@pytest.fixture(params=[recorded, streamed])
def placer_of(request):
    return request.param


def layer(view, name):
    return next(each for each in view['layers'] if each['name'] == name)


def primitive(view, name):
    return layer(view, name)['parts'][0]['primitives'][0]


def placed(part, points):
    """Points of a part, in the fixed frame."""
    *position, x, y, z, w = part['pose']
    points = np.reshape(points, (-1, 3)).astype(float)
    twice = 2 * np.cross((x, y, z), points)
    return position + points + w * twice + np.cross((x, y, z), twice)


def points(view, name):
    return placed(layer(view, name)['parts'][0], primitive(view, name)['points'])


def near(rows, tolerance=1e-5):
    return pytest.approx(np.array(rows, float), abs=tolerance)


def position(view, frame, run=0):
    return pytest.approx(view['robots'][run]['poses'][frame][:3], abs=1e-9)


def test_frames_are_placed_in_the_fixed_frame_at_the_cursor(placer_of):
    placer = placer_of(DRIVE)
    view = placer.view(Choice(1.25))
    assert view['fixed'] == 'map'
    assert view['frames'] == ['base', 'laser', 'map']
    assert position(view, 'laser') == [1.25, 0, 1]
    assert position(placer.view(Choice(1.25, 'laser')), 'map') == [0, 1.25, -1]
    assert position(placer.view(Choice()), 'base') == [5, 0, 0]
    assert 'there is no frame moon' in placer.view(Choice(1, 'moon'))['notes']


def test_points_stay_where_they_were_measured_and_a_path_moves_with_its_frame(placer_of):
    sensed = [scan(1000, [2, np.inf]), cloud(1000, [(1, 2, 3)]), path(1000, [(0, 1)], 'base')]
    placer = placer_of([*DRIVE, *sensed, scan(4000, [9])])
    view = placer.view(Choice(3))
    assert points(view, '/scan') == near([(1, 2, 1)])
    assert points(view, '/points') == near([(-1, 1, 4)])
    assert layer(view, '/scan')['remark'] == '2.0 s old'
    assert points(view, '/plan') == near([(3, 1, 0)])
    assert not layer(placer.view(Choice(0.5)), '/scan')['parts']


def test_content_is_sent_once_and_not_for_a_hidden_topic(placer_of):
    placer = placer_of([*DRIVE, scan(1000, [2]), scan(2000, [3])], SLIDER)
    first = placer.view(Choice(1.2))
    have = [layer(first, '/scan')['key'], first['robots'][0]['key']]
    again = placer.view(Choice(1.8, have=have))
    assert 'content' not in again['robots'][0]
    assert 'primitives' not in layer(again, '/scan')['parts'][0]
    assert points(placer.view(Choice(2, have=have)), '/scan') == near([(2, 3, 1)])
    assert not layer(placer.view(Choice(2, hidden=['/scan'])), '/scan')['parts']


def test_a_trail_has_a_frames_positions_with_their_times(placer_of):
    view = placer_of(DRIVE).view(Choice(2, trail='laser'))
    times = primitive(view, 'trail')['times']
    assert times[[0, -1]].tolist() == [0, 5]
    assert points(view, 'trail') == pytest.approx(np.array([(t, 0, 1) for t in times]), abs=1e-6)


def test_joint_states_move_the_links_that_tf_lacks(placer_of):
    placer = placer_of([*DRIVE, joints(0), joints(2000), joints(4000)], SLIDER)
    assert position(placer.view(Choice(3)), 'cart') == [3003, 0, 0]
    moved = [tf(ms, 'base', 'cart', (7, 0, 0)) for ms in (100, 3900)]
    placer = placer_of([*DRIVE, *moved, joints(0), joints(2000), joints(4000)], SLIDER)
    assert position(placer.view(Choice(3)), 'cart') == [10, 0, 0]


def test_what_cannot_be_placed_is_named_with_the_cause(placer_of):
    apart = [tf(0, 'dock', 'plug'), tf(1000, 'base', 'tag'), ('/plan', START, b'\0\1\0\0')]
    placer = placer_of([*DRIVE, *apart, scan(0, [1], 'sonar'), cloud(0, [(1, 1, 1)], '')], SLIDER)
    view = placer.view(Choice(4, trail='plug'))
    assert view['notes'] == [
        'cart: not placed: cart hangs from base by URDF joint a, which has no positions',
        'dock, plug: not placed: no transform connects dock to map',
        'tag: not placed: base to tag has no data after 1.0 s',
    ]
    assert layer(view, '/scan')['problem'].startswith('no transform names the frame sonar')
    assert layer(view, '/points')['problem'] == 'its frame_id is empty'
    assert 'Path' in layer(view, '/plan')['problem']
    assert layer(view, 'trail')['problem'] == 'no transform connects dock to map'
    assert layer(placer.view(Choice(4, 'sonar')), '/scan')['parts']


def test_large_messages_are_thinned_and_far_ones_keep_their_precision(monkeypatch):
    monkeypatch.setattr(drawings, 'MAX_DRAWN_POINTS', 4)
    monkeypatch.setattr(drawings, 'MAX_DRAWN_CELLS_A_SIDE', 2)
    far = [(5e6 + 0.01, 0, 0), (5e6 + 0.02, 0, 0)]
    entries = [*DRIVE, scan(0, [1] * 9), path(0, far), grid(900, [[0, 100, -1, -1], [0] * 4])]
    view = recorded(entries).view(Choice(0.5))
    assert len(points(view, '/scan')) == 4
    assert layer(view, '/scan')['remark'] == '4 of 9 points'
    assert points(view, '/plan') == pytest.approx(np.array(far), abs=1e-6, rel=0)
    content = primitive(view, '/map')
    assert content['cells'].tolist() == [[100, 0]]
    assert content['resolution'] == 2


def arm_run(q, start=0.0):
    frames = ArrayFrames(start + np.arange(len(q)), {'q': np.array(q)})
    return Recording(frames, Metadata(skeleton=ARM.to_dict()))


def test_a_skeleton_is_a_planar_arm_and_a_compared_run_starts_with_the_first():
    q = [[0, 0], [0.3, -1.1]]
    other = [[0, 0], [1.0, 0.5]]
    view = Placer(RecordedScene(arm_run(q, 2), None, arm_run(other, 50))).view(Choice(3))
    assert position(view, 'tip') == [*ARM.forward_kinematics(q[1])[-1], 0]
    assert position(view, 'tip', 1) == [*ARM.forward_kinematics(other[1])[-1], 0]
    assert set(view['robots'][0]['content']['links']) == {'base', 'link1', 'link2'}
    assert view['notes'] == []
    notes = Placer(RecordedScene(arm_run([[0, 0, 0]]))).view(Choice())['notes']
    assert notes[0] == 'the arm is left out: the skeleton has 2 joints, and q has the shape [3]'


def test_a_given_robot_replaces_the_recorded_one():
    recording = recording_of([joints(0), joints(10)], urdf='<robot><link name="old"/></robot>')
    view = Placer(RecordedScene(recording, load_urdf(SLIDER))).view(Choice(0.01))
    assert view['frames'] == ['base', 'cart']
    assert position(view, 'cart') == [10, 0, 0]
    source = LiveScene(load_skeleton(ARM.to_dict()))
    source.add(batches([joints(1)]))
    assert position(Placer(source).view(Choice()), 'tip') == [
        *ARM.forward_kinematics([1, 1])[2],
        0,
    ]


def test_a_live_reset_keeps_only_what_is_latched():
    source = LiveScene()
    placer = Placer(source)
    source.add(batches([*DRIVE, scan(4000, [1]), grid(4000, [[0]])]))
    assert position(placer.view(Choice()), 'laser') == [5, 0, 1]
    source.reset()
    source.add(batches([tf(-50_000, 'map', 'base', (0, 9, 0))]))
    view = placer.view(Choice())
    assert view['time'] == 0
    assert position(view, 'laser') == [0, 9, 1]
    assert [each['name'] for each in view['layers'] if each['parts']] == ['/map']


def test_live_history_is_bounded_in_time_and_bytes(monkeypatch):
    monkeypatch.setattr(live, 'MAX_BYTES', 100_000)
    source = LiveScene()
    for second in range(100):
        moved = tf(1000 * second, 'map', 'laser', (second, 0, 0), delay_ms=0)
        source.add(batches([moved, scan(1000 * second, [1] * 2500), text('/event', 0, '')]), START)
        (run,) = source.runs()
    assert run.span == (39, 99)
    assert list(run.topics) == ['/scan']
    assert run.tree.links['laser'].times[[0, -1]].tolist() == [38, 99]
    assert run.message_at('/scan', 95).receive_ns == START + 95_000 * MS
    assert layer(Placer(source).view(Choice(80)), '/scan')['remark'] == 'none kept from then'


def test_without_the_extra_the_install_command_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, 'nicegui', None)
    assert unavailable().endswith("pip install '.[scene]'")


def map_cells(placer, time):
    return primitive(placer.view(Choice(time)), '/map')['cells'].tolist()


def test_a_grid_is_patched_by_the_updates_since_it_was_sent(placer_of):
    placer = placer_of(
        [
            grid(0, [[0, 0, 0], [0, 0, 0]]),
            grid_update(1000, 1, 1, [[50, 60]]),
            grid_update(2000, 2, 0, [[70], [80]]),
            grid_update(2500, 2, 0, [[9, 9]]),
            grid(3000, [[1, 1]]),
            grid_update(4000, 0, 0, [[100]]),
        ]
    )
    assert map_cells(placer, 2.6) == [[0, 0, 70], [0, 50, 80]]
    assert layer(placer.view(Choice(2.6)), '/map')['remark'].startswith('1 updates')
    assert map_cells(placer, 1.0) == [[0, 0, 0], [0, 50, 60]]
    assert map_cells(placer, 0.5) == [[0, 0, 0], [0, 0, 0]]
    assert map_cells(placer, 3.5) == [[1, 1]]
    assert map_cells(placer, 4.0) == [[100, 1]]


def test_a_live_grid_keeps_the_updates_that_are_older_than_the_history():
    source = LiveScene()
    placer = Placer(source)
    source.add(batches([grid(0, [[0] * 5])]), START)
    assert map_cells(placer, None) == [[0] * 5]
    for x in range(5):
        source.add(batches([grid_update(1000 + 100_000 * x, x, 0, [[x + 1]])]), START)
    assert map_cells(placer, None) == [[1, 2, 3, 4, 5]]


def test_a_frame_has_no_pose_where_its_link_has_no_data(placer_of):
    times = [*range(3000, 5001, 250), *range(15_000, 17_001, 250)]
    placer = placer_of([tf(ms, 'map', 'base', (1, 2, 0), yaw(0.5)) for ms in times])
    for time, when in ((1, 'before 3.0 s'), (9, 'from 5.0 s to 15.0 s'), (19, 'after 17.0 s')):
        view = placer.view(Choice(time))
        assert view['robots'][0]['readout'] == {'frame': 'base'}
        assert view['notes'][0] == f'base: not placed: map to base has no data {when}'
    readout = placer.view(Choice(4))['robots'][0]['readout']
    assert [readout['xyz'], readout['rpy']] == near([(1, 2, 0), (0, 0, 0.5)])


def test_runs_with_no_urdf_are_compared_by_their_trails_and_poses():
    other = [tf(ms, 'map', 'base', (0, ms / 1000, 0), delay_ms=0) for ms in (0, 5000)]
    other.append(made.estimate(0, (7, 8), np.zeros(36)))
    placer = Placer(RecordedScene(recording_of(DRIVE, TOPICS), None, recording_of(other, TOPICS)))
    view = placer.view(Choice(2))
    assert position(view, 'base', 1) == [0, 2, 0]
    assert points(view, 'compared trail')[-1] == near((0, 5, 0))
    assert layer(view, 'compared /amcl_pose')['parts'][0]['pose'][:2] == [7, 8]
    assert len(placer.view(Choice(2, trail='-'))['layers']) == 1


def marker_places(placer, time, name='/marker'):
    parts = layer(placer.view(Choice(time)), name)['parts']
    return sorted(round(part['pose'][0], 6) for part in parts)


def test_markers_stand_until_replaced_deleted_or_expired(placer_of):
    placer = placer_of(
        [
            marker(0, 1, at=(1, 0)),
            marker(100, 1, at=(2, 0), ns='other'),
            marker(1000, 2, at=(3, 0), seconds=2),
            marker(12_000, 1, at=(4, 0)),
            marker(13_000, 1, action=2, ns='other'),
            made.marker_array(marker(1000, 1, at=(5, 0)), marker(1000, 2, at=(6, 0))),
            made.marker_array(marker(2000, 0, action=3), marker(2000, 3, at=(7, 0))),
        ]
    )
    expected = {13: [4], 2.9: [1, 2, 3], 0: [1], 3: [1, 2], 12.5: [2, 4]}
    assert {time: marker_places(placer, time) for time in expected} == expected
    assert [marker_places(placer, time, '/markers') for time in (1, 2)] == [[5, 6], [7]]


def test_only_a_locked_marker_moves_with_its_frame(placer_of):
    markers = [marker(1000, 1, frame='base'), marker(1000, 2, frame='base', frame_locked=True)]
    assert marker_places(placer_of([*DRIVE, *markers]), 4) == [1, 4]


def test_a_live_marker_outlasts_the_history():
    placer = streamed([marker(100_000 * number, number, at=(number, 0)) for number in range(4)])
    assert marker_places(placer, None) == [0, 1, 2, 3]


def test_a_bad_marker_is_named_and_only_changed_ones_are_sent():
    bad = marker(0, 2, at=(math.nan, 0), ns='bad')
    placer = recorded([marker(0, 1), bad, marker(0, 3, type=99), marker(1000, 4)])
    first = layer(placer.view(Choice(0)), '/marker')
    assert 'bad/2: a position or size is not finite' in first['problem']
    assert '/3: the marker type 99 is unknown' in first['problem']
    parts = layer(placer.view(Choice(1, have=[first['key']])), '/marker')['parts']
    assert ['primitives' in part for part in parts] == [True, False]


CORNERS = [(0, 0), (2, 0), (2, 4)]


@pytest.mark.parametrize(
    ('type', 'corners', 'low', 'high'),
    [
        (0, [], (10, -0.2, -0.2), (10.1, 0.2, 0.2)),
        (0, CORNERS[:2], (10, -0.1, -0.1), (12, 0.1, 0.1)),
        (1, [], (9.95, -0.1, -0.15), (10.05, 0.1, 0.15)),
        (2, [], (9.95, -0.1, -0.15), (10.05, 0.1, 0.15)),
        (3, [], (9.95, -0.1, -0.15), (10.05, 0.1, 0.15)),
        (4, CORNERS, (10, -0.05, -0.05), (12.05, 4, 0.05)),
        (5, CORNERS[1:], (11.95, 0, -0.05), (12.05, 4, 0.05)),
        (6, CORNERS, (9.95, -0.1, -0.15), (12.05, 4.1, 0.15)),
        (7, CORNERS, (9.95, -0.1, -0.15), (12.05, 4.1, 0.15)),
        (8, CORNERS, (9.95, -0.1, -0.15), (12.05, 4.1, 0.15)),
        (11, CORNERS, (10, 0, 0), (10.2, 0.8, 0)),
        (12, CORNERS, (10, -0.1, -0.1), (12.1, 4, 0.1)),
    ],
)
def test_a_marker_fills_the_space_that_its_fields_give(type, corners, low, high):
    view = recorded([marker(0, 1, type, (10, 0), (0.1, 0.2, 0.3), points=corners)]).view(Choice(0))
    (part,) = layer(view, '/marker')['parts']
    cube = [(x, y, z, 1) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)]
    reached = []
    for each in part['primitives']:
        own = each.get('points', each.get('vertices'))
        reached += list(placed(part, (cube @ each['matrices'])[..., :3] if own is None else own))
    assert [np.min(reached, 0), np.max(reached, 0)] == near([low, high])


def marker_primitives(type, **fields):
    (part,) = layer(recorded([marker(0, 1, type, **fields)]).view(Choice(0)), '/marker')['parts']
    return part['primitives']


@pytest.mark.parametrize(
    ('type', 'shapes'),
    [
        (1, [('box', 1)]),
        (2, [('sphere', 1)]),
        (3, [('cylinder', 1)]),
        (6, [('box', 3)]),
        (7, [('sphere', 3)]),
        (12, [('cylinder', 2), ('cone', 2)]),
    ],
)
def test_a_marker_is_made_of_the_solids_that_its_type_names(type, shapes):
    drawn = marker_primitives(type, points=CORNERS)
    assert [(solids['shape'], len(solids['matrices'])) for solids in drawn] == shapes


def test_a_text_marker_has_its_text_height_and_colour():
    (label,) = marker_primitives(9, size=(0, 0, 0.3), text='dock 2')
    assert label == {'type': 'label', 'text': 'dock 2', 'height': 0.3, 'colour': [0, 1, 1, 1]}


def test_the_points_of_a_marker_have_their_own_colours():
    colours = [{'r': red, 'g': green, 'b': blue, 'a': 1.0} for red, green, blue in np.eye(3)]
    (solids,) = marker_primitives(8, points=CORNERS, colors=colours)
    assert solids['colours'].tolist() == [[255, 0, 0], [0, 255, 0], [0, 0, 255]]


@pytest.mark.skipif(bool(unavailable()), reason=unavailable())
def test_a_mesh_marker_is_its_file_at_its_scale(tmp_path):
    import trimesh

    trimesh.creation.box((2, 2, 2)).export(tmp_path / 'box.stl')
    (mesh,) = marker_primitives(10, size=(1, 2, 3), mesh_resource=f'file://{tmp_path}/box.stl')
    assert len(mesh['faces']) == 12
    assert mesh['vertices'].max(0).tolist() == [1, 2, 3]
    assert mesh['colour'] == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ('type', 'fields', 'problem'),
    [
        (0, {'points': CORNERS[:1]}, 'an arrow needs two points or none'),
        (5, {'points': CORNERS}, 'a line list has 3 points'),
        (10, {'mesh_resource': 'package://absent/box.stl'}, 'box.stl: not found'),
        (11, {'points': CORNERS[:2]}, 'a triangle list has 2 points'),
    ],
)
def test_a_marker_that_cannot_be_drawn_says_why(type, fields, problem):
    drawn = layer(recorded([marker(0, 1, type, **fields)]).view(Choice(0)), '/marker')
    assert not drawn['parts']
    assert problem in drawn['problem']


def test_a_pose_without_a_covariance_is_one_arrow_that_is_moved():
    exact = np.zeros(36)
    turned = made.estimate(1000, (3, 4, 0, math.pi / 2), exact)
    placer = recorded([made.estimate(0, (1, 2), exact), turned])
    first = layer(placer.view(Choice(0)), '/amcl_pose')
    (moved,) = layer(placer.view(Choice(1, have=[first['key']])), '/amcl_pose')['parts']
    assert 'primitives' not in moved
    head = first['parts'][0]['primitives'][1]
    tip = ((0, 0, 0.5, 1) @ head['matrices'][0])[:3]
    assert placed(moved, tip) == near([(3, 4.5, 0)])


def test_a_cloud_is_thinned_to_what_a_tab_asks_for_and_then_is_whole_again():
    placer = recorded([cloud(0, [(x, 0, 0) for x in range(1, 10)], 'map')])
    thin = placer.view(Choice(0, max_cloud_points=3))
    assert points(thin, '/points')[:, 0].tolist() == [1, 5, 9]
    assert layer(thin, '/points')['remark'].endswith('3 of 9 points')
    whole = placer.view(Choice(0, have=[layer(thin, '/points')['key']]))
    assert len(points(whole, '/points')) == 9


def test_a_view_says_when_the_next_cloud_is_due_once_the_cursor_moves_on():
    placer = recorded([cloud(ms, [(1, 0, 0)], 'map') for ms in (0, 300, 700)])
    due = [placer.view(Choice(time))['next_cloud'] for time in (0.1, 0.2, 0.3, 0.8)]
    assert due == [None, 0.3, 0.7, None]


def test_the_newest_message_is_shown_however_the_cursor_came_there():
    placer = recorded([scan(ms, [1 + ms / 100], 'map') for ms in range(100, 5001, 100)])
    steps = np.random.default_rng(0).choice([0, 0.03, 0.1, 0.45, 1.5, -0.2], 200)
    for time in (np.cumsum(steps) % 5 + 0.1).round(2).tolist():
        newest_ms = min(round(time * 1000) // 100 * 100, 5000)
        assert points(placer.view(Choice(time)), '/scan') == near([(1 + newest_ms / 100, 0, 0)])


def test_a_covariance_is_an_ellipsoid_of_one_standard_deviation():
    covariance = np.diag([5.0, 5, 1e6, 0, 0, 0.04])
    covariance[0, 1] = covariance[1, 0] = 4
    view = recorded([made.estimate(0, (1, 2, 0, math.pi / 2), covariance)]).view(Choice(0))
    *_, ellipsoid, fan = layer(view, '/amcl_pose')['parts'][0]['primitives']
    radii = ellipsoid['matrices'][0, :3, :3] / 2
    assert radii.T @ radii == near([(5, 4, 0), (4, 5, 0), (0, 0, 0)], 1e-4)
    edges = fan['vertices'][[1, -1]]
    assert np.arctan2(edges[:, 1], edges[:, 0]) - math.pi / 2 == near([-0.2, 0.2])
    assert layer(view, '/amcl_pose')['remark'] == 'x 1.00 m, y 2.00 m, yaw 90° in map'


def test_particles_footprints_and_ranges_lie_where_they_say(placer_of):
    sensed = [made.particles(1000, [(1, 2, 0, math.pi / 2)]), made.footprint(1000, CORNERS)]
    placer = placer_of([*DRIVE, *sensed, made.sonar(1000, 2.0), made.sonar(2000, math.inf)])
    view = placer.view(Choice(1.5))
    assert points(view, '/particles')[:2] == near([(1, 2, 0), (1, 2.2, 0)])
    assert points(view, '/footprint') == near([(1, 0, 0), (3, 0, 0), (3, 4, 0), (1, 0, 0)])
    tip_and_rim = [(0, 0, 0.5, 1), (0.5, 0, -0.5, 1)] @ primitive(view, '/sonar')['matrices'][0]
    assert np.abs(tip_and_rim[:, :3]) == near([(0, 0, 0), (2, 2 * math.tan(0.25), 0)])
    assert layer(placer.view(Choice(2)), '/sonar')['remark'] == 'inf m is out of its range'


def test_a_cloud_is_coloured_by_its_own_colours_height_or_intensity():
    rgb = np.array([0x102030, 0xFF8000], '<u4').view('<f4')
    rows = [(1, 0, 0, 9, rgb[0]), (1, 0, 2, 3, rgb[1])]
    upside_down = tf(0, 'map', 'laser', (0, 0, 0), (1, 0, 0, 0), '/tf_static')
    placer = recorded([upside_down, cloud(0, rows, names=[*'xyz', 'intensity', 'rgb'])])

    def colours(fixed, colouring):
        view = placer.view(Choice(0, fixed, colouring=colouring))
        return primitive(view, '/points')['colours'].tolist()

    blue = [40, 30, 150]
    red = [200, 0, 30]
    assert colours('', '') == [[0x10, 0x20, 0x30], [0xFF, 0x80, 0]]
    assert colours('laser', 'height') == [blue, red]
    assert colours('map', 'height') == [red, blue]
    assert colours('laser', 'intensity') == [red, blue]


def test_a_gps_track_is_in_metres_from_where_the_antenna_first_was(placer_of):
    fixes = [(1000, 45.0, 7.0), (2000, 45.001, 7.0), (3000, 1.0, 1.0, -1), (4000, 45.0, 7.001)]
    placer = placer_of([*DRIVE, *(made.fix(*each) for each in fixes)])
    _, part = layer(placer.view(Choice(2)), '/fix')['parts']
    (track,) = part['primitives']
    # At 45 degrees, a degree of latitude is 111,132 m and one of longitude 78,847 m.
    expected = [(1, 0, 0), (1, 111.132, 0), (79.847, 0, 0)]
    assert placed(part, track['points']) == near(expected, 0.01)
    assert track['times'].tolist() == [1, 2, 4]
    assert layer(placer.view(Choice(3)), '/fix')['remark'].startswith('no fix')
