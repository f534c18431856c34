"""The flags of ``ros2 bag record``, ``play`` and ``info``, and what each becomes.

``docs/reference/rosbag2.md`` has the same tables, and a test compares them.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from skelarm_recording.cli.rosbag2.translation import (
    NAMES,
    SWITCH,
    WORD,
    Flag,
    Mapped,
    Noted,
    Refused,
    Same,
    TranslatedCommand,
)
from skelarm_recording.errors import ParameterError
from skelarm_recording.formats.bag import qos
from skelarm_recording.formats.bag.qos_file import read_qos_file
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.recording.labels import label_item
from skelarm_recording.text import read_yaml
from skelarm_recording.writing.settings import GB, SERVICE_EVENTS

#: The seconds that ``--snapshot-mode`` keeps, where nothing says how many.
SNAPSHOT_SECONDS = 60.0
#: The rate of ``--clock`` with no value.
_CLOCK_HZ = 40.0
_ACTION_TOPICS = '/_action/*'
_SECONDS = {'type': float, 'metavar': 'SECONDS'}
_FILE = {'metavar': 'FILE'}
_POLICIES = {
    ('reliability', qos.RELIABLE): 'reliable',
    ('reliability', qos.BEST_EFFORT): 'best_effort',
    ('durability', qos.TRANSIENT_LOCAL): 'transient_local',
    ('durability', qos.VOLATILE): 'volatile',
}
_REQUEST_SOURCES = {'service_introspection': 'server', 'client_introspection': 'client'}

Apply = Callable[[TranslatedCommand, Any], None]


def _sets(setting: str) -> Apply:
    """Return what gives a setting the flag's value."""
    return lambda command, value: command.settings.update({setting: value})


def _fixes(**settings: Any) -> Apply:
    """Return what gives settings these values, whatever the flag's."""
    return lambda command, _: command.settings.update(settings)


def _adds(setting: str, ending: str = '') -> Apply:
    """Return what adds the flag's names to a list, each with an ending."""
    return lambda command, names: command.add(setting, (name + ending for name in names))


def _one_of(*choices: str) -> Mapping[str, Any]:
    return {'choices': choices}


def _log_level(command: TranslatedCommand, level: str) -> None:
    command.add_ros_args('--log-level', level)


_LOG_LEVEL = Mapped(
    '--log-level', _one_of('debug', 'info', 'warn', 'error', 'fatal'), 'of the node', _log_level
)
_NO_KEYS = Mapped('--disable-keyboard-controls', SWITCH, '--no-keyboard', _fixes(keyboard=False))
_EXCLUDE_TOPICS = Mapped('--exclude-topics', NAMES, '--exclude', _adds('exclude'))
_EXCLUDE_SERVICES = Mapped(
    '--exclude-services', NAMES, 'services to leave out', _adds('exclude', SERVICE_EVENTS)
)
_EXCLUDE_ACTIONS = Mapped(
    '--exclude-actions', NAMES, 'actions to leave out', _adds('exclude', _ACTION_TOPICS)
)
_ANY_STORAGE = Noted('--storage -s', WORD, 'the format is found from the content')


# ros2 bag record


def _storage(command: TranslatedCommand, name: str) -> None:
    if name != 'mcap':
        raise ParameterError(f'{name} is not written; use -s mcap, which rosbag2 reads too')
    _write_a_bag(command)


def _write_a_bag(command: TranslatedCommand) -> None:
    """Add a bag folder to any ``--formats``, unless they have MCAP already."""
    if not {'mcap', 'bag'} & set(command.settings.get('formats', ())):
        command.add('formats', ['bag'])
    # To rosbag2 a new folder is the bag, where to us a final / means a folder to put it in.
    output = command.settings.get('output', '')
    if output.endswith('/') and not os.path.lexists(Path(output).expanduser()):
        command.settings['output'] = output.rstrip('/')


def _compress(command: TranslatedCommand) -> None:
    _write_a_bag(command)
    command.settings['compression'] = 'zstd'


def _preset(command: TranslatedCommand, name: str) -> None:
    if name.startswith('zstd'):
        _compress(command)
    else:
        _write_a_bag(command)
    if name == 'zstd_small':
        command.notes.append('zstd_small is written as zstd_fast, so that recording keeps up')
    elif name == 'fastwrite':
        command.notes.append('fastwrite is written as none: recovery needs chunks and checksums')


def _compression_mode(command: TranslatedCommand, mode: str) -> None:
    if mode != 'none':
        _compress(command)
        command.notes.append(
            f'each chunk is compressed, and not each {mode}, so the files stay plain .mcap'
        )


def _compression_format(command: TranslatedCommand, _: str) -> None:
    if command.given.get('--compression-mode', 'none') == 'none':
        raise ParameterError('it needs --compression-mode; or use --compression zstd')


