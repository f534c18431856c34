"""Scans, clouds and grids from above. With `VIEW`, a metre is 40 pixels."""

import math

import numpy as np
import pytest
from PIL import Image
from support.harness import import_values, serialised
from support.scenes import decoded

from skelarm_recording import FormatError, open_recording
from skelarm_recording.analysis.top_view.canvas import BACKGROUND, HEIGHT_COLOURS, UNKNOWN_GREY
from skelarm_recording.analysis.top_view.view import TopView
from skelarm_recording.messages.geometry import cloud_points, occupancy_grid, scan_points
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import make_header
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

VIEW = ('--radius', 10, '--center', 0, 0)
RED = (230, 0, 60)
BLACK = (0, 0, 0)
WHITE = (255, 255, 255)
TYPES = {
    '/scan': 'sensor_msgs/LaserScan',
    '/points': 'sensor_msgs/PointCloud2',
    '/map': 'nav_msgs/OccupancyGrid',
    '/costmap': 'nav_msgs/OccupancyGrid',
    '/map_updates': 'map_msgs/OccupancyGridUpdate',
    '/tf': 'tf2_msgs/TFMessage',
}


def scan(ranges, **fields):
    angles = {'angle_min': 0.0, 'angle_max': 0.0, 'angle_increment': math.pi / 2}
    limits = {'range_min': 0.5, 'range_max': 9.0, 'time_increment': 0.0, 'scan_time': 0.0}
    arrays = {'ranges': np.array(ranges, np.float32), 'intensities': np.empty(0, np.float32)}
    return {**angles, **limits, **arrays, **fields}


def cloud(points, names='xyz'):
    fields = [{'name': x, 'offset': 4 * n, 'datatype': 7, 'count': 1} for n, x in enumerate(names)]
    data = np.array(points, '<f4').ravel().view(np.uint8)
    shape = {'height': 1, 'width': len(points), 'point_step': 12, 'row_step': len(data)}
    return {**shape, 'fields': fields, 'data': data, 'is_bigendian': False, 'is_dense': False}


def pose(x, y, yaw):
    turn = {'x': 0.0, 'y': 0.0, 'z': math.sin(yaw / 2), 'w': math.cos(yaw / 2)}
    return {'position': {'x': x, 'y': y, 'z': 0.0}, 'orientation': turn}


def grid(cells, resolution=1.0, at=(0.0, 0.0, 0.0), **fields):
    cells = np.array(cells, np.int8)
    info = {'resolution': resolution, 'height': len(cells), 'width': cells.shape[1], **fields}
    info.update(origin=pose(*at), map_load_time={'sec': 0, 'nanosec': 0})
    return {'info': info, 'data': cells.ravel()}


def record(path, *messages):
    """Write (topic, seconds, frame, values). For /tf, the values are the laser's x, y and yaw."""
    rows = []
    for topic, seconds, frame, values in sorted(messages, key=lambda message: message[1]):
        header = make_header(stamp := round((100 + seconds) * 1e9), frame)
        if topic == '/tf':
            placed = dict(zip(('translation', 'rotation'), pose(*values).values(), strict=True))
            own = {'header': header, 'child_frame_id': 'laser', 'transform': placed}
            rows.append((topic, stamp, {'transforms': [own]}))
        else:
            rows.append((topic, stamp, {'header': header, **values}))
    topics = [standard_topic(x, TYPES[x], latched=x == '/map') for x in {row[0] for row in rows}]
    import_values({'lac': path}, topics, rows, RecorderSettings(all=True))
    return path


def colour_at(picture, x, y):
    return tuple(picture[math.floor(400 - 40 * y), math.floor(400 + 40 * x)].tolist())


