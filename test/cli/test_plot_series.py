"""``plot`` draws every message of a bag or an archive, and reads only the topics that it draws."""

import numpy as np
import pytest
from support.bags import SECOND, START, Messages

from skelarm_recording import open_recording
from skelarm_recording.analysis.plotting.message_lines import message_lines, message_name
from skelarm_recording.convert.files import ConversionJob, convert
from skelarm_recording.convert.options import ReadOptions, Selection
from skelarm_recording.formats.bag.recording import axis as bag_axis
from skelarm_recording.formats.bag.recording import outline
from skelarm_recording.series import line_reader
from skelarm_recording.writing import importing

matplotlib_figure = pytest.importorskip('matplotlib.figure')

STEP = SECOND // 100
SPIKES = {301: -40.0, 651: -30.0}


def imu(make, tick):
    still = make.make('geometry_msgs/Vector3', 0.0, 0.0, 0.0)
    unknown = np.zeros(9)
    level = make.make('geometry_msgs/Quaternion', 0.0, 0.0, 0.0, 1.0)
    push = make.make('geometry_msgs/Vector3', SPIKES.get(tick, 0.1), 0.0, 9.8)
    fields = level, unknown, still, unknown, push, unknown
    return make.make('sensor_msgs/Imu', make.header(START + tick * STEP), *fields)


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    """The joints are at 50 Hz and stop at 4 s of 8. A gripper speaks from 2.5 s to 3 s."""
    folder = tmp_path_factory.mktemp('runs')
    make = Messages()
    entries = make.ramp(201, 2 * STEP)
    for time_ns in range(START + 250 * STEP + 1, START + 300 * STEP, 2 * STEP):
        entries.append(('/joint_states', time_ns, make.joints(time_ns, [7, 8], ('c', 'd'))))
    for tick in range(801):
        entries.append(('/imu', START + tick * STEP, imu(make, tick)))
    for second in (1, 5):
        entries.append(('/grip', START + second * SECOND, make.grip(second)))
    bag = make.write(folder / 'bag', sorted(entries, key=lambda entry: entry[1]))
    convert(ConversionJob(bag, folder / 'archive.lac', 'lac'))
    return folder


@pytest.fixture
def plot(run_cli, monkeypatch, tmp_path):
    """Return the axes of a figure, which is not rendered."""
    figures = []

    def save(figure, path, **_):
        figures.append(figure)
        path.touch()

    def plot(*words):
        done = run_cli('plot', *words, '-o', tmp_path / 'out.svg', '--force')
        assert done.code == 0, done.err
        return figures[-1].axes

    monkeypatch.setattr(matplotlib_figure.Figure, 'savefig', save)
    return plot


def lowest(line):
    times, values = line.get_data()
    return pytest.approx(times[np.nanargmin(values)]), np.nanmin(values)


@pytest.mark.parametrize('name', ['bag', 'archive.lac'])
@pytest.mark.parametrize('channel', ['accel_x', 'imu.linear_acceleration.x'])
def test_a_sample_between_two_frames_or_after_the_last_is_drawn(folder, plot, name, channel):
    (axes,) = plot(folder / name, '--channels', channel)
    assert lowest(axes.lines[0]) == (3.01, -40)
    assert axes.get_xlim() == (0, 8)
    (axes,) = plot(folder / name, '--channels', channel, '--start', 6, '--end', 7)
    assert lowest(axes.lines[0]) == (6.51, -30)


def test_a_second_run_is_drawn_at_its_own_samples(folder, plot):
    (axes,) = plot(folder / 'archive.lac', '--compare', folder / 'bag', '--channels', 'accel_x')
    (reference,) = (line for line in axes.lines if line.get_gid() == 'reference')
    assert lowest(reference) == (3.01, -40)