def _storage_config(command: TranslatedCommand, path: str) -> None:
    try:
        options = read_yaml(path) or {}
    except ValueError as error:
        raise ParameterError(f'{path}: {error}') from error
    if not isinstance(options, dict):
        raise ParameterError(f'{path} must map options to their values')
    _write_a_bag(command)
    if 'compression' in options:
        method = str(options.pop('compression')).lower()
        command.settings['compression'] = 'none' if method == 'none' else 'zstd'
        if method not in ('none', 'zstd'):
            command.notes.append(f'chunks are compressed with zstd, and not {method}')
    if options:
        command.notes.append(f'in {path}, these change nothing: {", ".join(map(str, options))}')


def _serialization(_: TranslatedCommand, name: str) -> None:
    if name != 'cdr':
        raise ParameterError(f'{name} is not written; messages are stored as they come, in cdr')


def _max_bag_size(command: TranslatedCommand, size: int) -> None:
    if size < 0:
        raise ParameterError(f'it must be 0 or more bytes, not {size}')
    command.settings['split_size'] = size / GB


def _subscribe_with(command: TranslatedCommand, path: str) -> None:
    unused: dict[str, None] = {}
    for topic, policies in read_qos_file(path).items():
        for name, value in policies.items():
            if policy := _POLICIES.get((name, value)):
                command.add('qos', [f'{topic}:{policy}'])
            else:
                unused[name] = None
    if unused:
        command.notes.append(
            f'in {path}, these change nothing, as the recorder accepts any publisher and sizes '
            f'its own queues: {", ".join(unused)}'
        )


def _custom_data(command: TranslatedCommand, pairs: list[str]) -> None:
    for pair in pairs:
        key, equals, text = pair.partition('=')
        if not (key and equals):
            raise ParameterError(f'it takes KEY=VALUE, not {pair!r}')
        command.add('labels', [label_item(key, text)])


def _snapshot_mode(command: TranslatedCommand, _: bool) -> None:
    if seconds := command.given.get('--max-cache-duration'):
        command.settings['black_box'] = seconds
    elif 'black_box' not in command.settings:
        command.settings['black_box'] = SNAPSHOT_SECONDS
        command.notes.append(
            f'--snapshot-mode keeps the last {SNAPSHOT_SECONDS:g} s on disk, however many bytes '
            'that is; --black-box SECONDS sets another span'
        )


def _cache_duration(command: TranslatedCommand, _: float) -> None:
    if '--snapshot-mode' not in command.given:
        command.notes.append('--max-cache-duration changes nothing without --snapshot-mode')


def _node_name(command: TranslatedCommand, name: str) -> None:
    command.add_ros_args('-r', f'__node:={name}')
    command.settings['rosbag2_name'] = name


_SYNCED = 'messages go to disk twice a second; --queue-size bounds what waits'
_LATCHED = 'every part and snapshot begins with the latched messages'
_ONE_THREAD = 'chunks are compressed as they are written, and none is dropped'