@pytest.fixture
def draw(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def draw(*words):
        done = run_cli('image', *words, '-o', 'out.png', '--force')
        assert done.code == 0, done.err
        return np.array(Image.open('out.png'))

    return draw


@pytest.fixture
def drive(tmp_path):
    """A laser that faces +y goes along x at 2 m/s. Its last scan comes after the last tf."""
    return record(
        tmp_path / 'drive.lac',
        *(('/tf', t, 'map', (2.0 * t + 0.3, 0.3, math.pi / 2)) for t in (0, 2)),
        *(('/scan', t, 'laser', scan([3.01])) for t in (0, 1, 2, 3)),
        ('/map', 0.5, 'map', grid([[0, 100]], at=(-4.0, -4.0, 0.0))),
    )


def test_a_scan_keeps_only_valid_returns_at_their_own_angles():
    points = scan_points(scan([1, 2, np.nan, np.inf, 0.4, 9.5, -1, 9]))
    np.testing.assert_allclose(points, [[1, 0, 0], [0, 2, 0], [0, -9, 0]], atol=1e-9)
    assert not len(scan_points(scan([0, np.inf], range_min=0.0, range_max=math.inf)))


def test_a_cloud_keeps_only_valid_points_and_may_be_empty():
    points = [[1, 2, 3], [np.nan, 0, 0], [0, 0, 0], [0, np.inf, 1]]
    assert cloud_points(cloud(points)).tolist() == [[1, 2, 3]]
    assert cloud_points(cloud([], names='')).shape == (0, 3)


@pytest.mark.parametrize(
    ('read', 'values', 'cause'),
    [
        (cloud_points, cloud([[1, 2, 3]], 'abc'), 'x, y and z'),
        (cloud_points, {**cloud([[1, 2, 3]]), 'width': 10**9}, 'the limit'),
        (occupancy_grid, grid([[0]], width=2**31), 'the limit'),
        (occupancy_grid, grid([[0]], width=2), '2x1 cells has 1 values'),
        (occupancy_grid, grid([[0]], 0.0), 'positive resolution'),
        (occupancy_grid, grid([[0]], at=(math.nan, 0, 0)), 'finite origin'),
    ],
)
def test_a_message_that_has_no_geometry_is_refused(read, values, cause):
    with pytest.raises(FormatError, match=cause):
        read(values)


def test_the_only_scan_is_drawn_with_x_to_the_right_and_y_up(draw, tmp_path):
    path = record(tmp_path / 'a.lac', ('/scan', 0, 'l\u00e4ser\n', scan([3, 6], angle_min=0.5)))
    picture = draw(path, *VIEW)
    assert colour_at(picture, 3 * math.cos(0.5), 3 * math.sin(0.5)) == RED
    assert colour_at(picture, -6 * math.sin(0.5), 6 * math.cos(0.5)) == RED
    assert (picture[100:] == RED).all(axis=2).sum() == 2 * 9


def test_the_highest_point_of_a_cloud_gives_the_colour(draw, tmp_path):
    points = [[1.31, 1.31, 2], [1.31, 1.31, 0], [-2.31, 1.31, 0], [3.31, -1.31, 1]]
    path = record(tmp_path / 'a.lac', ('/points', 0, 'lidar', cloud(points)))
    for flags, levels in (((), [254, 0, 127]), (('--range', 1, 0), [0, 254, 0])):
        picture = draw(path, *VIEW, *flags)
        found = [colour_at(picture, x, y) for x, y, _ in points[1:]]
        np.testing.assert_array_equal(found, HEIGHT_COLOURS[levels])


def test_a_grid_has_its_origin_rotation_resolution_and_unknown_cells(draw, tmp_path):
    cells = grid([[100, 0, -1], [50, 101, 0]], 2.0, (1.0, -2.0, math.pi / 2))
    picture = draw(record(tmp_path / 'a.lac', ('/map', 0, 'map', cells)), *VIEW)
    assert [[colour_at(picture, x, y) for y in (-1, 1, 3)] for x in (0.5, -2)] == [
        [BLACK, WHITE, UNKNOWN_GREY],
        [(127, 127, 127), UNKNOWN_GREY, WHITE],
    ]
    edges = [(0.99, -1.99), (1.01, -1.99), (0.99, -2.01)]
    assert [colour_at(picture, *edge) for edge in edges] == [BLACK, BACKGROUND, BACKGROUND]


def test_thin_walls_survive_on_a_large_grid_and_a_costmap_lies_over_it(draw, tmp_path):
    cells = np.zeros((1000, 1000))
    cells[:, 101::107] = 100
    path = record(
        tmp_path / 'a.lac',
        ('/map', 0, 'map', grid(cells, 0.004)),
        ('/costmap', 0, 'map', grid([[0, 100]], at=(0.0, 3.0, 0.0))),
    )
    picture = draw(path, 'map', 'costmap', *VIEW)
    assert (np.diff((picture[350, 401:559, 0] == 0).astype(int)) == 1).sum() == 9
    assert colour_at(picture, 0.2, 3.5) == WHITE
    assert colour_at(picture, 1.1, 3.5) == pytest.approx((235, 55, 102), abs=1)


@pytest.mark.parametrize('suffix', ['.lac', '.mcap'])
def test_a_scan_moves_over_the_map(draw, drive, run_cli, suffix):
    path = drive.with_suffix(suffix)
    assert path == drive or run_cli('convert', drive, path).code == 0
    for time in (2, 0, 1):
        picture = draw(path, '/scan', '/map', '--time', time, *VIEW)
        assert [colour_at(picture, 2 * t + 0.3, 3.31) == RED for t in range(3)] == [
            t == time for t in range(3)
        ]
        assert time == 0 or colour_at(picture, -2.5, -3.5) == BLACK


def test_the_map_moves_under_the_robot_and_is_latched_from_the_start(draw, drive):
    for time in (0, 2):
        picture = draw(drive, 'map', 'scan', '--frame', 'laser', '--time', time, *VIEW)
        assert colour_at(picture, -3.8, 2.8 + 2 * time) == BLACK


def test_a_video_says_which_scans_have_no_transform(run_cli, drive, tmp_path):
    pytest.importorskip('av')
    code, _, err = run_cli('video', drive, 'scan', '--frame', 'map', '--size', 200, '-o', tmp_path)
    assert code == 0
    assert "1 of 4 messages are left out: no transform to 'map'" in err
    assert [x.shape for x in decoded(tmp_path / 'drive_scan.mp4')[2]] == [(200, 200, 3)] * 3


def test_one_scale_fits_the_run_but_not_a_stray_point_or_unknown_cells(tmp_path):
    cells = np.full((100, 100), -1)
    cells[10:20, 30:50] = 0
    path = record(
        tmp_path / 'a.lac',
        ('/points', 0, 'a', cloud([[1, 0, 0]] * 999 + [[500, 0, 0]])),
        ('/points', 1, 'a', cloud([[8, 2, 0]])),
        ('/points', 2, 'a', cloud([[8, 2, 0]], 'abc')),
        ('/map', 0, 'a', grid(cells)),
    )
    with open_recording(path) as run:
        assert TopView(run, ['map']).square == pytest.approx((40, 15, 11.5, 800))
        view = TopView(run, ['points'])
        assert view.square == pytest.approx((4, 1, 4.6, 800))
        with pytest.raises(FormatError, match=r'a\.lac: /points at 2 s'):
            view[2]
        assert not np.array_equal(view[1], view[0])


def test_a_ros_1_map_with_no_stamp_or_orientation_is_drawn(draw, tmp_path):
    from support.bags import START, Messages, Stores

    ros1 = Messages(Stores.ROS1_NOETIC)
    corner = ros1.make('geometry_msgs/Point', 1.0, 0.0, 0.0)
    unset = ros1.make('geometry_msgs/Quaternion', 0.0, 0.0, 0.0, 0.0)
    header = ros1.header(0, '/map')
    origin = ros1.make('geometry_msgs/Pose', corner, unset)
    info = ros1.make('nav_msgs/MapMetaData', header.stamp, 1.0, 1, 2, origin)
    message = ros1.make('nav_msgs/OccupancyGrid', header, info, np.array([0, 100], np.int8))
    path = ros1.write(tmp_path / 'a.bag', [('/map', START, message)])
    picture = draw(path, '--frame', 'map', *VIEW)
    assert [colour_at(picture, 1.5, y) for y in (0.5, 1.5)] == [WHITE, BLACK]


def test_a_malformed_message_is_left_out_with_a_warning(run_cli, tmp_path):
    topic = standard_topic('/scan', TYPES['/scan'])
    stamps = (10**9, 2 * 10**9)
    good, bad = serialised(
        [topic], [('/scan', t, {'header': make_header(t), **scan([3])}) for t in stamps]
    )
    messages = [good, (*bad[:2], bad[2][:30])]
    import_messages({'lac': tmp_path / 'a.lac'}, [topic], messages, RecorderSettings(all=True))
    _, out, err = run_cli('image', tmp_path / 'a.lac', '-o', tmp_path)
    assert 'at 0 s' in out, err
    assert '1 malformed messages are left out' in err, err


@pytest.mark.parametrize(
    ('words', 'cause'),
    [
        ('', 'name a camera or topic'),
        ('scna', 'from above it can draw /map, /scan'),
        ('scan tf', "no scan, cloud or grid 'tf'"),
        ('scan --frame mpa', "there is no frame 'mpa'"),
        ('scan --size 100000', 'from 200 to 4096'),
        ('scan --radius nan', 'the radius'),
        ('scan --center inf 0', 'the center'),
        ('scan --raw', '--raw is for cameras'),
    ],
)
def test_bad_input_is_an_error_and_leaves_no_file(run_cli, drive, tmp_path, words, cause):
    code, _, err = run_cli('image', drive, *words.split(), '-o', tmp_path / 'out.png')
    assert code == 1, err
    assert cause in err, err
    assert not (tmp_path / 'out.png').exists()


def test_a_grid_is_patched_by_its_updates(tmp_path):
    def update(x):
        return {'x': x, 'y': 0, 'width': 1, 'height': 1, 'data': np.array([100], np.int8)}

    path = record(
        tmp_path / 'patched.lac',
        ('/map_updates', 0, 'map', update(2)),
        ('/map', 1, 'map', grid([[0, 0, 0]])),
        ('/map_updates', 2, 'map', update(0)),
        ('/map_updates', 3, 'map', update(1)),
    )
    with open_recording(path) as run:
        view = TopView(run, ['/map'], radius=10, center=(0, 0))
        pictures = {index: view[index] for index in (2, 0, 1)}
        assert len(view) == 3
    colours = [[colour_at(pictures[n], x + 0.5, 0.5) for x in range(3)] for n in range(3)]
    assert colours == [[WHITE] * 3, [BLACK, WHITE, WHITE], [BLACK, BLACK, WHITE]]
