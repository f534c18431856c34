"""``play``: republish a recording."""

from __future__ import annotations

import argparse

from skelarm_recording.cli.flags import add_flags, chosen
from skelarm_recording.cli.rosbag2.tables import PLAY
from skelarm_recording.cli.rosbag2.translation import (
    TranslatedCommand,
    add_table,
    short_forms,
    translate,
)
from skelarm_recording.playback.settings import PlaybackSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the recordings, a flag for each parameter, and the flags of ``ros2 bag play``."""
    parser.add_argument(
        'files', nargs='*', metavar='FILE', help='the recording to play, or several together'
    )
    add_flags(parser, PlaybackSettings, ('input', 'position'), short_forms(PLAY))
    add_table(parser, PLAY)
    parser.epilog = 'Remappings and parameters may follow --ros-args.'


def command_of(arguments: argparse.Namespace) -> TranslatedCommand:
    """Return the settings and ROS arguments that a command line stands for."""
    settings = chosen(arguments, PlaybackSettings)
    if arguments.files:
        settings['input'] = arguments.files[0]
    if others := (*arguments.files[1:], *settings.get('more_inputs', ())):
        settings['more_inputs'] = others
    return translate(PLAY, arguments, settings)


def run(arguments: argparse.Namespace) -> int:
    """Play until the end, or until interrupted."""
    command = command_of(arguments)
    command.print_notes()

    from skelarm_recording.ros.playback.node import play

    return play(command.ros_args, command.settings)