RECORD: tuple[Flag, ...] = (
    Same('--output -o'),
    Mapped('--storage -s', {'metavar': 'mcap'}, 'write a rosbag2 folder', _storage),
    Mapped('--topics', NAMES, 'as TOPIC', _adds('topics')),
    Mapped(
        '-a',
        SWITCH,
        '--all-topics --all-services --all-actions',
        _fixes(all_topics=True, all_services=True, all_actions=True),
    ),
    Same('--all'),
    Same('--all-topics'),
    Same('--all-services'),
    Same('--all-actions'),
    Same('--services'),
    Same('--actions'),
    Same('--regex -e'),
    Same('--topic-types'),
    Same('--include-hidden-topics'),
    Same('--exclude-regex -x'),
    Same('--exclude-topic-types'),
    _EXCLUDE_TOPICS,
    _EXCLUDE_SERVICES,
    _EXCLUDE_ACTIONS,
    Mapped('--qos-profile-overrides-path', _FILE, 'as --qos, from a file', _subscribe_with),
    Mapped(
        '--max-bag-size -b', {'type': int, 'metavar': 'BYTES'}, 'as --split-size', _max_bag_size
    ),
    Mapped('--max-bag-duration -d', _SECONDS, '--split-duration', _sets('split_duration')),
    Mapped(
        '--storage-preset-profile',
        _one_of('none', 'fastwrite', 'zstd_fast', 'zstd_small'),
        'write a rosbag2 folder; with zstd chunks for the last two',
        _preset,
    ),
    Mapped('--storage-config-file', _FILE, 'its compression is used', _storage_config),
    Mapped(
        '--compression-mode',
        _one_of('none', 'file', 'message'),
        'write a rosbag2 folder with zstd chunks',
        _compression_mode,
    ),
    Mapped('--compression-format', _one_of('zstd'), 'with a mode', _compression_format),
    Mapped('--serialization-format -f', {'metavar': 'cdr'}, 'always cdr', _serialization),
    Mapped(
        '--custom-data',
        {'nargs': '*', 'action': 'extend', 'metavar': 'KEY=VALUE'},
        'as --labels, spelt just as given',
        _custom_data,
    ),
    Mapped('--snapshot-mode', SWITCH, f'--black-box {SNAPSHOT_SECONDS:g}', _snapshot_mode),
    Mapped('--max-cache-duration', _SECONDS, 'the span of --snapshot-mode', _cache_duration),
    Same('--start-paused'),
    Same('--use-sim-time'),
    Mapped(
        '--node-name', {'metavar': 'NAME'}, "of the node and of rosbag2's services", _node_name
    ),
    _LOG_LEVEL,
    _NO_KEYS,
    Noted('--max-cache-size', WORD, _SYNCED),
    Noted('--polling-interval -p', WORD, 'new topics are looked for every 0.1 s'),
    Noted('--no-discovery', SWITCH, 'topics that appear later are recorded too'),
    Noted('--include-unpublished-topics', SWITCH, 'a topic is taken once it has a publisher'),
    Noted('--compression-queue-size', WORD, _ONE_THREAD),
    Noted('--compression-threads', WORD, _ONE_THREAD),
    Noted('--compression-threads-priority', WORD, _ONE_THREAD),
    Noted('--stats_max_publishing_rate', WORD, 'losses go to /diagnostics, and into the files'),
    Noted('--repeat-transient-local', NAMES, _LATCHED),
    Noted('--repeat-all-transient-local', {'nargs': '?', 'const': 1}, _LATCHED),
    Refused('--ignore-leaf-topics', SWITCH, 'name the topics to leave out with --exclude'),
    Refused('--max-bag-files', WORD, 'use --keep-size GB, which deletes the oldest files'),
)


# ros2 bag play


def _inputs(command: TranslatedCommand, bags: list[list[str]]) -> None:
    for path, *storage in bags:
        if storage not in ([], ['mcap'], ['sqlite3']):
            raise ParameterError('it takes one bag, and perhaps its storage; repeat it for more')
        if 'input' in command.settings:
            command.add('more_inputs', [path])
        else:
            command.settings['input'] = path


def _services(command: TranslatedCommand, names: list[str]) -> None:
    _narrow_to(command, [name + SERVICE_EVENTS for name in names])


def _actions(command: TranslatedCommand, names: list[str]) -> None:
    _narrow_to(command, [name + _ACTION_TOPICS for name in names])


def _narrow_to(command: TranslatedCommand, hidden_topics: list[str]) -> None:
    """Choose among the services or actions. In rosbag2 that leaves all other topics playing."""
    if not {'topics', 'regex'} & command.settings.keys():
        marks = {'--services': SERVICE_EVENTS, '--actions': '/_action/'}
        narrowed = '|'.join(marks[flag] for flag in marks if flag in command.given)
        command.settings['regex'] = f'(?!.*({narrowed})).*'
    command.add('topics', hidden_topics)


def _remap(command: TranslatedCommand, rules: list[str]) -> None:
    words = []
    for rule in rules:
        if ':=' not in rule:
            raise ParameterError(f'it takes OLD:=NEW, not {rule!r}')
        words += ['-r', rule]
    command.add_ros_args(*words)


def _clock(command: TranslatedCommand, rate: float) -> None:
    if not rate > 0:
        raise ParameterError(f'its rate must be above 0, not {rate:g}')
    command.settings.update(publish_clock=True, clock_rate=rate)


def _playback_duration(command: TranslatedCommand, seconds: float) -> None:
    if seconds == 0 or math.isnan(seconds):
        raise ParameterError(f'{seconds:g} would play nothing; a negative duration plays all')
    if seconds > 0:
        command.settings['duration'] = seconds


def _until_sec(command: TranslatedCommand, text: str) -> None:
    if '--playback-until-nsec' in command.given:
        raise ParameterError('it cannot be given with --playback-until-nsec')
    try:
        seconds = Decimal(text)  # A float has no room for the nanoseconds of a date.
        if abs(seconds) >= 2**63 // NS_PER_S:
            raise InvalidOperation
    except ArithmeticError:
        raise ParameterError(f'it takes seconds since 1970, not {text!r}') from None
    _until_nsec(command, int(seconds * NS_PER_S))


def _until_nsec(command: TranslatedCommand, time_ns: int) -> None:
    if time_ns > 0:
        command.settings['until_ns'] = time_ns


