"""``info``: describe a recording and its health."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from typing import Any, Final

from skelarm_recording.analysis.listing.summary import (
    TREE_ENDS_S,
    CameraSummary,
    RecordingSummary,
    TreeSummary,
    summarise,
)
from skelarm_recording.cli.printing import print_lines
from skelarm_recording.cli.rosbag2.tables import INFO
from skelarm_recording.cli.rosbag2.translation import add_table, translate
from skelarm_recording.cli.topic_list import topic_lines, topic_names
from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.codecs import describe_loss
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.recording.labels import labels_text
from skelarm_recording.recording.metadata import System
from skelarm_recording.robot.tf_tree import tree_lines
from skelarm_recording.sampling.events import left_out_topics
from skelarm_recording.sampling.health_problems import report_lines

_FACTS: Final = ('format', 'producer', 'created_at', 'description', 'task', 'robot')
_OUTLINED = ", as each topic's first and last messages give them"
_MAX_CHANNELS = 40
_MAX_COLUMNS = 8
_MAX_MARKS = 20
_MAX_FRAMES = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the file, ``--json``, and the flags of ``ros2 bag info``."""
    parser.add_argument('file', metavar='FILE', help='a recording of any format')
    parser.add_argument('--json', action='store_true', help='print all of it as JSON')
    add_table(parser, INFO)


def run(arguments: argparse.Namespace) -> int:
    """Print the description."""
    command = translate(INFO, arguments, {})
    order = command.settings.get('order', 'name')
    names_only = command.settings.get('names_only') and not command.settings.get('lists_topics')
    if arguments.json and command.settings:
        raise ParameterError('--json has all of it, so it takes no -t, -v or --sort')
    command.print_notes()
    with open_recording(arguments.file) as recording:
        if names_only:
            print_lines(topic_names(recording, order))
            return 0
        summary = summarise(recording)
        topics = list(topic_lines(recording, order)) if command.settings else []
    if arguments.json:
        print(json.dumps(summary, indent=2, allow_nan=False))
    else:
        print_lines([*_lines(summary), *topics])
    return 0


def _lines(summary: RecordingSummary) -> Iterator[str]:
    rate = f' at {summary["rate"]:g} Hz' if summary['rate'] else ''
    clock = f' of {summary["clock"]} time' if summary['clock'] else ''
    facts = {name.removesuffix('_at'): summary[name] for name in _FACTS}
    facts['duration'] = f'{summary["duration"]:.3f} s{clock}'
    facts['frames'] = f'{summary["frames"]}{rate}, over {summary["frames_duration"]:.3f} s'
    if summary['began_because']:
        facts['part'] = f'{summary["part"]}, begun because {summary["began_because"]}'
    facts['ended'] = summary['ended_because']
    facts['complete'] = '' if summary['complete'] else 'no'
    facts['labels'] = labels_text(summary['labels'])
    facts['system'] = _system_text(summary['system'])
    yield summary['path']
    yield from (f'  {name:<12}{text}' for name, text in facts.items() if text)
    channels = {name: _channel_text(item) for name, item in summary['channels'].items()}
    if len(channels) > _MAX_CHANNELS:
        more = f'and {len(channels) - _MAX_CHANNELS} more; --json lists all'
        channels = {**dict(list(channels.items())[:_MAX_CHANNELS]), '...': more}
    sections = {
        'channels' + ('' if summary['channels_are_all'] else _OUTLINED): channels,
        'tables': {name: f'{item["rows"]} rows' for name, item in summary['tables'].items()},
        'cameras': {name: _camera_text(item) for name, item in summary['cameras'].items()},
        'point clouds': {name: f'{count} clouds' for name, count in summary['clouds'].items()},
        'lossy': {name: describe_loss(loss) for name, loss in summary['lossy'].items()},
    }
    for title, items in sections.items():
        if items:
            width = max(map(len, items))
            yield title
            yield from (f'  {name:<{width}}  {text}'.rstrip() for name, text in items.items())
    yield from _tree_lines(summary['tf'])
    if marks := summary['marks']:
        yield 'marks'
        yield from (f'  {mark["time"]:9.3f} s  {mark["text"]}' for mark in marks[:_MAX_MARKS])
        if len(marks) > _MAX_MARKS:
            yield f'  and {len(marks) - _MAX_MARKS} more; --json lists all'
    if health := report_lines(summary['health']):
        yield 'health'
        yield from (f'  {line}' for line in health)
    if left_out := left_out_topics(summary['system']):
        yield 'left out'
        yield from (f'  {", ".join(names)}: {reason}' for reason, names in left_out.items())
    yield from (f'note: {text}' for text in summary['notes'])


def _tree_lines(tree: TreeSummary) -> Iterator[str]:
    if tree['frames'] or tree['notes']:
        topics = ' and '.join(tree['read_in_part'])
        part = f', as the first and last {TREE_ENDS_S:g} s of {topics} give it'
        yield 'tf tree' + (part if topics else '')
        yield from tree_lines(tree['frames'], _MAX_FRAMES)
        yield from (f'  note: {text}' for text in tree['notes'])


def _system_text(system: System) -> str:
    known = system.get('host'), system.get('ros_distro'), system.get('middleware')
    facts = [str(fact) for fact in known if fact]
    if nodes := system.get('nodes'):
        facts.append('1 node' if len(nodes) == 1 else f'{len(nodes)} nodes')
    if unanswered := system.get('unanswered'):
        facts.append(f'no parameters from {", ".join(unanswered)}')
    return ', '.join(facts)


def _channel_text(channel: dict[str, Any]) -> str:
    columns = [str(name) for name in channel.get('columns') or ()]
    shown = ', '.join(columns[:_MAX_COLUMNS]) + (', ...' if len(columns) > _MAX_COLUMNS else '')
    shape = 'x'.join(map(str, channel['shape']))
    return '  '.join(filter(None, (shape and f'[{shape}]', str(channel.get('unit', '')), shown)))


def _camera_text(camera: CameraSummary) -> str:
    text = f'{camera["images"]} images'
    if 'width' in camera:
        text += f', {camera["width"]}x{camera["height"]} {camera["encoding"]}'
    if skipped := camera.get('before_first_key_frame'):
        text += f'; {skipped} more came before its first key frame, and cannot be decoded'
    return text
