"""``mark``: note this moment in what the running recorder writes."""

from __future__ import annotations

import argparse

from skelarm_recording.cli.printing import print_lines
from skelarm_recording.errors import ParameterError, RecordingError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the text, and which recorder is meant."""
    parser.add_argument('text', nargs='+', metavar='TEXT', help='what happened')
    parser.add_argument('--node', default='', help='the recorder (default: all that are found)')
    parser.add_argument(
        '--timeout', type=float, default=5.0, metavar='S', help='how long to wait (default: 5)'
    )


def run(arguments: argparse.Namespace) -> int:
    """Return 0 once a recorder has the mark."""
    from skelarm_recording.ros.recorder.marking import send_mark

    if not 0 < arguments.timeout < 1e6:
        raise ParameterError(f'--timeout must be above 0 seconds, not {arguments.timeout:g}')
    text = ' '.join(arguments.text).encode(errors='replace').decode()
    outcomes = send_mark(text, arguments.node, arguments.timeout, arguments.ros_args)
    lines = [f'{name}: {cause or "marked"}' for name, cause in outcomes]
    if all(cause for _, cause in outcomes):
        raise RecordingError('; '.join(lines))
    print_lines(lines)
    return 0
