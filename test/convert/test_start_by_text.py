"""``convert --start`` with the text of a mark or of a log line."""

import pytest
from support.bags import SECOND, Messages
from support.played import MS, Bench

from skelarm_recording import open_recording
from skelarm_recording.reading.opening import open_bag_messages
from skelarm_recording.writing.rewriting import save_archive

ROS2 = Messages()


def log_line(time_ns, text):
    stamp = ROS2.header(time_ns).stamp
    return (
        '/rosout',
        time_ns,
        ROS2.make('rcl_interfaces/Log', stamp, 40, 'arm', text, '', '', 1),
    )


def run_of_clock(start_ns, text):
    """Chatter, then after 1 s joints that count tenths, and a log line at the 20th of those."""
    chatter = ('/chatter', start_ns, ROS2.text('hello'))
    joint_states = ROS2.ramp(40, SECOND // 10, start_ns + SECOND)
    messages = [chatter, *joint_states, log_line(start_ns + 3 * SECOND, text)]
    return sorted(messages, key=lambda message: message[1])


@pytest.fixture
def bag(tmp_path):
    return ROS2.write(tmp_path / 'bag', run_of_clock(100 * SECOND, 'Collision on link 3'))


def counted(path):
    with open_recording(path) as recording:
        return [message.values['position'][0] for message in recording.messages('/joint_states')]


@pytest.mark.parametrize('source', ['bag', 'whole.lac'])
@pytest.mark.parametrize('target', ['cut.lac', 'cut.mcap'])
def test_a_window_lies_around_a_log_line(bag, run_cli, source, target):
    assert run_cli('convert', bag, bag.with_name('whole.lac')).code == 0
    flags = '--start', 'collision', '--start-offset', -0.25, '--duration', 0.5
    assert run_cli('convert', bag.with_name(source), bag.with_name(target), *flags).code == 0
    assert counted(bag.with_name(target)) == [18, 19, 20, 21, 22]


def test_a_line_after_a_reset_of_the_clock_is_found(tmp_path, run_cli):
    messages = run_of_clock(100 * SECOND, 'fine') + run_of_clock(10 * SECOND, 'collision')
    bag = ROS2.write(tmp_path / 'bag', messages, 'sqlite3')
    flags = '--start', 'collision', '--duration', 0.15
    assert run_cli('convert', bag, tmp_path / 'cut.mcap', *flags).code == 0
    assert counted(tmp_path / 'cut.mcap') == [20, 21]


def test_a_mark_wins_and_an_offset_before_the_beginning_keeps_the_end(bag, run_cli):
    with open_recording(bag) as recording:
        recording.metadata.marks = [{'time_ns': 101 * SECOND + 150 * MS, 'text': 'near collision'}]
        save_archive(recording, bag.with_name('marked.lac'))
    flags = '--start', 'collision', '--start-offset', -60, '--duration', 60.1
    assert (
        run_cli('convert', bag.with_name('marked.lac'), bag.with_name('x.lac'), *flags).code == 0
    )
    assert counted(bag.with_name('x.lac')) == [0, 1, 2]


def test_playback_starts_at_a_log_line_too(bag):
    with open_bag_messages(bag) as recording:
        bench = Bench([], recording=recording, start_at='link 3', topics=('/joint_states',)).run()
    assert bench.positions() == list(range(20, 40))


@pytest.mark.parametrize(
    ('flags', 'cause'),
    [
        (('--start', 'fire'), "bag: there is no mark 'fire'; the recording has none, and no log"),
        (('--start', 'collision', '--end', 1), '--end (1) must not be before 3 s'),
        (('--start', 'collision', '--duration', -1), '--duration must be 0 or more'),
        (('--start-offset', 1), '--start-offset counts from a mark or a log line'),
    ],
)
def test_a_window_that_cannot_be_found_is_refused(bag, run_cli, flags, cause):
    code, _, err = run_cli('convert', bag, bag.with_name('cut.lac'), *flags)
    assert code == 1
    assert cause in err
    assert not bag.with_name('cut.lac').exists()
