"""The command lines of ``ros2 bag`` mean the same here, and the docs say what the tables do."""

import argparse
import re
import shlex

import pytest
from support.harness import Harness

from skelarm_recording.cli import info, play, record
from skelarm_recording.cli.rosbag2 import tables
from skelarm_recording.playback.selection import select_topics
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.recorder.receiving.topic_filter import TopicFilter
from skelarm_recording.recording.labels import custom_data_of, parse_labels
from skelarm_recording.writing.settings import RecorderSettings

VERBS = {
    'record': (record, tables.RECORD),
    'play': (play, tables.PLAY),
    'info': (info, tables.INFO),
}
#: All that ``ros2 bag VERB`` takes in Jazzy.
JAZZY = {
    'record': """-o --output -s --storage --topics --services --topic-types -a --all --all-topics
        --all-services -e --regex --exclude-regex --exclude-topic-types --exclude-topics
        --exclude-services --include-unpublished-topics --include-hidden-topics --no-discovery -p
        --polling-interval --ignore-leaf-topics --qos-profile-overrides-path -f
        --serialization-format -b --max-bag-size -d --max-bag-duration --max-cache-size
        --disable-keyboard-controls --start-paused --use-sim-time --node-name --custom-data
        --snapshot-mode --log-level --storage-config-file --storage-preset-profile
        --compression-queue-size --compression-threads --compression-threads-priority
        --compression-mode --compression-format""",
    'play': """-s --storage --read-ahead-queue-size -r --rate --topics --services -e --regex -x
        --exclude-regex --exclude-topics --exclude-services --qos-profile-overrides-path -l --loop
        --remap -m --storage-config-file --clock --clock-topics --clock-topics-all -d --delay
        --playback-duration --playback-until-sec --playback-until-nsec --disable-keyboard-controls
        -p --start-paused --start-offset --wait-for-all-acked --disable-loan-message
        --publish-service-requests --service-requests-source --log-level""",
    'info': '-s --storage -t --topic-name -v --verbose',
}
GRAPH = {
    '/imu': 'sensor_msgs/msg/Imu',
    '/cam/image': 'sensor_msgs/msg/Image',
    '/cam/image/compressed': 'sensor_msgs/msg/CompressedImage',
    '/_debug': 'sensor_msgs/msg/Imu',
    '/grasp/_service_event': 'std_srvs/srv/SetBool_Event',
    '/reset/_service_event': 'std_srvs/srv/Empty_Event',
    '/dock/_action/status': 'action_msgs/msg/GoalStatusArray',
}


def parser_of(verb):
    parser = argparse.ArgumentParser()
    VERBS[verb][0].add_arguments(parser)
    return parser


def command_of(line):
    verb, *words = shlex.split(line)
    arguments = parser_of(verb).parse_args(words, argparse.Namespace(ros_args=[]))
    return VERBS[verb][0].command_of(arguments)


def short_names(topics):
    return ' '.join(name.strip('/').replace('/_service_event', '') for name in topics)


@pytest.mark.parametrize('verb', VERBS)
def test_the_table_has_every_flag_of_jazzy_and_the_help_all_that_act(verb):
    table = VERBS[verb][1]
    assert set(JAZZY[verb].split()) <= {name for flag in table for name in flag.names.split()}
    listed = set(re.findall(r'(?<![\w-])--?[a-z][\w-]*', parser_of(verb).format_help()))
    for flag in table:
        if isinstance(flag, tables.Same | tables.Mapped):
            assert set(flag.names.split()) <= listed


@pytest.mark.parametrize('verb', VERBS)
def test_the_docs_have_the_table(project, verb):
    page = (project / 'docs' / 'reference' / 'rosbag2.md').read_text()
    section = page.partition(f'## Flags of {verb}\n')[2].partition('\n## ')[0]
    documented = {
        name: kind
        for names, kind in re.findall(r'(?m)^\| (`-.*?) \| (\w+) \|', section)
        for name in re.findall('`(.*?)`', names)
    }
    table = VERBS[verb][1]
    assert documented == {
        name: type(flag).__name__.lower() for flag in table for name in flag.names.split()
    }


@pytest.mark.parametrize(
    ('flags', 'taken'),
    [
        ('-a', 'imu cam/image cam/image/compressed grasp reset dock/_action/status'),
        ('--all-topics', 'imu cam/image cam/image/compressed'),
        (
            '--all-topics --include-hidden-topics',
            'imu cam/image cam/image/compressed _debug dock/_action/status',
        ),
        ('--all-services --exclude-services /reset', 'grasp'),
        ('--topics /imu --services /grasp', 'imu grasp'),
        ("-e 'mage$|asp$|debug'", 'cam/image grasp'),
        ('--topic-types sensor_msgs/msg/Imu -e compressed', 'imu cam/image/compressed'),
        ('--topic-types sensor_msgs/Imu --include-hidden-topics', 'imu _debug'),
        ("-a -x 'cam|set$' --exclude-actions /dock", 'imu grasp'),
        (
            '--all-topics --exclude-topic-types sensor_msgs/msg/Image --exclude-topics /imu',
            'cam/image/compressed',
        ),
    ],
)
def test_record_takes_the_topics_that_rosbag2_would(flags, taken):
    chooser = TopicFilter(RecorderSettings(**command_of(f'record {flags}').settings))
    assert short_names(name for name in GRAPH if chooser.matches(name, GRAPH)) == taken


def test_a_regex_or_type_that_fits_nothing_is_a_cause_of_silence():
    chooser = TopicFilter(RecorderSettings(regex='lidar', topic_types=('a/msg/B', '*/Imu')))
    assert chooser.silence_causes(GRAPH, GRAPH).keys() == {'lidar', 'a/msg/B'}


