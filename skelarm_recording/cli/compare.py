"""``compare``: report where two recordings differ."""

from __future__ import annotations

import argparse
from pathlib import Path

from skelarm_recording.analysis.comparison.compare import compare
from skelarm_recording.analysis.report.differences import differences_page
from skelarm_recording.cli.printing import print_lines
from skelarm_recording.cli.report import check_page_path
from skelarm_recording.errors import ParameterError
from skelarm_recording.files import atomic_output
from skelarm_recording.reading.opening import open_recording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('first', metavar='A', help='a recording')
    parser.add_argument('second', metavar='B', help='the recording that it should match')
    parser.add_argument('--atol', type=float, default=0.0, help='absolute tolerance (default: 0)')
    parser.add_argument(
        '--rtol', type=float, default=0.0, help="tolerance as a share of B's value (default: 0)"
    )
    for flag, text in (('--channels', 'compare only these'), ('--exclude', 'leave these out')):
        parser.add_argument(
            flag,
            nargs='+',
            action='extend',
            default=[],
            metavar='NAME',
            help=f'{text}; globs work',
        )
    add = parser.add_argument
    add('--image-atol', type=float, default=0.0, help="tolerance of a pixel's values (default: 0)")
    add(
        '--tolerance',
        nargs='+',
        action='extend',
        default=[],
        metavar='NAME=ATOL[,RTOL]',
        help='the tolerance of a topic, field or channel; globs work, and the last that fits wins',
    )
    add('--receive-times', action='store_true', help='compare when messages were received, too')
    add('--report', type=Path, metavar='FILE', help='write an .html page of the differences')
    add('--force', action='store_true', help='overwrite the report')


def _tolerances(items: list[str]) -> dict[str, tuple[float, float]]:
    tolerances: dict[str, tuple[float, float]] = {}
    for item in items:
        name, _, numbers = item.rpartition('=')
        atol, _, rtol = numbers.partition(',')
        try:
            tolerances.pop(name, None)
            tolerances[name] = float(atol), float(rtol or 0)
        except ValueError:
            name = ''
        if not name:
            raise ParameterError(f'--tolerance takes NAME=ATOL or NAME=ATOL,RTOL, not {item!r}')
    return tolerances


def run(arguments: argparse.Namespace) -> int:
    tolerances = _tolerances(arguments.tolerance)
    if report := arguments.report and arguments.report.expanduser():
        check_page_path(arguments, report)
    with open_recording(arguments.first) as first, open_recording(arguments.second) as second:
        result = compare(
            first,
            second,
            atol=arguments.atol,
            rtol=arguments.rtol,
            image_atol=arguments.image_atol,
            tolerances=tolerances,
            channels=arguments.channels,
            exclude=arguments.exclude,
            receive_times=arguments.receive_times,
        )
        print_lines(result.lines())
        if report:
            page = differences_page(result, first, second)
            with atomic_output(report, arguments.force) as path:
                path.write_text(page, encoding='utf-8')
            print_lines([f'report: {report}'])
    return int(result.differs)
