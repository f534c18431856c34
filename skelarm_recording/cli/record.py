"""``record``: run the recorder node."""

from __future__ import annotations

import argparse

from skelarm_recording.cli.flags import add_flags, chosen
from skelarm_recording.writing.settings import TOPICS_HELP, RecorderSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the topics, and a flag for each parameter."""
    parser.add_argument('topics', nargs='*', metavar='TOPIC', help=TOPICS_HELP)
    add_flags(parser, RecorderSettings, skip=('topics',))


def run(arguments: argparse.Namespace) -> int:
    """Record until interrupted."""
    from skelarm_recording.ros.recorder.node import record

    return record(arguments.ros_args, chosen(arguments, RecorderSettings))