@pytest.mark.parametrize(
    ('line', 'settings'),
    [
        (
            'record -s mcap -o new/ -b 2500000 -d 30',
            {'formats': ('bag',), 'output': 'new', 'split_size': 0.0025, 'split_duration': 30},
        ),
        ('record -s mcap --formats lac', {'formats': ('lac', 'bag')}),
        (
            'record --storage-preset-profile zstd_fast',
            {'formats': ('bag',), 'compression': 'zstd'},
        ),
        (
            'record --compression-mode file --compression-format zstd -f cdr',
            {'formats': ('bag',), 'compression': 'zstd'},
        ),
        ('record --snapshot-mode --max-cache-duration 5', {'black_box': 5}),
        ('record --max-cache-size 0 --no-discovery -p 5', {}),
        (
            'play a -i b,c mcap -i d -l -p -r 2 -d 1',
            {'input': 'a', 'more_inputs': ('b,c', 'd'), 'rate': 2, 'delay': 1}
            | {'loop': True, 'start_paused': True},
        ),
        ('play --clock', {'publish_clock': True, 'clock_rate': 40}),
        ('play --playback-until-sec 1700000000.000000001', {'until_ns': 17 * 10**17 + 1}),
        ('play --playback-duration -1 --playback-until-nsec -1', {}),
        ('play --wait-for-all-acked 100', {'timeout': 30}),
        ('play --wait-for-all-acked 0', {'timeout': 0}),
        (
            'play --publish-service-requests --service-requests-source client_introspection',
            {'service_requests': 'client'},
        ),
    ],
)
def test_flags_become_settings(line, settings):
    assert command_of(line).settings == settings


def test_what_changes_nothing_is_noted_by_name():
    notes = command_of('record -a --max-cache-size 0 --compression-threads 2').notes
    assert [note.split()[0] for note in notes] == ['--max-cache-size', '--compression-threads']
    assert command_of('record -a -s mcap -o run').notes == []


def test_custom_data_keeps_its_spelling():
    given = {
        'v': '1.10',
        'n': '2',
        'none': '',
        'url': 'a=b,c',
        'q': '"x"',
        'pad': ' x',
        'b': 'True',
    }
    pairs = shlex.join(f'{key}={text}' for key, text in given.items())
    labels = parse_labels(command_of(f'record --custom-data {pairs}').settings['labels'])
    assert custom_data_of(labels) == given
    assert labels['n'] == 2


def test_files_of_overrides_and_options_are_read(tmp_path):
    (tmp_path / 'qos.yaml').write_text('/scan: {reliability: best_effort, depth: 5}')
    (tmp_path / 'mcap.yaml').write_text('# Größe\ncompression: Zstd\nchunkSize: 1000', 'cp1252')
    command = command_of(
        f'record --qos-profile-overrides-path {tmp_path}/qos.yaml '
        f'--storage-config-file {tmp_path}/mcap.yaml'
    )
    expected = {'qos': ('/scan:best_effort',), 'formats': ('bag',), 'compression': 'zstd'}
    assert command.settings == expected
    assert [note.split()[-1] for note in command.notes] == ['depth', 'chunkSize']


@pytest.mark.parametrize(
    ('line', 'named'),
    [
        ('record -a -s sqlite3', '-s mcap'),
        ('record -a --ignore-leaf-topics', '--exclude'),
        ('record -a --max-bag-files 3', '--keep-size'),
        ('record -a -f ros1', '--serialization-format'),
        ('record -a -b -1', '--max-bag-size'),
        ('record -a --custom-data site', 'KEY=VALUE'),
        ('record -a --compression-format zstd', '--compression-mode'),
        ('record -a --storage-config-file absent.yaml', 'absent.yaml'),
        ('record -a --qos-profile-overrides-path absent.yaml', 'absent.yaml'),
        ('play run --send-actions-as-client', 'ros2 action'),
        ('play run --message-order sent', '--message-order'),
        ('play run --remap /a=/b', 'OLD:=NEW'),
        ('play run --clock 0', '--clock'),
        ('play run --playback-until-sec nan', '--playback-until-sec'),
        ('play -i one two', '--input'),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_ros_starts(run_cli, line, named):
    code, _, err = run_cli(*line.split())
    assert code == 1
    assert err.count('\n') == 1
    assert named in err


@pytest.mark.parametrize(
    ('flags', 'played'),
    [
        ('--services /grasp -x /cam.*', 'imu _debug grasp dock/_action/status'),
        ('--topics /imu --services /grasp', 'imu grasp'),
        ('--topics /imu --publish-service-requests --exclude-services /reset', 'imu grasp'),
        ('-e /cam/image', 'cam/image'),
    ],
)
def test_play_takes_the_topics_that_rosbag2_would(flags, played):
    recording = argparse.Namespace(
        topics=GRAPH, format='bag', metadata=argparse.Namespace(topics=GRAPH)
    )
    settings = PlaybackSettings(**command_of(f'play run {flags}').settings)
    assert short_names(select_topics(recording, settings, pytest.fail)) == played


def test_info_lists_names_types_and_counts(tmp_path, run_cli):
    harness = Harness(tmp_path, formats=('bag',)).move(1, 2, rate=5)
    harness.send('/note', {'data': 'hello'})
    harness.recorder.stop()()
    bag = tmp_path / 'run'
    assert run_cli('info', bag, '-t').out == '/joint_states\n/note\n'
    assert run_cli('info', bag, '-t', '--sort', 'count').out == '/note\n/joint_states\n'
    lines = run_cli('info', bag, '-v', '-s', 'mcap').out.splitlines()
    assert lines[-2].split() == ['/joint_states', 'sensor_msgs/msg/JointState', '5', 'messages']
