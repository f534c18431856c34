"""``report``: write what happened in a run, as an HTML page or as JSON."""

from __future__ import annotations

import argparse
import contextlib
import json
import math
from pathlib import Path
from typing import Any

from skelarm_recording.analysis.findings.search import Findings, find
from skelarm_recording.analysis.findings.tracking import TRACKING_TOLERANCE
from skelarm_recording.analysis.report.page import counts_of, report_page
from skelarm_recording.cli.camera_choice import require_force
from skelarm_recording.cli.check import add_limit_tolerance
from skelarm_recording.cli.printing import print_lines
from skelarm_recording.errors import ParameterError
from skelarm_recording.files import atomic_output
from skelarm_recording.formats.robot_file import load_robot
from skelarm_recording.reading.opening import open_recording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags."""
    add = parser.add_argument
    add('file', metavar='FILE', help='a recording of any format')
    add('-o', '--output', type=Path, help='the .html file')
    add('--json', action='store_true', help='print the findings as JSON; needs no -o')
    add('--compare', metavar='GOOD_RUN', help='add what differs from this run, and draw it dashed')
    add('--robot-file', type=Path, metavar='FILE', help='the robot, if not the embedded one')
    add('--command-topic', default='', metavar='TOPIC', help="the topic of the joints' targets")
    add(
        '--tracking-tolerance',
        type=float,
        default=TRACKING_TOLERANCE,
        metavar='RAD',
        help='how far a joint may be from its target (default: %(default)s)',
    )
    add_limit_tolerance(parser)
    add('--force', action='store_true', help='overwrite the output')


def check_page_path(arguments: argparse.Namespace, path: Path) -> None:
    """Refuse what is no ``.html`` file, or exists without ``--force``."""
    if path.suffix.lower() not in ('.html', '.htm') or path.is_dir():
        raise ParameterError(f'{path}: the output must be an .html file')
    require_force(arguments, path)


def run(arguments: argparse.Namespace) -> int:
    """Write the page, and print the findings as JSON, or else how many there are."""
    output = arguments.output and arguments.output.expanduser()
    tolerances = arguments.tracking_tolerance, arguments.limit_tolerance
    if not 0 < tolerances[0] < math.inf:
        raise ParameterError(f'--tracking-tolerance must be above 0, not {tolerances[0]:g}')
    if output:
        check_page_path(arguments, output)
    elif arguments.compare:
        raise ParameterError('--compare is shown on the page, so give -o FILE.html')
    elif not arguments.json:
        raise ParameterError('give -o FILE.html, --json, or both')
    robot = load_robot(arguments.robot_file.expanduser()) if arguments.robot_file else None
    with contextlib.ExitStack() as stack:
        recording = stack.enter_context(open_recording(arguments.file))
        other = arguments.compare and stack.enter_context(open_recording(arguments.compare))
        topic = arguments.command_topic
        good = None
        found = find(recording, robot, topic, *tolerances)
        if arguments.compare:
            has_topic = '/' + topic.lstrip('/') in other.metadata.topics
            good = other, find(other, robot, topic if has_topic else '', *tolerances)
        if output:
            page = report_page(recording, found, good)
            with atomic_output(output, arguments.force) as path:
                path.write_text(page, encoding='utf-8')
    if arguments.json:
        print(json.dumps(_as_json(found), indent=2))
    else:
        print_lines([str(output), *(f'    {text}' for text in counts_of(found).values())])
    return 0


def _as_json(found: Findings) -> dict[str, list[dict[str, Any]]]:
    stored: dict[str, list[dict[str, Any]]] = {'findings': [], 'checked': [], 'unchecked': []}
    for each in found.items:
        time = round(each.time, 6) if math.isfinite(each.time) else None
        stored['findings'].append(
            {'time': time, 'kind': each.kind, 'subject': each.subject, 'text': each.text}
        )
    for kind, is_checked, text in found.coverage:
        stored['checked' if is_checked else 'unchecked'].append({'kind': kind, 'text': text})
    return stored
