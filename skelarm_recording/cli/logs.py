"""``logs``: what was said during a run."""

from __future__ import annotations

import argparse
import math
import sys

from skelarm_recording.cli.printing import print_lines
from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.topics import LOG
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.recording.events import find_mark
from skelarm_recording.recording.logs import DIAGNOSTICS, LEVELS, LogLine, log_lines
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.selection import matches


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the file and the filters."""
    add = parser.add_argument
    add('file', metavar='FILE', help='a recording of any format')
    add(
        '--level',
        type=lambda text: text.lower().replace('warning', 'warn'),
        choices=[level.lower() for level in LEVELS],
        default='debug',
        help='this level and above; marks are always shown',
    )
    add('--node', action='append', default=[], metavar='N', help='a name or glob; repeatable')
    add(
        '--around',
        metavar='TIME_OR_MARK',
        help='only near these seconds, or the mark with this text',
    )
    add('--window', type=float, default=5.0, metavar='S', help='how near that is (default: 5)')


def run(arguments: argparse.Namespace) -> int:
    """Print the lines that pass the filters."""
    if not arguments.window >= 0:
        raise ParameterError(f'--window must be 0 or more seconds, not {arguments.window:g}')
    with open_recording(arguments.file) as recording:
        metadata = recording.metadata
        log = recording.recorded_log
        lines = log_lines(metadata, log)
        types = {t.type for t in log.topics.values()} if log else ()
    shown = lines
    if arguments.around is not None:
        time = _time_or_mark(metadata, arguments.around)
        shown = [line for line in lines if abs(line.time - time) <= arguments.window]
    levels = LEVELS[LEVELS.index(arguments.level.upper()) :]
    shown = [
        line
        for line in shown
        if line.source == 'mark' or (line.level in levels and _is_from(line, arguments.node))
    ]
    print_lines(f'{s.time:10.3f}  {s.level:<5}  {s.source:<11}  {_said(s)}' for s in shown)
    for name, kind in (('/rosout', LOG), ('/diagnostics', DIAGNOSTICS)):
        if kind not in types:
            print(f'note: {arguments.file} holds no messages of {name}', file=sys.stderr)
    if len(shown) < len(lines):
        print(f'note: {len(shown)} of {len(lines)} lines pass the filters', file=sys.stderr)
    return 0


def _time_or_mark(metadata: Metadata, text: str) -> float:
    try:
        time = float(text)
    except ValueError:
        time = math.nan
    return time if math.isfinite(time) else find_mark(metadata, text)


def _is_from(line: LogLine, nodes: list[str]) -> bool:
    """Loggers spell a namespace with dots, and diagnostics put the node before a colon."""
    node = line.node.partition(':')[0].replace('.', '/')
    patterns = [pattern.replace('.', '/') for pattern in nodes]
    return not nodes or matches(node, [*patterns, *(f'*/{p.lstrip("/")}' for p in patterns)])


def _said(line: LogLine) -> str:
    return f'{line.node}: {line.text}' if line.node else line.text