def _wait_for_all_acked(command: TranslatedCommand, milliseconds: int) -> None:
    """Lengthen ``timeout``, but never shorten it: it bounds the other waits too."""
    if milliseconds < 0:
        raise ParameterError(f'it must be 0 or more milliseconds, not {milliseconds}')
    timeout = command.settings.get('timeout', PlaybackSettings.timeout)
    if timeout and milliseconds:
        command.settings['timeout'] = max(timeout, milliseconds / 1000)
    else:
        command.settings['timeout'] = 0.0


def _service_requests(command: TranslatedCommand, _: bool) -> None:
    source = command.given.get('--service-requests-source', 'service_introspection')
    command.settings['service_requests'] = _REQUEST_SOURCES[source]
    # In rosbag2, --topics does not choose among the services.
    if 'topics' in command.settings and '--services' not in command.given:
        command.settings.setdefault('regex', f'.*{SERVICE_EVENTS}')


def _requests_source(command: TranslatedCommand, _: str) -> None:
    if '--publish-service-requests' not in command.given:
        command.notes.append(
            '--service-requests-source changes nothing without --publish-service-requests'
        )


def _message_order(_: TranslatedCommand, order: str) -> None:
    if order != 'received':
        raise ParameterError(f'{order} is not supported; messages play in the order received')


_NO_BAR = 'the status line is drawn only in a terminal'

PLAY: tuple[Flag, ...] = (
    Mapped(
        '--input -i',
        {'nargs': '+', 'action': 'append', 'metavar': ('BAG', 'STORAGE')},
        'one of several recordings to play together',
        _inputs,
    ),
    Same('--rate -r'),
    Same('--loop -l'),
    Same('--start-paused -p'),
    Same('--start-offset'),
    Same('--delay -d'),
    Same('--topics'),
    Same('--regex -e'),
    Same('--exclude-regex -x'),
    Mapped('--services', NAMES, 'the only services to play', _services),
    Mapped('--actions', NAMES, 'the only actions whose topics to play', _actions),
    _EXCLUDE_TOPICS,
    _EXCLUDE_SERVICES,
    _EXCLUDE_ACTIONS,
    Mapped('--qos-profile-overrides-path', _FILE, '--qos-file', _sets('qos_file')),
    Mapped('--remap -m', {**NAMES, 'metavar': 'OLD:=NEW'}, 'rename topics', _remap),
    Mapped(
        '--clock',
        {'type': float, 'nargs': '?', 'const': _CLOCK_HZ, 'metavar': 'HZ'},
        f'--clock-rate, which is {_CLOCK_HZ:g} if no rate is given',
        _clock,
    ),
    Mapped('--clock-topics', NAMES, '--publish-clock', _fixes(publish_clock=True)),
    Mapped('--clock-topics-all', SWITCH, '--publish-clock', _fixes(publish_clock=True)),
    Mapped('--playback-duration', _SECONDS, '--duration; negative is all', _playback_duration),
    Mapped('--playback-until-sec', {'metavar': 'SECONDS'}, 'as --until-ns', _until_sec),
    Mapped('--playback-until-nsec', {'type': int, 'metavar': 'NS'}, '--until-ns', _until_nsec),
    Mapped(
        '--wait-for-all-acked',
        {'type': int, 'metavar': 'MS'},
        'the least --timeout; 0 is for ever',
        _wait_for_all_acked,
    ),
    Mapped('--publish-service-requests', SWITCH, '--service-requests server', _service_requests),
    Mapped(
        '--service-requests-source',
        _one_of(*_REQUEST_SOURCES),
        'whose report of each request is used',
        _requests_source,
    ),
    Mapped('--message-order', {'metavar': 'received'}, 'always received', _message_order),
    _LOG_LEVEL,
    _NO_KEYS,
    _ANY_STORAGE,
    Noted('--storage-config-file', WORD, 'bags are read with no options'),
    Noted('--read-ahead-queue-size', WORD, 'the player sizes its own queue'),
    Noted('--disable-loan-message', SWITCH, 'no message is loaned'),
    Noted('--progress-bar-update-rate', WORD, _NO_BAR),
    Noted('--progress-bar-separation-lines', WORD, _NO_BAR),
    Refused('--send-actions-as-client', SWITCH, 'send the goal with ros2 action send_goal'),
)


# ros2 bag info

INFO: tuple[Flag, ...] = (
    Mapped('--topic-name -t', SWITCH, 'print only the names of the topics', _sets('names_only')),
    Mapped(
        '--verbose -v',
        SWITCH,
        "add each topic's type, and each service's requests and responses",
        _fixes(lists_topics=True),
    ),
    Mapped('--sort', _one_of('name', 'type', 'count'), 'the order of the topics', _sets('order')),
    _ANY_STORAGE,
)