@pytest.mark.slow
def test_a_plot_of_one_topic_from_a_bag_samples_nothing_else(folder, plot, monkeypatch):
    read = bag_axis.BagAxis.read_timed
    counts = {}

    def counted(axis, name, rows):
        counts[name] = counts.get(name, 0) + len(rows)
        return read(axis, name, rows)

    monkeypatch.setattr(importing, 'import_messages', None)
    monkeypatch.setattr(bag_axis.BagAxis, 'read_timed', counted)
    plot(folder / 'bag', '--channels', 'grip.left.force')
    assert counts['/imu'] < 10
    plot(folder / 'bag')


@pytest.mark.parametrize('channels', [(), ('--channels', 'c'), ('--channels', 'joints')])
def test_a_joint_that_is_only_in_the_middle_of_a_bag_is_drawn(folder, plot, channels, monkeypatch):
    monkeypatch.setattr(outline, '_FIRST_JOINTS', 10)
    (axes,) = (own for own in plot(folder / 'bag', *channels) if own.get_title('left') == 'Joints')
    (line,) = (line for line in axes.lines if line.get_label() == 'c')
    times, values = line.get_data()
    assert times[values == 7][[0, -1]] == pytest.approx([2.5, 2.98])


@pytest.mark.parametrize('name', ['bag', 'archive.lac'])
def test_an_age_rises_from_each_message_to_the_next_and_to_the_end(
    folder, plot, name, monkeypatch
):
    monkeypatch.setattr(importing, 'import_messages', None)
    monkeypatch.setattr(line_reader, '_BLOCK_MESSAGES', 1)
    (axes,) = plot(folder / name, '--channels', 'age./grip')
    assert np.unique(axes.lines[0].get_xydata(), axis=0).tolist() == [
        [1, 0],
        [5, 0],
        [5, 4],
        [8, 3],
    ]


def test_a_sole_is_placed_at_every_joint_message(tmp_path, plot):
    make = Messages()
    times = [START + tick * STEP for tick in range(100)]
    sent = [('/joint_states', t, make.joints(t, [-(t == times[51])], ['lift'])) for t in times]
    source = make.write(tmp_path / 'bag', sent)
    options = ReadOptions(Selection(rate=10))
    convert(ConversionJob(source, tmp_path / 'run.lac', 'lac', options))
    (tmp_path / 'leg.urdf').write_text(
        '<robot name="r"><link name="hip"/><link name="foot"/><joint name="lift" type="prismatic">'
        '<parent link="hip"/><child link="foot"/><axis xyz="0 0 1"/></joint></robot>'
    )
    flags = '--robot-file', tmp_path / 'leg.urdf', '--feet', 'foot', '--channels', 'foot*'
    (axes,) = plot(tmp_path / 'run.lac', *flags)
    assert lowest(axes.lines[0]) == (0.51, -1)


@pytest.mark.parametrize('channel', ['latency.imu', 'imu.orientation_covariance[0]'])
def test_a_window_of_a_latency_or_an_element_reads_only_that_time(folder, channel):
    with open_recording(folder / 'bag') as run:
        (line,), _ = message_lines(run, None, [], [message_name(run, channel)], (6, 7))
    assert line.times[[0, -1]].tolist() == [4, 8]


@pytest.mark.slow
def test_two_robots_on_one_topic_have_no_speed(shared, plot):
    (axes,) = plot(shared / 'public/bags/nav2_turtlebot3.bag', '--channels', 'root_speed')
    assert np.nanmax(axes.lines[0].get_ydata()) < 5


def test_a_steady_topic_that_stops_has_no_data_and_an_event_stands(folder, plot):
    (joint,) = plot(folder / 'archive.lac', '--channels', 'joints')
    (event,) = plot(folder / 'archive.lac', '--channels', 'grip.left.force')
    gap = joint.collections[0]
    assert gap.get_paths()[0].get_extents().intervalx.tolist() == [4, 8]
    assert event.lines[0].get_xydata().tolist() == [[1, 0.5], [5, 0.5], [5, 2.5], [8, 2.5]]
