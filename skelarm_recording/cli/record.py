"""``record``: run the recorder node."""

from __future__ import annotations

import argparse

from skelarm_recording.cli.flags import add_flags, chosen
from skelarm_recording.cli.rosbag2.tables import RECORD
from skelarm_recording.cli.rosbag2.translation import (
    TranslatedCommand,
    add_table,
    short_forms,
    translate,
)
from skelarm_recording.writing.settings import TOPICS_HELP, RecorderSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the topics, a flag for each parameter, and the flags of ``ros2 bag record``."""
    parser.add_argument('topics', nargs='*', metavar='TOPIC', help=TOPICS_HELP)
    add_flags(parser, RecorderSettings, ('topics',), short_forms(RECORD))
    add_table(parser, RECORD)


def command_of(arguments: argparse.Namespace) -> TranslatedCommand:
    """Return the settings and ROS arguments that a command line stands for."""
    return translate(RECORD, arguments, chosen(arguments, RecorderSettings))


def run(arguments: argparse.Namespace) -> int:
    """Record until interrupted."""
    command = command_of(arguments)
    command.print_notes()

    from skelarm_recording.ros.recorder.node import record

    return record(command.ros_args, command.settings)
